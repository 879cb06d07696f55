/* The program's GPU streams, for any vendor. */
#ifndef VERBATIM_DEVICE_STREAM_H
#define VERBATIM_DEVICE_STREAM_H

#include "../recorder.h"

enum vendor_id { VENDOR_CUDA, VENDOR_HIP, VENDOR_COUNT };

/* What has a null stream of its own, and what a wait for the device waits for: a CUDA context, or a HIP
 * device's ordinal plus one. It is 0 if there is none. */
typedef uintptr_t gpu_context;

/* Where work runs. Only CUDA has contexts. */
struct gpu_place {
    int ordinal;
    void *context;
};

/* One of the program's streams. */
struct stream {
    enum vendor_id vendor;
    void *handle;
    /* Ids count from 1, and are never reused. All handles for a context's null stream share one id, and
     * each thread's default stream has its own. The id is 0 if the vendor's runtime is not running. */
    int64_t id;
    gpu_context context;
    bool is_null;
    bool is_blocking; /* it and its context's null stream wait for each other */
    bool has_place;   /* otherwise it is taken to be on the current device */
    struct gpu_place place;
};

/* Describes the stream that the calling thread means by a handle. */
struct stream stream_identify(enum vendor_id vendor, void *handle);

/* The same for a library that knows which device it uses, whatever the thread's current device is. */
struct stream stream_identify_at(enum vendor_id vendor, void *handle, struct gpu_place place);

/* Whether a handle names a default stream, and so means a different stream in each context. It needs no
 * lock. */
bool stream_is_default(void *handle);

/* The context in which a stream's work runs. It needs no lock. It can overwrite HIP's last error, so call
 * it in a vendor scope (see vendor.h), or just before a call of the program's that would
 * overwrite that too. */
gpu_context stream_context(enum vendor_id vendor, void *handle);

/* Whether the stream is under stream capture, so that work put on it goes into a graph instead of running. */
bool stream_is_building_graph(const struct stream *stream);

/* Call it when the program destroys a stream, since a new stream may get the same handle. */
void stream_forget(enum vendor_id vendor, void *handle);

#endif
