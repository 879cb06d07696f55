/* Faults in when one-sided operations complete, and in what a Get has delivered by then.
 * They take it that one epoch at a time is open, so that whatever is held belongs to it. */
#include "faulty.h"

#include <string.h>

static struct update held[MOST_HELD];
static int held_count, held_over_a_fence;

static struct get { struct region destination, bounce; } gets[MOST_HELD];
static int get_count;

bool epoch_holds_back(struct update update) {
    bool copies = fault_is("early-flush") || fault_is("early-fence") || fault_is("reorder-updates");
    if (held_count == MOST_HELD || !(copies || fault_is("late-source-read")))
        return false;
    /* The library may read a copy until the epoch ends, so it is never freed. */
    if (copies)
        update.origin = region_clone(update.origin);
    held[held_count++] = update;
    return true;
}

static void release_oldest(int count) {
    bool backwards = fault_is("reorder-updates");
    for (int i = 0; i < count; i++)
        update_issue(held[backwards ? count - 1 - i : i]);
    held_count -= count;
    memmove(held, held + count, held_count * sizeof *held);
}

int MPI_Get(void *buffer, int count, MPI_Datatype type, int target, MPI_Aint displacement, int target_count,
            MPI_Datatype target_type, MPI_Win window) {
    if (fault_is("get-lost"))
        return MPI_SUCCESS;
    if (fault_is("get-from-base"))
        displacement = 0;
    if (get_count < MOST_HELD && (fault_is("late-get") || damage_is_on())) {
        struct region destination = region_of(buffer, count, type);
        gets[get_count] = (struct get){destination, region_clone(destination)};
        buffer = gets[get_count++].bounce.buffer;
    }
    return PMPI_Get(buffer, count, type, target, displacement, target_count, target_type, window);
}

static int deliver_gets(int error) {
    for (int i = 0; i < get_count; i++) {
        struct get get = gets[i];
        damage(get.bounce);
        memcpy(region_start(get.destination), region_start(get.bounce), region_span(get.bounce));
        region_free_clone(get.bounce);
    }
    get_count = 0;
    return error;
}

int MPI_Win_fence(int assertions, MPI_Win window) {
    updates_enter_fence();
    release_oldest(fault_is("early-fence") ? held_over_a_fence : held_count);
    held_over_a_fence = held_count;
    return deliver_gets(PMPI_Win_fence(assertions, window));
}

#define COMPLETION(name, releases, parameters, arguments)                                                    \
    int MPI_##name parameters {                                                                              \
        if (releases)                                                                                        \
            release_oldest(held_count);                                                                      \
        return deliver_gets(PMPI_##name arguments);                                                          \
    }

#define LOCAL_COMPLETION(name, parameters, arguments)                                                        \
    int MPI_##name parameters {                                                                              \
        int error = PMPI_##name arguments;                                                                   \
        return fault_is("late-get") ? error : deliver_gets(error);                                           \
    }

LOCAL_COMPLETION(Win_flush_local, (int target, MPI_Win window), (target, window))
LOCAL_COMPLETION(Win_flush_local_all, (MPI_Win window), (window))
COMPLETION(Win_flush, !fault_is("early-flush"), (int target, MPI_Win window), (target, window))
COMPLETION(Win_flush_all, !fault_is("early-flush"), (MPI_Win window), (window))
COMPLETION(Win_unlock, true, (int target, MPI_Win window), (target, window))
COMPLETION(Win_unlock_all, true, (MPI_Win window), (window))
COMPLETION(Win_complete, true, (MPI_Win window), (window))
