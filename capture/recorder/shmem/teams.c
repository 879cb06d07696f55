/* Teams, active sets and contexts. A team is defined when it is split off, as a child of its parent, which
 * tells it from others of the same PEs. An active set or a predefined team is defined when a PE first uses
 * it. */
#include <stdlib.h>

#include "../map.h"
#include "../timeline.h"
#include "shmem.h"

struct team shmem_world;

static struct map teams, contexts;
static struct team *active_sets;
static struct context default_context = {.step = 1};

static void define(struct team *team, int64_t parent) {
    team->id = event_new_handle();
    team->rank = (shmem.my_pe() - team->first) / team->step;
    struct event definition = {.operation = OPERATION_verbatim_communicator,
                               .field = {[FIELD_HANDLE] = team->id, [FIELD_OBJECT] = parent}};
    event_add(&definition, ROLE_KEY, LAYER_SHMEM); /* an MPI communicator may have the same members */
    event_add(&definition, ROLE_RANK, team->rank);
    int64_t *members = event_add_list(&definition, ROLE_MEMBERS, 3);
    members[0] = team->first;
    members[1] = team->step;
    members[2] = team->size;
    event_define(&definition);
}

void shmem_join_world(int size) {
    shmem_world = (struct team){.step = 1, .size = size};
    define(&shmem_world, 0);
}

static struct team *create(struct team members, int64_t parent) {
    struct team *team = recorder_allocate(1, sizeof *team);
    *team = members;
    define(team, parent);
    return team;
}

/* Returns the team of those PEs, or NULL if they are not valid or this PE is not among them. Without a
 * parent, only its PEs identify a team, so all such teams of the same PEs share a definition. */
static struct team *team_of(int64_t first, int64_t step, int64_t size, int64_t parent) {
    step = size == 1 ? 1 : step;
    int64_t last = first + (size - 1) * step, distance = shmem_world.rank - first;
    if (size < 1 || step == 0 || MIN(first, last) < 0 || MAX(first, last) >= shmem_world.size ||
        distance % step != 0 || distance / step < 0 || distance / step >= size)
        return NULL;
    if (parent)
        return create((struct team){.first = first, .step = step, .size = size, .is_split = true}, parent);
    if (size == shmem_world.size && step == 1)
        return &shmem_world;
    struct team *team = active_sets;
    while (team && (team->first != first || team->step != step || team->size != size))
        team = team->next;
    if (team)
        return team;
    active_sets = create((struct team){.first = first, .step = step, .size = size, .next = active_sets}, 0);
    return active_sets;
}

static word team_handle(const struct call *call) {
    word handle = call_argument(call, ROLE_COMM);
    return shmem.team_size == 4 ? (uint32_t)handle : handle;
}

/* Returns NULL if the library cannot say, or if the members are not evenly spaced. */
static struct team *ask_for_members(word handle, int64_t parent) {
    int size = handle && shmem.team_n_pes && shmem.team_translate_pe ? shmem.team_n_pes(handle) : 0;
    if (size < 1)
        return NULL;
    int first = shmem.team_translate_pe(handle, 0, shmem.team_world);
    int step = size > 1 ? shmem.team_translate_pe(handle, 1, shmem.team_world) - first : 1;
    for (int pe = 2; pe < size; pe++)
        if (shmem.team_translate_pe(handle, pe, shmem.team_world) != first + pe * step)
            return NULL;
    return team_of(first, step, size, parent);
}

static struct team *adopt(word handle, int64_t parent) {
    struct team *team = ask_for_members(handle, parent);
    if (team)
        map_put(&teams, handle, team);
    return team;
}

struct team *shmem_team(const struct call *call) {
    if (!call_takes(call, ROLE_COMM) && call_takes(call, ROLE_SET_SIZE)) {
        int64_t log_stride = shmem_number(call, ROLE_SET_STRIDE);
        return team_of(shmem_number(call, ROLE_SET_START),
                       log_stride >= 0 && log_stride < 31 ? 1 << log_stride : 0,
                       shmem_number(call, ROLE_SET_SIZE), 0);
    }
    word handle = team_handle(call);
    if (!call_takes(call, ROLE_COMM) || (shmem.team_n_pes && handle == shmem.team_world))
        return &shmem_world;
    return map_get(&teams, handle) ?: adopt(handle, 0);
}

static void team_describe(struct call *call) {
    const struct team *team = shmem_team(call);
    call->event.field[FIELD_OBJECT] = team ? team->id : 0;
    /* Another thread may be given the handle at once. */
    if (call->operation->kind == KIND_FREE_COMM)
        call->subject = map_remove(&teams, team_handle(call));
}

static void adopt_child(const struct call *call, word pointer) {
    adopt(shmem.team_size == 4 ? *(const uint32_t *)pointer : *(const word *)pointer,
          call->event.field[FIELD_OBJECT]);
}

static void forget(struct team *team) {
    if (!team || !team->is_split)
        return;
    /* A collective that is still on a stream will name the team when it is written. */
    if (!team->queued || !timeline_has_unwritten())
        event_undefine(team->id);
    free(team);
}

static void team_exit(struct call *call) {
    enum { ROW_ARGUMENT = 4, COLUMN_ARGUMENT = 7 }; /* of shmem_team_split_2d */
    if (call->operation->kind == KIND_FREE_COMM)
        return forget(call->subject);
    if (call->result != 0)
        return;
    if (call->operation->variant != VARIANT_CARTESIAN)
        return adopt_child(call, call_argument(call, ROLE_HANDLE));
    adopt_child(call, call->arguments[ROW_ARGUMENT]);
    adopt_child(call, call->arguments[COLUMN_ARGUMENT]);
}

const struct handler shmem_team_handler = {.describe = team_describe, .exit = team_exit};

struct context *shmem_context(const struct call *call) {
    struct context *context =
        call_takes(call, ROLE_CONTEXT) ? map_get(&contexts, call_argument(call, ROLE_CONTEXT)) : NULL;
    return context ? context : &default_context;
}

static void context_exit(struct call *call) {
    if (call->result != 0)
        return;
    const struct team *team = shmem_team(call);
    struct context *context = recorder_allocate(1, sizeof *context);
    *context = (struct context){
        .id = event_new_handle(), .first = team ? team->first : STRANGER, .step = team ? team->step : 0};
    map_put(&contexts, *(const word *)call_argument(call, ROLE_HANDLE), context);
    call->event.field[FIELD_HANDLE] = context->id;
}

const struct handler shmem_context_handler = {.describe = team_describe, .exit = context_exit};

void shmem_quiet_enter(struct call *call) {
    struct shmem_call *layer_call = shmem_call_of(call);
    layer_call->covered = layer_call->context->backlog.added;
    backlog_watch(&layer_call->context->backlog, 0);
}

void shmem_quiet_exit(struct call *call) {
    struct shmem_call *layer_call = shmem_call_of(call);
    backlog_complete(&layer_call->context->backlog, layer_call->covered, 0, OUTCOME_DONE);
}

static void sync_enter(struct call *call) {
    if (call->operation->variant == VARIANT_ORDER)
        return;
    shmem_quiet_enter(call);
    call->may_observe_any_window = shmem_call_of(call)->context->reached_self;
    /* Another thread may be given the handle at once. */
    if (call->operation->variant == VARIANT_CLOSE)
        call->subject = map_remove(&contexts, call_argument(call, ROLE_CONTEXT));
}

static void sync_exit(struct call *call) {
    if (call->operation->variant == VARIANT_ORDER)
        return;
    shmem_quiet_exit(call);
    shmem_call_of(call)->context->reached_self = false;
    free(call->subject);
}

const struct handler shmem_sync_handler = {.enter = sync_enter, .exit = sync_exit};
