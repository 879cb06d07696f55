#include <stdlib.h>
#include <string.h>

#include "sweep.h"

char *acquire(struct memory memory, int64_t size) {
    char *start = NULL;
    if (!memory.from_library)
        return memory_allocate(memory.kind, size, 0);
    MPI(Alloc_mem, size, HANDLE(INFO_NULL), &start);
    return start;
}

void release(struct memory memory, char *start, int64_t size) {
    if (memory.from_library)
        MPI(Free_mem, start);
    else
        memory_release(memory.kind, start, size, 0);
}

/* SplitMix64. */
uint64_t next_random(void) {
    static uint64_t count;
    uint64_t value = (++count + ((uint64_t)rank << 40)) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

static void *room_for(int64_t size) {
    void *room = malloc(size + sizeof(uint64_t));
    if (!room)
        fail("out of memory");
    return room;
}

/* Consecutive words keep the trace small, and make a shift plain to see. */
void fill(struct memory memory, char *start, int64_t size) {
    uint32_t *words = room_for(size), first = next_random();
    for (int64_t i = 0; i * 4 < size; i++)
        words[i] = first + i;
    memory_write(memory.kind, start, words, size, NULL);
    free(words);
}

static bool is_logical(const char *op) { return op[4] == 'L'; }

bool is_defined_for(const struct number *type, const char *op) {
    return type->class != FLOATING || !(is_logical(op) || op[4] == 'B');
}

static uint64_t operand(const struct number *type, const char *op) {
    uint64_t random = next_random();
    if (is_logical(op))
        return random % 3;
    /* No signed result may overflow, however many ranks there are. */
    if (strcmp(op, "MPI_PROD") == 0)
        return rank < 3 ? 1 + random % 4 : 1;
    if (strcmp(op, "MPI_SUM") == 0 && type->class == SIGNED)
        return rank < 3 ? random % 61 - 30 : 0;
    return type->class == FLOATING ? random % 2001 - 1000 : random;
}

void fill_numbers(struct memory memory, char *start, int count, const struct number *type, const char *op) {
    char *numbers = room_for(count * type->size);
    bool is_product = strcmp(op, "MPI_PROD") == 0;
    for (int i = 0; i < count; i++) {
        uint64_t integer = operand(type, op);
        double real = (int64_t)integer / (is_product ? 1.0 : 4.0);
        float single = real;
        void *value = type->class != FLOATING ? (void *)&integer : type->size == 4 ? (void *)&single : &real;
        memcpy(numbers + i * type->size, value, type->size);
    }
    memory_write(memory.kind, start, numbers, count * type->size, NULL);
    free(numbers);
}

struct layout make_layout(int shape, int elements) {
    word integer = HANDLE(INT), inner = 0;
    struct layout layout = {.element = integer, .elements = elements, .span = 16 * elements};
    int half = elements / 2;
    switch (shape) {
    case 0: /* adjacent elements, but not at the start */
        MPI(Type_create_indexed_block, 1, elements, &elements, integer, &layout.type);
        break;
    case 1:
        MPI(Type_vector, elements, 1, 2, integer, &layout.type);
        break;
    case 2:
        layout.lead = 8 * (elements - 1);
        MPI(Type_vector, elements, 1, -2, integer, &layout.type);
        break;
    case 3:
        MPI(Type_create_resized, integer, 0L, 12L, &inner);
        MPI(Type_contiguous, elements, inner, &layout.type);
        MPI(Type_free, &inner);
        break;
    case 4: /* two halves that change places */
        MPI(Type_indexed, 2, ((int[]){half, half}), ((int[]){half + 3, 1}), integer, &layout.type);
        break;
    case 5: /* the middle of a matrix */
        MPI(Type_create_subarray, 2, ((int[]){half + 1, 4}), ((int[]){half, 2}), ((int[]){1, 1}),
            abi.order_fortran, integer, &layout.type);
        break;
    default: /* bytes in reverse */
        layout.element = HANDLE(UNSIGNED_CHAR), layout.lead = elements - 1;
        MPI(Type_vector, elements, 1, -1, layout.element, &layout.type);
    }
    MPI(Type_commit, &layout.type);
    return layout;
}
