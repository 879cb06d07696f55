/* The calls with which a program waits for its GPU, or orders its streams. */
#ifndef VERBATIM_DEVICE_SYNC_H
#define VERBATIM_DEVICE_SYNC_H

#include "stream.h"

enum sync_kind {
    SYNC_STREAM,       /* a wait, a query or a blocking copy shows that the stream is idle */
    SYNC_EVENT,        /* a wait or a query shows that the event has happened */
    SYNC_DEVICE,       /* every stream of one context is idle */
    SYNC_RECORD_EVENT, /* on the stream */
    SYNC_WAIT_EVENT,   /* the stream waits for the event */
    SYNC_DESTROY_STREAM,
    SYNC_LAUNCH_GRAPH, /* announced only before it is made, with only `kind` set */
};

struct sync_call {
    enum sync_kind kind;
    enum vendor_id vendor;
    void *stream, *event; /* the program's handles; see stream_identify */
    gpu_context context;  /* of a wait for a device, or of a default stream; otherwise 0 */
    bool waits;           /* it can block, and so is announced before it is made too */
    bool returned, succeeded;
};

/* A listener runs in the program's thread, without the lock. It is not told of the recorder's own calls,
 * of calls made inside a recorded call, or of a query that returns "not ready". */
typedef void sync_listener(const struct sync_call *call);

/* Adds one of at most four listeners. Adding one again does nothing. */
void sync_listen(sync_listener *listener);

#endif
