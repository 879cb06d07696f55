/* Checks the library's answers about a datatype or a status against the recorder's own layouts. */
#include <limits.h>

#include "mpi.h"

void mpi_write_answer(int64_t owner, enum question question, int64_t given, int64_t right) {
    evidence_write(&(struct journal_snapshot){.owner = owner,
                                              .side = SIDE_COMPARE,
                                              .part = PART_ANSWER,
                                              .offset = question,
                                              .digest = given,
                                              .changed = right,
                                              .data = NO_DATA});
}

/* A walk over a datatype gives up after so many pieces. */
enum { MOST_STEPS = 1 << 16 };

/* Whether a type's true bounds are beyond dispute. Libraries read the standard differently for empty
 * parts, MPI_LB and MPI_UB, and padded elements. */
static bool has_plain_parts(const struct layout *layout, int *steps) {
    for (const struct piece *piece = layout->pieces; piece < layout->pieces + layout->piece_count; piece++) {
        bool is_empty = piece->blocks == 0 || piece->items == 0;
        ++*steps;
        if (is_empty || *steps > MOST_STEPS || !has_plain_parts(piece->type, steps))
            return false;
    }
    return layout->size > 0 && !layout->padded;
}

/* How many basic elements the first `bytes` of consecutive items hold. It returns -1 if the bytes end
 * inside an element, and for pair types, which libraries count as one element or as two. */
static int64_t elements_in(const struct layout *layout, int64_t bytes, int *steps) {
    if (layout->piece_count == 0)
        return layout->element->shape == SHAPE_SCALAR && bytes % layout->size == 0 ? bytes / layout->size
                                                                                   : -1;
    int64_t count = 0, items = bytes / layout->size, rest = bytes % layout->size;
    for (const struct piece *piece = layout->pieces; piece < layout->pieces + layout->piece_count; piece++) {
        int64_t size = piece->blocks * piece->items * piece->type->size, part = MIN(rest, size);
        if (size == 0)
            continue;
        int64_t inner = ++*steps > MOST_STEPS ? -1 : elements_in(piece->type, items * size + part, steps);
        if (inner < 0)
            return -1;
        count += inner;
        rest -= part;
    }
    return count;
}

/* The right answers to a query, for consecutive questions from `first`. The count is 0 if the standard
 * leaves them open. */
struct answers {
    int count;
    enum question first;
    int64_t right[2];
};

static bool answers_in_int(const struct call *call) {
    enum variant variant = call->operation->variant;
    return !call->operation->large_count && variant != VARIANT_BOUNDS && variant != VARIANT_TRUE_BOUNDS &&
           variant != VARIANT_PACK;
}

/* A negative count means that the answer is not known. One that does not fit an int must be given as
 * MPI_UNDEFINED. */
static struct answers count_of(const struct call *call, enum question question, int64_t count) {
    return (struct answers){
        count >= 0, question, {answers_in_int(call) && count > INT_MAX ? ABI_UNDEFINED : count}};
}

static struct answers answers_on_status(const struct call *call, const struct layout *type) {
    word status = call_argument(call, ROLE_STATUS);
    int64_t bytes = type->size > 0 && status != abi.status_ignore ? mpi_status_bytes(status) : -1;
    int steps = 0;
    if (bytes < 0)
        return (struct answers){0};
    if (call->operation->variant == VARIANT_ELEMENTS)
        return count_of(call, QUESTION_ELEMENTS, elements_in(type, bytes, &steps));
    return bytes % type->size == 0 ? count_of(call, QUESTION_ITEMS, bytes / type->size)
                                   : (struct answers){1, QUESTION_ITEMS, {ABI_UNDEFINED}};
}

/* MPI 4.1, sections 5.1.5 to 5.1.11 and 5.3. */
static struct answers answers_to(const struct call *call) {
    const struct layout *type = mpi_type_in_use(abi_handle(call_argument(call, ROLE_OLD_TYPE)));
    if (!type || call->result != 0)
        return (struct answers){0};
    switch (call->operation->variant) {
    case VARIANT_GET_SIZE:
        return count_of(call, QUESTION_SIZE, type->size);
    case VARIANT_BOUNDS:
        return (struct answers){2, QUESTION_LOWER_BOUND, {type->lower_bound, type->extent}};
    case VARIANT_TRUE_BOUNDS:
        return (struct answers){2, QUESTION_TRUE_LOWER_BOUND, {type->low, type->high - type->low}};
    case VARIANT_PACK:
        if (mpi_representation(call) != REPRESENTATION_EXTERNAL32)
            return (struct answers){0};
        return count_of(call, QUESTION_SIZE, mpi_external_size(type) * mpi_scalar(call, ROLE_COUNT));
    default:
        return answers_on_status(call, type);
    }
}

static bool differs(const struct call *call, const struct answers *answers, int index, int64_t *given) {
    word pointer = call->arguments[call->operation->position[ROLE_ANSWER] - 1 + index];
    if (!pointer)
        return false;
    *given = answers_in_int(call) ? *(const int *)pointer : *(const int64_t *)pointer;
    return *given != answers->right[index];
}

bool mpi_answer_is_wrong(const struct call *call) {
    struct answers answers = answers_to(call);
    bool is_wrong = false;
    int64_t given;
    for (int i = 0; i < answers.count; i++)
        is_wrong |= differs(call, &answers, i, &given);
    if (!is_wrong || call->operation->variant != VARIANT_TRUE_BOUNDS)
        return is_wrong;
    int steps = 0;
    return has_plain_parts(mpi_type_in_use(abi_handle(call_argument(call, ROLE_OLD_TYPE))), &steps);
}

static void leave(struct call *call) {
    struct answers answers = answers_to(call);
    int64_t given;
    for (int i = 0; i < answers.count; i++)
        if (differs(call, &answers, i, &given))
            mpi_write_answer(call->event.seq, answers.first + i, given, answers.right[i]);
}

const struct handler mpi_query_handler = {.exit = leave};
