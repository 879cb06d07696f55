#include "exposure.h"

#include <stdlib.h>

#include "allocation.h"
#include "event.h"

struct exposure {
    int registrations, allocations;
    size_t size;
};

void exposure_add(struct exposures *all, uintptr_t start, size_t size, bool fresh) {
    if (!all->window)
        all->window = event_define_dynamic_window();
    struct exposure *exposure = map_get(&all->by_start, start) ?: recorder_allocate(1, sizeof *exposure);
    map_put(&all->by_start, start, exposure);
    exposure->registrations++;
    if (size <= exposure->size)
        return;
    allocation_add(start, size, all->window, fresh);
    exposure->allocations++;
    exposure->size = size;
}

void exposure_remove(struct exposures *all, uintptr_t start) {
    struct exposure *exposure = map_get(&all->by_start, start);
    exposure->registrations--;
    if (exposure->registrations > 0)
        return;
    for (; exposure->allocations > 0; exposure->allocations--)
        allocation_remove(start, all->window);
    free(map_remove(&all->by_start, start));
}
