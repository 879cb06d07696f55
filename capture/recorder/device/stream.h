/* The program's GPU streams, for any vendor. */
#ifndef VERBATIM_DEVICE_STREAM_H
#define VERBATIM_DEVICE_STREAM_H

#include "../recorder.h"

enum vendor_id { VENDOR_CUDA, VENDOR_HIP, VENDOR_COUNT };

struct stream {
    enum vendor_id vendor;
    void *handle;
    /* From 1, and never reused. All spellings of the null stream share one, and each thread's own
     * default stream has its own. It is 0 if the vendor's runtime is not running. */
    int64_t id;
    bool is_null;
    bool is_blocking; /* it and the null stream wait for each other */
};

/* Names the stream that the calling thread means by a handle. */
struct stream stream_identify(enum vendor_id vendor, void *handle);

/* Whether work that is put on it now goes into a graph instead of running. */
bool stream_is_building_graph(const struct stream *stream);

/* Call it when the program destroys a stream, since the handle may come back. */
void stream_forget(enum vendor_id vendor, void *handle);

#endif
