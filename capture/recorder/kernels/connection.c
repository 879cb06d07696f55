/* The functions that the recorder gives to a program that was built with verbatim_atomics.h. The program
 * reports its pinned and managed allocations, asks for a log for each device (log.c), and has the recorder
 * make its host threads' atomics (host.c). Each function here takes the lock by running a step. */
#include "../device/sync.h"
#include "../job.h"
#include "../manifest.h"
#include "atomic_event.h"
#include "host.h"
#include "log.h"

/* The live allocations. The program's threads read this without the lock. */
static struct verbatim_ranges ranges;

/* The host has waited for the GPU. This collects the logs, and records the wait if there were any atomics
 * since the last. */
static void note_synchronisation(void *unused) {
    (void)unused;
    static uint64_t count_at_last;
    kernels_collect();
    if (atomic_event_count() == count_at_last)
        return;
    count_at_last = atomic_event_count();
    struct event definition = {.operation = OPERATION_verbatim_synchronisation};
    event_add(&definition, ROLE_FIRST, kernels_advance_tick());
    event_define(&definition);
}

static void on_synchronisation(const struct sync_call *call) {
    if (call->returned &&
        (call->kind == SYNC_STREAM || call->kind == SYNC_EVENT || call->kind == SYNC_DEVICE))
        recorder_run(note_synchronisation, NULL);
}

struct opening {
    enum vendor_id vendor;
    int device;
    bool atomic_when_pinned, atomic_when_managed;
    struct verbatim_log *log;
};

static void open_step(void *context) {
    struct opening *opening = context;
    vendor_search();
    manifest_describe_gpu(opening->vendor, opening->device);
    opening->log =
        kernels_open_log(opening->device, opening->atomic_when_pinned, opening->atomic_when_managed);
}

static struct verbatim_log *open_log(int is_hip, int device, int atomic_when_pinned,
                                     int atomic_when_managed) {
    struct opening opening = {is_hip ? VENDOR_HIP : VENDOR_CUDA, device, atomic_when_pinned,
                              atomic_when_managed, NULL};
    return recorder_run(open_step, &opening) ? opening.log : NULL;
}

struct failure {
    int device;
    const char *why;
};

static void fail_step(void *context) {
    struct failure *failure = context;
    recorder_fail("cannot give device %d a log for its atomics: %s", failure->device, failure->why);
}

static void report_unattached(int device, const char *why) {
    recorder_run(fail_step, &(struct failure){device, why});
}

static void remove_range(struct verbatim_range *range) {
    kernels_collect();
    event_undefine(range->handle);
    __atomic_store_n(&range->bytes, 0, __ATOMIC_RELEASE);
}

struct allocation {
    struct verbatim_range range;
    bool managed, incoherent;
};

/* Finds a free slot for a new allocation. It first removes the ranges that overlap that, which code that
 * was built without the header must have freed. */
static struct verbatim_range *make_room(struct verbatim_range wanted) {
    struct verbatim_range *vacant = NULL;
    for (struct verbatim_range *range = ranges.slots; range < ranges.slots + ranges.count; range++) {
        if (range->bytes && range->on_host < wanted.on_host + wanted.bytes &&
            wanted.on_host < range->on_host + range->bytes)
            remove_range(range);
        if (!range->bytes && !vacant)
            vacant = range;
    }
    if (!vacant && ranges.count == VERBATIM_RANGES)
        recorder_fail("atomics can be followed in at most %d pinned and managed allocations at a time",
                      VERBATIM_RANGES);
    return vacant ? vacant : &ranges.slots[__atomic_fetch_add(&ranges.count, 1, __ATOMIC_RELEASE)];
}

static void allocate_step(void *context) {
    struct allocation *allocation = context;
    if (!job_runs(LAYER_DEVICE)) {
        job_join(LAYER_DEVICE);
        manifest_describe_software();
    }
    struct verbatim_range *range = make_room(allocation->range);
    range->on_host = allocation->range.on_host;
    range->on_device = allocation->range.on_device;
    range->handle = event_new_handle();
    __atomic_store_n(&range->bytes, allocation->range.bytes, __ATOMIC_RELEASE);

    struct event definition = {.operation = OPERATION_verbatim_shared_memory,
                               .field[FIELD_HANDLE] = range->handle};
    event_add(&definition, ROLE_ADDRESS, range->on_host);
    event_add(&definition, ROLE_SIZE, range->bytes);
    event_add(&definition, ROLE_MEMORY, allocation->managed ? MEMORY_MANAGED : MEMORY_PINNED);
    event_add(&definition, ROLE_OPTIONS, allocation->incoherent);
    event_define(&definition);
}

static void allocated(struct verbatim_range range, int managed, int incoherent) {
    sync_listen(on_synchronisation);
    recorder_run(allocate_step, &(struct allocation){range, managed, incoherent});
}

static void free_step(void *handle) {
    for (uint64_t i = 0; i < ranges.count; i++)
        if (ranges.slots[i].bytes && ranges.slots[i].handle == *(uint64_t *)handle)
            remove_range(&ranges.slots[i]);
}

static void freed(uint64_t handle) { recorder_run(free_step, &handle); }

EXPORT verbatim_atomics_connect_function verbatim_atomics_connect;

const struct verbatim_recorder *verbatim_atomics_connect(int version) {
    static const struct verbatim_recorder offer = {&ranges,   open_log, report_unattached,
                                                   allocated, freed,    kernels_perform_on_host};
    static bool told;
    if (version != VERBATIM_ATOMICS_VERSION && !told) {
        told = true;
        recorder_say("atomics are not recorded: rebuild the program with this release's verbatim_atomics.h");
    }
    return version == VERBATIM_ATOMICS_VERSION && recorder_wants_layer(LAYER_DEVICE) ? &offer : NULL;
}
