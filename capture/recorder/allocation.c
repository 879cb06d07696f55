#include "allocation.h"

#include <string.h>

#include "cached_malloc.h"
#include "descriptor.h"
#include "device/device.h"
#include "event.h"
#include "manifest.h"
#include "window_scan.h"

struct allocation_list allocations_rma;
static struct allocation_list allocations_private, allocations_gpu;

/* Bounds on all allocations so far, to reject most addresses without a search. */
static uintptr_t lowest = UINTPTR_MAX, highest;

/* Returns how many allocations start at or before the address. */
static inline size_t count_starting_by(const struct allocation_list *list, uintptr_t address) {
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (list->items[middle]->start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add(struct allocation_list *list, struct allocation added, const struct device_range *range) {
    struct allocation *allocation = cached_malloc(sizeof *allocation);
    *allocation = added;
    allocation->id = event_new_handle();
    allocation->memory = range ? range->facts.memory : MEMORY_HOST;
    descriptors_outdate();
    lowest = MIN(lowest, added.start);
    highest = MAX(highest, added.end);
    size_t at = count_starting_by(list, added.start);
    list->items = recorder_resize(list->items, list->count + 1, sizeof *list->items);
    memmove(list->items + at + 1, list->items + at, (list->count++ - at) * sizeof *list->items);
    list->items[at] = allocation;

    struct event definition = {.operation = OPERATION_verbatim_allocation,
                               .field = {[FIELD_HANDLE] = allocation->id, [FIELD_OBJECT] = added.window}};
    event_add(&definition, ROLE_ADDRESS, added.start);
    event_add(&definition, ROLE_SIZE, added.end - added.start);
    event_add(&definition, ROLE_MEMORY, allocation->memory);
    if (range) {
        event_add(&definition, ROLE_DEVICE, range->facts.place.ordinal);
        manifest_describe_gpu(range->vendor, range->facts.place.ordinal);
    }
    if (added.serial)
        event_add(&definition, ROLE_SERIAL, added.serial);
    event_define(&definition);
}

static void remove_at(struct allocation_list *list, size_t at) {
    struct allocation *allocation = list->items[at];
    memmove(list->items + at, list->items + at + 1, (--list->count - at) * sizeof *list->items);
    descriptors_outdate();
    event_undefine(allocation->id);
    window_state_forget(allocation);
    cached_free(allocation);
}

void allocation_remove(uintptr_t start, int64_t window) {
    struct allocation_list *list = window ? &allocations_rma : &allocations_private;
    for (size_t at = count_starting_by(list, start); at-- > 0 && list->items[at]->start == start;)
        if (list->items[at]->window == window) {
            remove_at(list, at);
            return;
        }
}

void allocation_remove_window(int64_t window) {
    for (size_t at = allocations_rma.count; at-- > 0;)
        if (allocations_rma.items[at]->window == window)
            remove_at(&allocations_rma, at);
}

static inline const struct allocation *find_in(const struct allocation_list *list, uintptr_t address) {
    size_t at = count_starting_by(list, address);
    return at > 0 && address < list->items[at - 1]->end ? list->items[at - 1] : NULL;
}

static bool is_same(const struct allocation *allocation, const struct device_range *range) {
    return range && range->facts.start == allocation->start && range->facts.end == allocation->end &&
           range->facts.serial == allocation->serial;
}

static void drop_if_freed(uintptr_t start) {
    if (vendor_any_gone())
        return;
    size_t at = count_starting_by(&allocations_gpu, start);
    const struct allocation *allocation = at > 0 ? allocations_gpu.items[at - 1] : NULL;
    if (allocation && start < allocation->end && !is_same(allocation, device_find(allocation->start)))
        remove_at(&allocations_gpu, at - 1);
}

static void drop_all_freed(void) {
    for (size_t at = allocations_gpu.count; at-- > 0;)
        drop_if_freed(allocations_gpu.items[at]->start);
}

void allocation_drop_freed(void) {
    device_refresh();
    device_each_freed(drop_if_freed);
    drop_all_freed();
}

/* Brings the list of GPU allocations up to date at an address. An address that is reused after a free gets
 * a new allocation. */
NOINLINE static void discover(uintptr_t address) {
    if (allocations_gpu.count > 0 && !device_each_freed(drop_if_freed))
        drop_all_freed();
    const struct device_range *found = device_find(address);
    const struct allocation *known = find_in(&allocations_gpu, address);
    if (known ? is_same(known, found) : !found)
        return;
    struct device_range range = found ? *found : (struct device_range){.facts = {address, address + 1}};
    for (size_t at = count_starting_by(&allocations_gpu, range.facts.end - 1);
         at-- > 0 && allocations_gpu.items[at]->end > range.facts.start;)
        remove_at(&allocations_gpu, at);
    if (found)
        add(&allocations_gpu,
            (struct allocation){
                .start = range.facts.start, .end = range.facts.end, .serial = range.facts.serial},
            &range);
}

void allocation_add(uintptr_t start, int64_t size, int64_t window, bool fresh) {
    if (size <= 0)
        return;
    device_refresh(); /* the library has just allocated or pinned it */
    discover(start);
    add(window ? &allocations_rma : &allocations_private,
        (struct allocation){.window = window, .start = start, .end = start + size, .fresh = fresh},
        device_find(start));
}

NOINLINE static const struct allocation *search(uintptr_t address) {
    const struct allocation *allocation = find_in(&allocations_private, address);
    if (!allocation)
        allocation = find_in(&allocations_rma, address);
    return allocation ? allocation : find_in(&allocations_gpu, address);
}

const struct allocation *allocation_known(uintptr_t address) {
    return address >= lowest && address < highest ? search(address) : NULL;
}

const struct allocation *allocation_find(uintptr_t address) {
    if (device_may_exist())
        discover(address);
    return allocation_known(address);
}

struct allocation *allocation_rma_at(uintptr_t start, int64_t id) {
    const struct allocation_list *list = &allocations_rma;
    for (size_t at = count_starting_by(list, start); at-- > 0 && list->items[at]->start == start;)
        if (list->items[at]->id == id)
            return list->items[at];
    return NULL;
}
