/* The wait_until and test families, on words of the PE's own memory. The words are recorded twice: at the
 * entry as the call's source, and at the exit as its destination. */
#include <string.h>

#include "shmem.h"

enum { MOST_WORDS = 4096 };

static int64_t count_of(const struct call *call) {
    return call_takes(call, ROLE_COUNT) ? shmem_number(call, ROLE_COUNT) : 1;
}

static const struct layout *type_of(const struct call *call) {
    return layout_scalar(call->operation->element);
}

static int64_t widen(const struct call *call, const void *bytes) {
    int spare = 64 - 8 * type_of(call)->size;
    uint64_t value = 0;
    memcpy(&value, bytes, type_of(call)->size);
    return elements[call->operation->element].class == CLASS_SIGNED ? (int64_t)(value << spare) >> spare
                                                                    : (int64_t)value;
}

static enum comparison comparison_of(const struct call *call) {
    if (!call_takes(call, ROLE_COMPARISON))
        return call_takes(call, ROLE_VALUE) ? COMPARISON_NE : COMPARISON_UNKNOWN;
    if (elements[call->operation->element].class == CLASS_FLOAT) /* words are compared as integers */
        return COMPARISON_UNKNOWN;
    uint64_t number = shmem_number(call, ROLE_COMPARISON);
    return shmem.knows_constants && number < COMPARISON_UNKNOWN ? shmem.comparisons[number]
                                                                : COMPARISON_UNKNOWN;
}

static void add_values(struct call *call, int64_t count) {
    bool several = call->operation->params[call->operation->position[ROLE_VALUE] - 1].array;
    const char *values =
        several ? (const char *)call_argument(call, ROLE_VALUE) : shmem_value(call, ROLE_VALUE);
    if (several && !memory_readable((uintptr_t)values, count * type_of(call)->size, TRUST_IN_USE))
        return;
    int64_t *list = event_add_list(&call->event, ROLE_VALUE, several ? count : 1);
    for (int64_t i = 0; i < (several ? count : 1); i++)
        list[i] = widen(call, values + i * type_of(call)->size);
}

static void add_mask(struct call *call, int64_t count) {
    const int *left_out = (const int *)call_argument(call, ROLE_MASK);
    int64_t *list = left_out && memory_readable((uintptr_t)left_out, count * sizeof *left_out, TRUST_IN_USE)
                        ? event_add_list(&call->event, ROLE_MASK, count)
                        : NULL;
    for (int64_t i = 0; list && i < count; i++)
        list[i] = left_out[i] != 0;
}

static void describe(struct call *call) {
    struct shmem_call *layer_call = shmem_call_of(call);
    int64_t count = count_of(call), *field = call->event.field;
    uintptr_t address = call_argument(call, ROLE_ADDRESS);
    struct place place = shmem_place(address);
    field[FIELD_OBJECT] = place.window;
    field[FIELD_DISPLACEMENT] = place.offset;
    field[FIELD_TARGET_COUNT] = count;
    field[FIELD_TARGET_TYPE] = type_of(call)->id;
    call->may_observe_any_window = true;
    if (count < 1 || count > MOST_WORDS)
        return;
    event_add(&call->event, ROLE_COMPARISON, comparison_of(call));
    if (call_takes(call, ROLE_VALUE))
        add_values(call, count);
    add_mask(call, count);
    if (call->enqueues)
        return;
    /* Room for both readings. */
    size_t size = count * type_of(call)->size;
    layer_call->words = 2 * size <= sizeof layer_call->few_words ? (unsigned char *)layer_call->few_words
                                                                 : recorder_allocate(2, size);
    call->subject = recorder.level != LEVEL_NONE && memory_copy(layer_call->words, address, size)
                        ? layer_call->words
                        : NULL;
}

static bool holds(const struct call *call, int64_t word, int64_t value) {
    bool is_signed = elements[call->operation->element].class == CLASS_SIGNED;
    bool less = is_signed ? word < value : (uint64_t)word < (uint64_t)value, equal = word == value;
    const bool results[] = {
        [COMPARISON_EQ] = equal,     [COMPARISON_NE] = !equal, [COMPARISON_GT] = !less && !equal,
        [COMPARISON_GE] = !less,     [COMPARISON_LT] = less,   [COMPARISON_LE] = less || equal,
        [COMPARISON_UNKNOWN] = false};
    return results[comparison_of(call)];
}

/* Whether a test returned false although its condition held at the entry. Such a test gets an event of its
 * own, and the checker decides whether it was wrong. */
static bool should_have_passed(const struct call *call) {
    size_t value_count, mask_count;
    const int64_t *values = event_list(&call->event, ROLE_VALUE, &value_count),
                  *mask = event_list(&call->event, ROLE_MASK, &mask_count);
    bool all = call->operation->variant == VARIANT_ALL;
    if (!call->subject || !values)
        return false;
    for (int64_t i = 0; i < count_of(call); i++)
        if (!(mask && mask[i]) && holds(call, widen(call, (char *)call->subject + i * type_of(call)->size),
                                        values[value_count > 1 ? i : 0]) != all)
            return !all;
    return all;
}

static int64_t answer_of(const struct call *call) {
    word returned = shmem_call_of(call)->returned;
    bool is_truth = call->operation->returns == RETURNS_ANSWER && call->operation->variant == VARIANT_ALL;
    return call->operation->returns == RETURNS_NOTHING ? 1
           : is_truth                                  ? (int)returned != 0
                                                       : (int64_t)returned;
}

static bool found_nothing(const struct call *call) {
    return answer_of(call) == (call->operation->variant == VARIANT_ANY ? -1 : 0) && !should_have_passed(call);
}

static void leave(struct call *call) {
    unsigned char *before = call->subject;
    int64_t size = count_of(call) * type_of(call)->size;
    call->event.field[FIELD_HANDLE] = answer_of(call);
    /* The words are read before the windows are, so that the window snapshot holds all the data whose
     * arrival the words signal. */
    if (call->failed_poll || !before || !memory_copy(before + size, call_argument(call, ROLE_ADDRESS), size))
        return;
    transfer_keep_value(call->event.seq, SIDE_SEND, before, size, BUDGET_WORDS);
    transfer_keep_value(call->event.seq, SIDE_RECV, before + size, size, BUDGET_WORDS);
}

const struct handler shmem_watch_handler = {
    .describe = describe, .exit = leave, .found_nothing = found_nothing};
