/* Maps each datatype handle to its layout. */
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "../cached_malloc.h"
#include "../map.h"
#include "mpi.h"

struct type {
    struct layout *layout; /* NULL if it could not be worked out */
    int64_t holders;       /* frees still to come; MPI_Type_get_contents adds one */
    int element;           /* of a predefined type, or else -1 */
    size_t part_count;     /* of the types that it was made from, for MPI_Type_get_contents */
    struct layout *parts[];
};

static struct map types;

static struct type *new_type(size_t part_count, int element) {
    struct type *type = cached_calloc(1, sizeof *type + part_count * sizeof *type->parts);
    type->holders = 1;
    type->element = element;
    type->part_count = part_count;
    return type;
}

static void forget(word handle) {
    struct type *type = map_remove(&types, handle);
    descriptors_drop_typed();
    if (!type)
        return;
    layout_release(type->layout);
    for (size_t i = 0; i < type->part_count; i++)
        layout_release(type->parts[i]);
    cached_free(type);
}

/* The table of elements has long double twice: first as x87, and last as IEEE binary128. This picks the
 * platform's. */
static int element_named(const char *name) {
    int found = -1;
    for (int i = 0; i < ELEMENT_LIMIT; i++)
        if (strcmp(elements[i].name, name) == 0 && (found < 0 || LDBL_MANT_DIG != 64))
            found = i;
    return found;
}

static void add_predefined(word handle, int element) {
    if (handle && !map_get(&types, handle))
        map_put(&types, handle, new_type(0, element));
}

/* The first lookup enters all predefined types. */
static struct type *find(word handle) {
    for (int i = 0, known = types.count; !known && i < ELEMENT_LIMIT; i++)
        add_predefined(abi_predefined(elements[i].name), element_named(elements[i].name));
    return map_get(&types, handle);
}

/* A predefined type gets its layout when it is first used. */
COLD static struct layout *find_or_define(word handle) {
    struct type *type = find(handle);
    if (type && !type->layout && type->element >= 0) {
        int size = 0;
        intptr_t lower_bound, extent = 0;
        bool is_marker = elements[type->element].class == CLASS_MARKER;
        if (!is_marker) {
            ABI_CALL(Type_size, handle, (word)&size);
            ABI_CALL(Type_get_extent, handle, (word)&lower_bound, (word)&extent);
        }
        if (size > 0 || is_marker)
            type->layout = layout_element(type->element, size, extent);
    }
    return type ? type->layout : NULL;
}

struct layout *mpi_type(word handle) {
    const struct type *type = map_get(&types, handle);
    return type && type->layout ? type->layout : find_or_define(handle);
}

const struct layout *mpi_type_in_use(word handle) {
    const struct type *type = map_get(&types, handle);
    return type ? type->layout : NULL;
}

bool mpi_type_is_predefined(word handle) {
    const struct type *type = find(handle);
    return type && type->element >= 0;
}

struct layout *mpi_type_byte(void) {
    return mpi_type(abi_predefined("MPI_BYTE"));
}

static void create(struct call *call, word handle) {
    static const char *const fortran_kinds[VARIANT_LIMIT] = {[VARIANT_INTEGER] = "MPI_F90_INTEGER",
                                                             [VARIANT_REAL] = "MPI_F90_REAL",
                                                             [VARIANT_COMPLEX] = "MPI_F90_COMPLEX"};
    if (fortran_kinds[call->operation->variant]) {
        descriptors_drop_typed();
        if (!find(handle))
            add_predefined(handle, element_named(fortran_kinds[call->operation->variant]));
        return;
    }
    bool several = call_takes(call, ROLE_OLD_TYPES);
    struct type *type = new_type(several ? mpi_scalar(call, ROLE_LENGTH) : 1, -1);
    for (size_t i = 0; i < type->part_count; i++)
        type->parts[i] = layout_hold(mpi_type(several ? abi_handle_at(call_argument(call, ROLE_OLD_TYPES), i)
                                                      : abi_handle(call_argument(call, ROLE_OLD_TYPE))));
    type->layout = mpi_construct_type(call);
    forget(handle);
    map_put(&types, handle, type);
    call->event.field[FIELD_HANDLE] = type->layout ? type->layout->id : 0;
}

/* MPI_Type_get_contents returns the types that a type was made from, under their old handles or new ones.
 * The program must free each again. */
static void share_parts(const struct call *call) {
    const struct type *whole = find(abi_handle(call_argument(call, ROLE_OLD_TYPE)));
    for (size_t i = 0; whole && i < whole->part_count; i++) {
        word handle = abi_handle_at(call_argument(call, ROLE_HANDLE), i);
        struct type *part = find(handle);
        if (part) {
            part->holders++;
            continue;
        }
        descriptors_drop_typed();
        part = new_type(0, -1);
        part->layout = layout_hold(whole->parts[i]);
        map_put(&types, handle, part);
    }
}

/* A handle is dropped before the library frees it, since another thread may be given it at once. */
static void describe(struct call *call) {
    if (call->operation->kind != KIND_FREE_TYPE)
        return;
    word handle = mpi_handle_at(call, ROLE_HANDLE);
    struct type *type = find(handle);
    if (!type || type->element >= 0)
        return;
    call->event.field[FIELD_HANDLE] = type->layout ? type->layout->id : 0;
    type->holders--;
    if (type->holders == 0)
        forget(handle);
}

static void leave(struct call *call) {
    if (call->result == 0 && call->operation->kind == KIND_CREATE_TYPE)
        create(call, mpi_handle_at(call, ROLE_HANDLE));
    if (call->result == 0 && call->operation->kind == KIND_SHARE_TYPE)
        share_parts(call);
}

const struct handler mpi_type_handler = {.describe = describe, .exit = leave};
