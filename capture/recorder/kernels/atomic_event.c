#include "atomic_event.h"

#include <stdio.h>
#include <string.h>

#include "../map.h"
#include "../site.h"

/* The first id of a site that is a file and a line. It is far above the ids of sites that are return
 * addresses. */
enum { FIRST_SOURCE_SITE = 1 << 30 };

#define VENDOR(name) OPERATION_atomic##name, OPERATION_atomic##name##_system, OPERATION_atomic##name##_block
#define BUILTIN(name) [VERBATIM_BUILTIN] = OPERATION___atomic_##name
static const enum operation_id operation_of[VERBATIM_FUNCTIONS][VERBATIM_SPELLINGS] = {
    [VERBATIM_ADD] = {VENDOR(Add), BUILTIN(fetch_add)},
    [VERBATIM_SUBTRACT] = {VENDOR(Sub), BUILTIN(fetch_sub)},
    [VERBATIM_EXCHANGE] = {VENDOR(Exch), BUILTIN(exchange)},
    [VERBATIM_COMPARE_SWAP] = {VENDOR(CAS), BUILTIN(compare_exchange)},
    [VERBATIM_AND] = {VENDOR(And), BUILTIN(fetch_and)},
    [VERBATIM_OR] = {VENDOR(Or), BUILTIN(fetch_or)},
    [VERBATIM_XOR] = {VENDOR(Xor), BUILTIN(fetch_xor)},
    [VERBATIM_NAND] = {BUILTIN(fetch_nand)},
    [VERBATIM_MIN] = {VENDOR(Min)},
    [VERBATIM_MAX] = {VENDOR(Max)},
    [VERBATIM_INCREMENT] = {VENDOR(Inc)},
    [VERBATIM_DECREMENT] = {VENDOR(Dec)},
    [VERBATIM_LOAD] = {BUILTIN(load)},
    [VERBATIM_STORE] = {BUILTIN(store)},
};

static uint64_t count;

uint64_t atomic_event_count(void) { return count; }

static struct site *site_of(const char *file, uint32_t line) {
    static struct map sites;
    static uint32_t last_id = FIRST_SOURCE_SITE;
    if (!file)
        return NULL;
    uint64_t key = verbatim_mix(verbatim_mix(0, (uintptr_t)file), line);
    struct site *site = map_get(&sites, key);
    if (!site) {
        site = recorder_allocate(1, sizeof *site);
        site->id = ++last_id;
        map_put(&sites, key, site);
        int64_t head[] = {site->id, line};
        journal_append(RECORD_SOURCE_SITE, head, sizeof head, file, strlen(file));
    }
    return site;
}

/* The index in `elements` of the MPI type with that kind of number and size. */
static int element_of(enum verbatim_number number, int size) {
    static int known[VERBATIM_NUMBERS][9];
    if (!known[number][size]) {
        char name[24];
        if (number == VERBATIM_FLOAT)
            snprintf(name, sizeof name, size == 4 ? "MPI_FLOAT" : "MPI_DOUBLE");
        else
            snprintf(name, sizeof name, "MPI_%sINT%d_T", number == VERBATIM_UNSIGNED ? "U" : "", 8 * size);
        for (int i = 0; i < ELEMENT_LIMIT; i++)
            if (strcmp(elements[i].name, name) == 0)
                known[number][size] = i;
    }
    return known[number][size];
}

void atomic_event_add_pair(struct event *event, enum role role, int64_t first, int64_t second) {
    memcpy(event_add_list(event, role, 2), (int64_t[]){first, second}, 2 * sizeof(int64_t));
}

void atomic_event_write(const struct verbatim_atomic *atomic, const char *file, int64_t device,
                        uint64_t ticket) {
    static struct event event; /* static, so that its room for arguments is reused */
    event = (struct event){.operation = operation_of[atomic->function][atomic->spelling],
                           .field = {[FIELD_OBJECT] = atomic->memory, [FIELD_DISPLACEMENT] = atomic->address},
                           .args = event.args,
                           .arg_capacity = event.arg_capacity,
                           .site = site_of(file, atomic->line)};
    event_add(&event, ROLE_ELEMENT, element_of(atomic->number, atomic->size));
    event_add(&event, ROLE_SIZE, atomic->size);
    if (recorder.level != LEVEL_NONE)
        memcpy(event_add_list(&event, ROLE_VALUE, 3),
               (int64_t[]){atomic->found, atomic->operand, atomic->expected}, 3 * sizeof(int64_t));
    atomic_event_add_pair(&event, ROLE_FIRST, atomic->began, atomic->earlier);
    atomic_event_add_pair(&event, ROLE_LAST, atomic->ended, ticket);
    if (device) {
        event_add(&event, ROLE_DEVICE, device);
        memcpy(event_add_list(&event, ROLE_IDENTITY, 3),
               (int64_t[]){atomic->launch, atomic->block, atomic->thread}, 3 * sizeof(int64_t));
    }
    event_enter(&event);
    event_returned();
    event_exit(&event, 0, 0);
    count++;
}
