#include "allocation.h"

#include <stdlib.h>
#include <string.h>

#include "event.h"
#include "look.h"

struct allocation_list allocations_exposed;
static struct allocation_list allocations_private;

/* How many start at or before the address. */
static size_t rank_of(const struct allocation_list *list, uintptr_t address) {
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

void allocation_add(uintptr_t start, int64_t size, int64_t window, bool fresh) {
    if (size <= 0)
        return;
    struct allocation *allocation = recorder_allocate(1, sizeof *allocation);
    *allocation = (struct allocation){
        .id = event_new_handle(), .window = window, .start = start, .end = start + size, .fresh = fresh};
    struct allocation_list *list = window ? &allocations_exposed : &allocations_private;
    size_t at = rank_of(list, start);
    list->items = recorder_resize(list->items, list->count + 1, sizeof *list->items);
    memmove(list->items + at + 1, list->items + at, (list->count++ - at) * sizeof *list->items);
    list->items[at] = allocation;

    struct event definition = {.operation = OPERATION_verbatim_allocation,
                               .field = {[FIELD_HANDLE] = allocation->id, [FIELD_OBJECT] = window}};
    event_add(&definition, ROLE_ADDRESS, start);
    event_add(&definition, ROLE_SIZE, size);
    event_add(&definition, ROLE_MEMORY, MEMORY_HOST);
    event_define(&definition);
}

static void remove_at(struct allocation_list *list, size_t at) {
    struct allocation *allocation = list->items[at];
    memmove(list->items + at, list->items + at + 1, (--list->count - at) * sizeof *list->items);
    event_undefine(allocation->id);
    look_forget(allocation);
    free(allocation);
}

void allocation_remove(uintptr_t start, int64_t window) {
    struct allocation_list *list = window ? &allocations_exposed : &allocations_private;
    for (size_t at = rank_of(list, start); at-- > 0 && list->items[at]->start == start;)
        if (list->items[at]->window == window) {
            remove_at(list, at);
            return;
        }
}

void allocation_remove_window(int64_t window) {
    for (size_t at = allocations_exposed.count; at-- > 0;)
        if (allocations_exposed.items[at]->window == window)
            remove_at(&allocations_exposed, at);
}

static const struct allocation *find_in(const struct allocation_list *list, uintptr_t address) {
    size_t at = rank_of(list, address);
    return at > 0 && address < list->items[at - 1]->end ? list->items[at - 1] : NULL;
}

const struct allocation *allocation_find(uintptr_t address) {
    const struct allocation *allocation = find_in(&allocations_private, address);
    return allocation ? allocation : find_in(&allocations_exposed, address);
}
