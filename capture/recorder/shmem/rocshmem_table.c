/* Records a static rocSHMEM without relinking, through the dispatch table that it gives to
 * rocprofiler-register. Only the nine on-stream calls in that table are seen, so the PE's number and the
 * symmetric heap have to be found by other means. */
#include <stdio.h>
#include <string.h>

#include "../allocation.h"
#include "../device/device.h"
#include "../loader/wrappers.h"
#include "../manifest.h"
#include "../symbol_table.h"
#include "vendors.h"

/* The table's first slots. Later ones differ between releases. */
/* clang-format off */
#define SLOTS(X) \
    X(0, barrier_all) X(1, quiet) X(2, sync_all) X(3, alltoallmem) X(4, broadcastmem) X(5, getmem) \
    X(6, putmem) X(7, putmem_signal) X(8, signal_wait_until)
/* clang-format on */
enum { SLOT_COUNT = 9, NO_TOOLS = 1, HEAP_STEP = 256 << 10 };

struct dispatch_table {
    uint64_t size;
    void *slots[SLOT_COUNT];
};

static struct dispatch_table original;
static struct module rocshmem_module; /* the module that rocSHMEM is linked into */

/* The heap is by far the largest allocation that rocSHMEM makes with hipExtMallocWithFlags. */
static _Atomic uintptr_t largest_allocation;

EXPORT int hipExtMallocWithFlags(void **pointer, size_t size, unsigned flags) {
    static int (*_Atomic next)(void **, size_t, unsigned);
    static _Atomic size_t largest_size;
    if (!next)
        next = abi_find(__func__);
    if (!next)
        wrapper_lacks_target(__func__);
    int error = next(pointer, size, flags);
    if (!error && size > largest_size) {
        largest_size = size;
        largest_allocation = (uintptr_t)*pointer;
    }
    return error;
}

static void *find_in_module(const char *symbol) {
    return rocshmem_find(symbol) ?: symbol_table_find(&rocshmem_module, symbol);
}

static int launchers_rank, launchers_size;
static int my_pe_by_launcher(void) { return launchers_rank; }
static int n_pes_by_launcher(void) { return launchers_size; }

/* Notes that a call uses a range of the heap, and exposes the allocation if it is new. The heap is large
 * and fills from its start, so its snapshots go only as far as calls have reached. */
static void note_use(uintptr_t address, int64_t length) {
    const struct device_range *range = address && !shmem_place(address).window ? device_find(address) : NULL;
    if (range)
        shmem_expose(range->facts.start, range->facts.end - range->facts.start, false);
    struct place place = shmem_place(address);
    for (size_t i = 0; place.window && i < allocations_rma.count; i++) {
        struct allocation *heap = allocations_rma.items[i];
        int64_t end = (place.offset + MIN(MAX(length, 0), place.room)) / HEAP_STEP * HEAP_STEP + HEAP_STEP;
        if (heap->window == place.window)
            heap->in_use = MAX(heap->in_use, MIN(end, place.offset + place.room));
    }
}

static void start_unseen_library(void) {
    module_find((uintptr_t)original.slots[0], &rocshmem_module);
    struct dialect dialect = rocshmem_dialect(find_in_module);
    static char name[96];
    snprintf(name, sizeof name, "%s (on-stream calls only)", dialect.name);
    dialect.name = name;
    if (!dialect.my_pe || !dialect.n_pes) {
        if (!manifest_expected_rank(&launchers_rank, &launchers_size))
            recorder_fail(
                "cannot tell which PE this is: do not strip the program, or link it with the flags of "
                "\"verbatim link-flags\"");
        dialect.my_pe = my_pe_by_launcher;
        dialect.n_pes = n_pes_by_launcher;
    }
    shmem_start(dialect);
    note_use(largest_allocation, 0);
}

/* How rocSHMEM's calls get here: through the table alone, or also through wrappers, which have seen it
 * start. */
static _Atomic enum { UNDECIDED, TABLE_ALONE, WRAPPED } route;

static void prepare(void *context) {
    const struct call *call = context;
    if (route == UNDECIDED && shmem_world.id) {
        route = WRAPPED;
    } else if (route == UNDECIDED) {
        start_unseen_library();
        route = TABLE_ALONE;
    }
    if (route != TABLE_ALONE)
        return;
    int64_t length = call_argument(call, ROLE_COUNT);
    if (call->operation->kind == KIND_COLLECTIVE)
        note_use(call_argument(call, ROLE_RECV_BUFFER),
                 length * (call->operation->variant == VARIANT_ALLTOALL ? shmem_world.size : 1));
    note_use(call_argument(call, ROLE_DISPLACEMENT), length);
    note_use(call_argument(call, ROLE_ADDRESS), 0);
    note_use(call_argument(call, ROLE_SIGNAL), 0);
}

static word intercept(int slot, enum operation_id id, word *arguments, void *frame) {
    if (route != WRAPPED && recorder_wanted() && !call_current(frame))
        recorder_run(prepare, &(struct call){.operation = &operations[id], .arguments = arguments});
    return shmem_intercept_to(original.slots[slot], id, arguments, NULL, frame);
}

#define WRAPPER(slot, name)                                                                                  \
    static word name(word a, word b, word c, word d, word e, word f, word g, word h) {                       \
        return intercept(slot, OPERATION_rocshmem_##name##_on_stream, (word[]){a, b, c, d, e, f, g, h},      \
                         __builtin_frame_address(0));                                                        \
    }
SLOTS(WRAPPER)

/* HIP and HSA register their tables through this function too. The real one is called first, so that our
 * wrappers go around a profiler's. */
EXPORT int rocprofiler_register_library_api_table(const char *library, void *import, uint32_t version,
                                                  void **tables, uint64_t table_count, uint64_t *id) {
    __typeof__(&rocprofiler_register_library_api_table) next =
        abi_find("rocprofiler_register_library_api_table");
    int result = next ? next(library, import, version, tables, table_count, id) : NO_TOOLS;
    if (!library || strcmp(library, "rocshmem") != 0 || table_count < 1 || original.size ||
        !recorder_wanted() || !recorder_wants_layer(LAYER_SHMEM))
        return result;
    struct dispatch_table *table = tables[0];
    if (table->size < sizeof *table) {
        recorder_say("this rocSHMEM's dispatch table is too short to use; link with the flags of \"verbatim "
                     "link-flags\"");
        return result;
    }
    original = *table;
#define REPLACE(slot, name) table->slots[slot] = name;
    SLOTS(REPLACE)
    return result;
}
