/* Symmetric objects. Each is recorded as a window: a PE names a peer's copy by the address of its own, so
 * only the offset means the same on both. */
#include <link.h>
#include <string.h>

#include "../device/readback.h"
#include "../window_snapshot.h"
#include "shmem.h"

/* The symmetric objects, in order of address. */
static struct object {
    uintptr_t start, end;
    int64_t window;
} * objects;
static size_t object_count;

/* How many objects start at or before the address. */
static size_t count_up_to(uintptr_t address) {
    size_t low = 0;
    for (size_t step = object_count; step > 0; step /= 2)
        while (low + step <= object_count && objects[low + step - 1].start <= address)
            low += step;
    return low;
}

struct place shmem_place(uintptr_t address) {
    size_t count = count_up_to(address);
    if (count == 0 || address >= objects[count - 1].end)
        return (struct place){.offset = address};
    const struct object *object = &objects[count - 1];
    return (struct place){object->window, address - object->start, object->end - address};
}

void shmem_expose(uintptr_t start, int64_t size, bool fresh) {
    int64_t window = event_new_handle();
    struct event definition = {
        .operation = OPERATION_verbatim_window,
        .field = {[FIELD_HANDLE] = window,
                  [FIELD_OBJECT] = shmem_world.id,
                  [FIELD_FLAGS] = FLAG_RELAXED | (shmem.exposes_statics ? 0 : FLAG_SHARED)}};
    event_add(&definition, ROLE_UNIT, 1);
    event_define(&definition);
    allocation_add(start, size, window, fresh);
    readback_prepare(start);
    size_t at = count_up_to(start);
    objects = recorder_resize(objects, object_count + 1, sizeof *objects);
    memmove(objects + at + 1, objects + at, (object_count++ - at) * sizeof *objects);
    objects[at] = (struct object){start, start + size, window};
}

static void unexpose(size_t at) {
    allocation_remove(objects[at].start, objects[at].window);
    event_undefine(objects[at].window);
    memmove(objects + at, objects + at + 1, (--object_count - at) * sizeof *objects);
}

void shmem_unexpose_all(void) {
    while (object_count > 0)
        unexpose(object_count - 1);
}

/* Finds the executable's writable segments, less what the loader has made read-only. The executable is the
 * first module. */
static int find_variables(struct dl_phdr_info *executable, size_t size, void *context) {
    (void)size;
    struct object *variables = context;
    uintptr_t constants_end = 0;
    for (const ElfW(Phdr) *part = executable->dlpi_phdr;
         part < executable->dlpi_phdr + executable->dlpi_phnum; part++) {
        uintptr_t start = executable->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type == PT_GNU_RELRO)
            constants_end = end;
        if (part->p_type == PT_LOAD && part->p_flags & PF_W)
            *variables = (struct object){.start = variables->start ?: start, .end = end};
    }
    variables->start = MAX(variables->start, constants_end);
    return 1;
}

static struct object statics(void) {
    struct object variables = {0};
    dl_iterate_phdr(find_variables, &variables);
    return variables;
}

unsigned char *shmem_copy_statics(void) {
    struct object variables = statics();
    return window_snapshot_copy_initial(variables.start, variables.end - variables.start);
}

void shmem_expose_statics(const unsigned char *initial_bytes) {
    struct object variables = statics();
    shmem_expose(variables.start, variables.end - variables.start, false);
    window_snapshot_take_initial(shmem_place(variables.start).window, initial_bytes);
}

static int64_t size_asked(const struct call *call) {
    return shmem_number(call, ROLE_SIZE) *
           (call_takes(call, ROLE_COUNT) ? shmem_number(call, ROLE_COUNT) : 1);
}

/* Each of these calls is a barrier, unless there is nothing to allocate or to free. */
static void heap_describe(struct call *call) {
    uintptr_t freed = call_argument(call, ROLE_ADDRESS);
    if (!freed && size_asked(call) == 0)
        return;
    call->event.field[FIELD_OBJECT] = shmem_world.id;
    call->event.field[FIELD_FLAGS] = FLAG_QUIET;
    call->may_observe_any_window = true;
    if (freed)
        event_add(&call->event, ROLE_WIN, call->window = shmem_place(freed).window);
}

static void heap_enter(struct call *call) {
    if (call->event.field[FIELD_OBJECT])
        shmem_quiet_enter(call);
}

static void heap_exit(struct call *call) {
    if (!call->event.field[FIELD_OBJECT])
        return;
    shmem_quiet_exit(call);
    uintptr_t freed = call_argument(call, ROLE_ADDRESS);
    uintptr_t made = call_takes(call, ROLE_SIZE) ? shmem_call_of(call)->returned : 0;
    if (call->window && shmem_place(freed).offset == 0 && (made || size_asked(call) == 0))
        unexpose(count_up_to(freed) - 1);
    /* The window snapshots are taken before the new object is exposed. It holds nothing yet, and reading
     * it would commit its pages. */
    call_observe_surroundings(call);
    if (made) {
        shmem_expose(made, size_asked(call), true);
        call->event.field[FIELD_HANDLE] = shmem_place(made).window;
    }
}

const struct handler shmem_heap_handler = {.describe = heap_describe, .enter = heap_enter, .exit = heap_exit};

static void share_describe(struct call *call) {
    struct place place = shmem_place(call_argument(call, ROLE_DISPLACEMENT));
    call->event.field[FIELD_OBJECT] = place.window;
    call->event.field[FIELD_DISPLACEMENT] = place.offset;
    call->event.field[FIELD_PEER] = shmem_number(call, ROLE_PEER);
}

static void share_exit(struct call *call) { call->event.field[FIELD_HANDLE] = shmem_call_of(call)->returned; }

const struct handler shmem_share_handler = {.describe = share_describe, .exit = share_exit};
