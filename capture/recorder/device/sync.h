/* The calls with which a program waits for its GPU, or orders its streams. */
#ifndef VERBATIM_DEVICE_SYNC_H
#define VERBATIM_DEVICE_SYNC_H

#include "stream.h"

enum sync_kind {
    SYNC_STREAM,       /* the host knows that the stream is idle: a wait, a query, or a blocking copy */
    SYNC_EVENT,        /* it knows that the event has happened: a wait or a query */
    SYNC_DEVICE,       /* every stream of one context is idle */
    SYNC_RECORD_EVENT, /* on the stream */
    SYNC_WAIT_EVENT,   /* the stream waits for the event */
    SYNC_DESTROY_STREAM,
    SYNC_LAUNCH_GRAPH, /* it is announced only before it is made, and has only a kind */
};

struct sync_call {
    enum sync_kind kind;
    enum vendor_id vendor;
    void *stream, *event; /* the program's handles; see stream_identify */
    gpu_context context;  /* of a wait for a device, or of a default stream; otherwise 0 */
    bool waits;           /* it can block, and so is announced before it is made too */
    bool returned, succeeded;
};

/* A listener runs in the program's thread, without the lock. It does not hear of the recorder's own
 * calls, of those made inside a recorded call, or of a query that says "not yet". */
typedef void sync_listener(const struct sync_call *call);

/* Adds one of at most four listeners. Adding one again does nothing. */
void sync_listen(sync_listener *listener);

#endif
