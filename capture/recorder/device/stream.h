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

struct stream {
    enum vendor_id vendor;
    void *handle;
    /* From 1, and never reused. All spellings of a context's null stream share one, and each thread's own
     * default stream has its own. It is 0 if the vendor's runtime is not running. */
    int64_t id;
    gpu_context context;
    bool is_null;
    bool is_blocking; /* it and its context's null stream wait for each other */
    bool has_place;   /* otherwise it is taken to be on the current device */
    struct gpu_place place;
};

/* Names the stream that the calling thread means by a handle. */
struct stream stream_identify(enum vendor_id vendor, void *handle);

/* The same for a library that knows its device, whichever is current. */
struct stream stream_identify_at(enum vendor_id vendor, void *handle, struct gpu_place place);

/* Whether a handle means another stream in each context. It needs no lock. */
bool stream_is_default(void *handle);

/* Where a stream's work runs. It needs no lock. It can replace HIP's last error, so call it during a visit,
 * or just before a call of the program's that would do so too. */
gpu_context stream_context(enum vendor_id vendor, void *handle);

/* Whether work that is put on it now goes into a graph instead of running. */
bool stream_is_building_graph(const struct stream *stream);

/* Call it when the program destroys a stream, since the handle may come back. */
void stream_forget(enum vendor_id vendor, void *handle);

#endif
