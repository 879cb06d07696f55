#include "stream.h"

#include "../map.h"
#include "vendor.h"

static struct map ids[VENDOR_COUNT];

static int64_t id_of(enum vendor_id vendor, uint64_t key) {
    static int64_t last_id;
    if (!map_get(&ids[vendor], key))
        map_put(&ids[vendor], key, (void *)++last_id);
    return (int64_t)map_get(&ids[vendor], key);
}

/* The key of a default stream in `ids`. Real handles are even, so these are odd: one for each device's
 * null stream, and one for each device and thread. */
static uint64_t default_key(int ordinal, bool per_thread) {
    static __thread __attribute__((tls_model("initial-exec"))) uint64_t thread;
    static uint64_t threads;
    if (per_thread && !thread)
        thread = ++threads;
    return ((per_thread ? thread : 0) << 16 | ordinal) << 1 | 1;
}

bool stream_is_default(void *handle) {
    return !handle || handle == VENDOR_LEGACY_STREAM || handle == VENDOR_THREAD_STREAM;
}

gpu_context stream_context(enum vendor_id id, void *handle) {
    const struct vendor *vendor = id == VENDOR_CUDA ? &vendor_cuda : &vendor_hip;
    return vendor->context_of(stream_is_default(handle) ? NULL : handle);
}

struct stream stream_identify(enum vendor_id id, void *handle) {
    struct stream stream = {
        .vendor = id, .handle = handle, .is_null = !handle || handle == VENDOR_LEGACY_STREAM};
    vendor_search();
    struct vendor *vendor = vendor_running(id);
    if (!vendor)
        return stream;
    bool is_default = stream_is_default(handle);
    struct gpu_place place = {0};
    unsigned flags = 0;
    bool answers = !is_default && !stream_is_building_graph(&stream);
    struct vendor_scope scope;
    vendor_enter(vendor, &scope);
    if (is_default)
        vendor->current_place(&place);
    else if (answers)
        vendor->stream_flags(handle, &flags);
    stream.context = stream_context(id, handle);
    vendor_leave(&scope);
    stream.is_blocking = !(flags & VENDOR_STREAM_NON_BLOCKING);
    stream.id = id_of(id, is_default ? default_key(place.ordinal, !stream.is_null) : (uintptr_t)handle);
    return stream;
}

struct stream stream_identify_at(enum vendor_id id, void *handle, struct gpu_place place) {
    struct stream stream = stream_identify(id, handle);
    if (stream.id && stream_is_default(handle)) {
        stream.id = id_of(id, default_key(place.ordinal, !stream.is_null));
        stream.context = gpu_context_at(place);
    }
    stream.has_place = true;
    stream.place = place;
    return stream;
}

bool stream_is_building_graph(const struct stream *stream) {
    struct vendor *vendor = vendor_running(stream->vendor);
    if (!vendor)
        return false;
    struct vendor_scope scope;
    int status = 0;
    vendor_enter(vendor, &scope);
    /* A query of the null stream fails while a stream that it would wait for is building a graph. */
    bool building = vendor->graph_status(stream->handle, &status) == VENDOR_IN_IMPLICIT_GRAPH || status != 0;
    vendor_leave(&scope);
    return building;
}

void stream_forget(enum vendor_id vendor, void *handle) { map_remove(&ids[vendor], (uintptr_t)handle); }
