/* Mapped memory. Peers name it by address, so all of a process's mappings form one dynamic window. */
#include "../exposure.h"
#include "../window_snapshot.h"
#include "ucp.h"

static struct map mappings;
static struct exposures exposures;

static void map(struct call *call) {
    const struct ucp_mapping *asked = (const void *)call_argument(call, ROLE_PARAMETERS);
    word handle = *(const word *)call_argument(call, ROLE_HANDLE);
    struct ucp_mapping mapping = {.mask = UCP_MEMORY_HAS_RANGE};
    if (asked->mask & UCP_MAP_HAS_EXPORT || (int8_t)UCP_CALL(mem_query, handle, (word)&mapping) != UCS_OK ||
        mapping.length == 0)
        return;
    bool fresh = asked->mask & UCP_MAP_HAS_FLAGS && asked->flags & UCP_MAP_ALLOCATE;
    if (!fresh) /* a registration cache may have widened it to other memory */
        mapping = *asked;
    exposure_add(&exposures, mapping.address, mapping.length, fresh);
    map_put(&mappings, handle, (void *)mapping.address);
    call->may_observe_any_window = !fresh;
}

static void describe(struct call *call) {
    const struct ucp_mapping *asked = (const void *)call_argument(call, ROLE_PARAMETERS);
    call->event.field[FIELD_OBJECT] = exposures.window;
    if (asked) {
        event_add(&call->event, ROLE_OPTIONS, asked->mask & UCP_MAP_HAS_FLAGS ? asked->flags : 0);
        return;
    }
    event_add(&call->event, ROLE_ADDRESS, (word)map_get(&mappings, call_argument(call, ROLE_ADDRESS)));
    call->may_observe_any_window = true;
}

/* An unmap takes a last snapshot, and forgets the memory before the library frees it. */
static void enter(struct call *call) {
    void *start = call->operation->kind == KIND_DETACH
                      ? map_remove(&mappings, call_argument(call, ROLE_ADDRESS))
                      : NULL;
    if (!start)
        return;
    call_observe_surroundings(call);
    exposure_remove(&exposures, (uintptr_t)start);
    call->may_observe_any_window = false;
}

static void leave(struct call *call) {
    if (call->operation->kind == KIND_ATTACH && call->result == UCS_OK)
        map(call);
}

const struct handler ucp_memory_handler = {.describe = describe, .enter = enter, .exit = leave};
