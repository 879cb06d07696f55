/* Asks the null streams whether their work has finished, since programs seldom synchronise with them
 * explicitly. */
#include "gpu.h"
#include "work.h"

enum { BLOCKING_COPY_TIMEOUT_NS = 20000000 };

static void ask_null_stream(struct vendor *vendor, struct gpu_place place) {
    struct null_stream_work work = work_on_null_stream(gpu_context_at(place));
    if (!work.latest)
        return;
    struct vendor_scope scope;
    vendor_enter(vendor, &scope);
    int building_graph = 0;
    bool may_ask = vendor_make_current(&scope, place) && vendor->graph_status(NULL, &building_graph) == 0 &&
                   !building_graph;
    bool finished = may_ask && own_stream_wait(vendor, &(struct own_stream){0}, 0,
                                               work.is_blocking_copy ? BLOCKING_COPY_TIMEOUT_NS : 0);
    vendor_leave(&scope);
    work_on_null_stream_seen(work, finished);
}

static bool find_current_place(struct vendor *vendor, struct gpu_place *place) {
    struct vendor_scope scope;
    vendor_enter(vendor, &scope);
    bool found = vendor->current_place(place);
    vendor_leave(&scope);
    return found;
}

/* Only the buffer's context and the thread's current one are asked, since the program may have destroyed
 * any other. */
void device_ask_null_streams(uintptr_t address) {
    if (!work_on_any_null_stream())
        return;
    vendor_search();
    const struct device_range *range = device_find(address);
    if (!range && !vendor_kernels_write_host_memory())
        return;
    gpu_context asked = range ? gpu_context_at(range->facts.place) : 0;
    if (range)
        ask_null_stream(vendor_running(range->vendor), range->facts.place);
    for (enum vendor_id id = 0; id < VENDOR_COUNT && work_on_any_null_stream(); id++) {
        struct vendor *vendor = vendor_running(id);
        struct gpu_place current;
        bool has_current = vendor && find_current_place(vendor, &current);
        if (has_current && gpu_context_at(current) != asked)
            ask_null_stream(vendor, current);
    }
}
