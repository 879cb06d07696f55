/* Records the calls of user-defined reduction operators, so that the checker can verify a reduction
 * without running the program's code:
 * 1. MPI_Op_create is given a trampoline in place of the program's function.
 * 2. The trampoline reads both operands, calls the function and reads the result.
 * 3. Those readings are added to every pending reduction with that function and datatype. The library does
 *    not say which reduction a call is for, and need not: the call is a fact about the function.
 * 4. When a reduction completes, its readings are written to the journal. */
#include "operators.h"

#include <stdlib.h>

#include "../map.h"
#include "../pack.h"
#include "../safe_copy.h"

enum {
    MOST_FUNCTIONS = 256,
    MOST_PENDING = 32,   /* reductions for one function; more are not watched */
    MOST_ROWS = 1 << 18, /* snapshots for one reduction */
    ALWAYS_KEPT = 256,   /* bytes */
};

/* Bindings for C++ and Java pass up to seven words. */
typedef void user_function(word, word, word, word, word, word, word, word);

/* The program's functions, each in the slot of its trampoline. A slot is never given to another function,
 * so `call` can be read without the lock. */
static struct function {
    user_function *_Atomic call;
    bool has_large_count;
    int pending_count;
    struct watch *pending[MOST_PENDING];
} functions[MOST_FUNCTIONS];

/* What is collected for one reduction. */
struct watch {
    struct function *function;
    bool commutes, is_pending;
    bool is_incomplete; /* some calls went unrecorded, so none is written */
    word type_handle;
    struct layout *type; /* the reduction's transfer holds the reference */
    enum side side;      /* a side on which the reduction has a buffer; the rows are filed there */
    struct journal_snapshot *rows;
    size_t row_count, row_capacity;
};

/* `operators` maps an MPI_Op handle to its slot, with the low bit set if the operator commutes. `watches`
 * maps a transfer's id to its watch. */
static struct map operators, watches;

/* A snapshot of one operand or result. If its bytes are not kept, a second row has the digests of its
 * first and last item. */
struct reading {
    int count;
    struct journal_snapshot rows[2];
};

static bool read_buffer(struct reading *reading, const struct segment *buffer, enum operand operand) {
    int64_t size = segment_size(buffer), item = buffer->type->size;
    struct journal_snapshot *whole = &reading->rows[0], *ends = &reading->rows[1];
    *whole = *ends = (struct journal_snapshot){
        .part = PART_OPERATOR_CALL, .offset = operand, .length = size, .data = NO_DATA};
    reading->count = 1;
    if (!pack_digest(buffer, 0, size, 0, TRUST_NONE, &whole->digest))
        return false;
    enum budget_kind budget = size <= ALWAYS_KEPT ? BUDGET_SAMPLES : BUDGET_PAYLOADS;
    if (size <= item || evidence_keep(whole, buffer, 0, TRUST_NONE, budget))
        return true;
    reading->count = 2;
    ends->offset = OPERAND_ENDS;
    return pack_digest(buffer, 0, item, 0, TRUST_NONE, &ends->digest) &&
           pack_digest(buffer, size - item, item, 0, TRUST_NONE, &ends->changed);
}

static void add_rows(struct watch *watch, const struct reading *reading, enum side side) {
    watch->is_incomplete |= watch->row_count > MOST_ROWS;
    if (watch->is_incomplete)
        return;
    if (watch->row_count + 2 > watch->row_capacity)
        watch->rows = recorder_resize(watch->rows, watch->row_capacity = 2 * watch->row_capacity + 16,
                                      sizeof *watch->rows);
    for (int i = 0; i < reading->count; i++) {
        watch->rows[watch->row_count] = reading->rows[i];
        watch->rows[watch->row_count++].side = side;
    }
}

/* One call of a function, by the library. */
struct application {
    struct function *function;
    word left, right, length, type_handle;
    struct segment result; /* its type is NULL if the call is not recorded */
    struct reading readings[OPERAND_RESULT + 1];
};

/* The datatype of a call's operands, or NULL. A Fortran function gets a Fortran handle, which matches no
 * reduction's. The type is then known only if all pending reductions have the same. */
static struct layout *type_of(const struct application *a) {
    const struct function *function = a->function;
    word handle = 0;
    safe_copy(&handle, a->type_handle, abi.handle_size);
    bool all_agree = true;
    for (int i = 0; i < function->pending_count; i++) {
        if (function->pending[i]->type_handle == handle)
            return function->pending[i]->type;
        all_agree &= function->pending[i]->type == function->pending[0]->type;
    }
    return all_agree ? function->pending[0]->type : NULL;
}

static void mark_incomplete(const struct function *function) {
    for (int i = 0; i < function->pending_count; i++)
        function->pending[i]->is_incomplete = true;
}

static void before_call(void *context) {
    struct application *a = context;
    if (a->function->pending_count == 0)
        return;
    int64_t count = a->function->has_large_count ? *(const int64_t *)a->length : *(const int *)a->length;
    if (count <= 0)
        return;
    struct segment left = {a->left, count, type_of(a)}, right = {a->right, count, left.type};
    if (left.type && read_buffer(&a->readings[OPERAND_LEFT], &left, OPERAND_LEFT) &&
        read_buffer(&a->readings[OPERAND_RIGHT], &right, OPERAND_RIGHT))
        layout_hold((a->result = right).type);
    else
        mark_incomplete(a->function);
}

static void after_call(void *context) {
    struct application *a = context;
    /* A function that changes its left operand makes values that no call returned, which the checker could
     * not trace. */
    struct segment left = {a->left, a->result.count, a->result.type};
    uint64_t digest;
    bool is_left_alone = pack_digest(&left, 0, segment_size(&left), 0, TRUST_NONE, &digest) &&
                         digest == a->readings[OPERAND_LEFT].rows[0].digest;
    if (!is_left_alone || !read_buffer(&a->readings[OPERAND_RESULT], &a->result, OPERAND_RESULT))
        mark_incomplete(a->function);
    a->readings[OPERAND_RESULT].rows[0].changed = recorder_clock();
    for (int i = 0; i < a->function->pending_count; i++) {
        struct watch *watch = a->function->pending[i];
        for (int operand = 0; watch->type == a->result.type && operand <= OPERAND_RESULT; operand++)
            add_rows(watch, &a->readings[operand], watch->side);
    }
    layout_release(a->result.type);
}

/* The body of every trampoline. It runs without the lock. */
__attribute__((noinline)) static void apply(int slot, const word *w) {
    struct application a = {
        .function = &functions[slot], .left = w[0], .right = w[1], .length = w[2], .type_handle = w[3]};
    bool is_recorded = recorder_wanted() && recorder_run(before_call, &a) && a.result.type;
    a.function->call(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]);
    if (is_recorded)
        recorder_run(after_call, &a);
}

/* A user function gets no context argument, so each slot needs a trampoline of its own. */
/* clang-format off */
#define SIXTEEN(each, high) each(high##0) each(high##1) each(high##2) each(high##3) each(high##4) each(high##5) \
    each(high##6) each(high##7) each(high##8) each(high##9) each(high##a) each(high##b) each(high##c) \
    each(high##d) each(high##e) each(high##f)
#define EACH_SLOT(each) SIXTEEN(each, 0x0) SIXTEEN(each, 0x1) SIXTEEN(each, 0x2) SIXTEEN(each, 0x3) \
    SIXTEEN(each, 0x4) SIXTEEN(each, 0x5) SIXTEEN(each, 0x6) SIXTEEN(each, 0x7) SIXTEEN(each, 0x8) \
    SIXTEEN(each, 0x9) SIXTEEN(each, 0xa) SIXTEEN(each, 0xb) SIXTEEN(each, 0xc) SIXTEEN(each, 0xd) \
    SIXTEEN(each, 0xe) SIXTEEN(each, 0xf)
#define DEFINE(slot) \
    static void apply_##slot(word a, word b, word c, word d, word e, word f, word g, word h) { \
        apply(slot, (word[]){a, b, c, d, e, f, g, h}); \
    }
#define LIST(slot) apply_##slot,
EACH_SLOT(DEFINE)
static user_function *const trampolines[MOST_FUNCTIONS] = {EACH_SLOT(LIST)};
/* clang-format on */

/* Replaces the function that MPI_Op_create is given with its trampoline. If all slots are taken, the
 * function goes unwatched. */
static void describe(struct call *call) {
    word *argument = &call->arguments[call->operation->position[ROLE_CALLBACK] - 1];
    for (int slot = 0; *argument && recorder.level != LEVEL_NONE && slot < MOST_FUNCTIONS; slot++) {
        struct function *function = &functions[slot];
        if (!function->call) {
            function->has_large_count = call->operation->large_count;
            function->call = (user_function *)*argument;
        }
        if ((word)function->call == *argument && function->has_large_count == call->operation->large_count) {
            *argument = (word)trampolines[slot];
            call->subject = function;
            return;
        }
    }
}

static void leave(struct call *call) {
    if (call->result != 0)
        return;
    word handle = mpi_handle_at(call, ROLE_HANDLE);
    if (call->subject)
        map_put(&operators, handle, (char *)call->subject + (mpi_scalar(call, ROLE_OPTIONS) != 0));
    else
        map_remove(&operators, handle);
}

const struct handler mpi_operator_handler = {.describe = describe, .exit = leave};

NOINLINE void operator_watch_create(const struct call *call) {
    word slot = (word)map_get(&operators, abi_handle(call_argument(call, ROLE_OP)));
    const struct buffer *buffers = call->transfer->buffers;
    enum side side = buffer_exists(&buffers[SIDE_SEND]) ? SIDE_SEND : SIDE_RECV;
    if (!slot || buffers[side].size == 0 || !recorder_wants_size(buffers[side].size))
        return;
    struct watch *watch = recorder_allocate(1, sizeof *watch);
    *watch = (struct watch){.function = (struct function *)(slot & -2),
                            .commutes = slot & 1,
                            .type_handle = abi_handle(call_argument(call, ROLE_RECV_TYPE)),
                            .type = buffers[side].first.type,
                            .side = side};
    map_put(&watches, call->transfer->id, watch);
}

static struct watch *watch_of(const struct transfer *transfer) {
    return watches.count > 0 ? map_get(&watches, transfer->id) : NULL;
}

/* Adds a reading of one of the reduction's own buffers: this rank's operand, or its result. */
NOINLINE static void add_own_buffer(struct watch *watch, const struct buffer *buffer) {
    struct reading own;
    if (buffer->size == 0)
        return;
    watch->is_incomplete |= !read_buffer(&own, &buffer->first, OPERAND_OWN);
    own.rows[0].changed = watch->commutes;
    add_rows(watch, &own, buffer->side);
}

void operator_watch_start(const struct transfer *transfer) {
    struct watch *watch = watch_of(transfer);
    if (!watch)
        return;
    struct function *function = watch->function;
    watch->row_count = 0;
    watch->is_incomplete = function->pending_count == MOST_PENDING;
    /* There is no room to watch this reduction. Its calls could not be told from those of the others, and
     * might have another datatype, so none of them can be checked. */
    if (watch->is_incomplete)
        return mark_incomplete(function);
    function->pending[function->pending_count++] = watch;
    watch->is_pending = true;
    add_own_buffer(watch, &transfer->buffers[SIDE_SEND]);
    add_own_buffer(watch, &transfer->buffers[SIDE_COMPARE]);
}

void operator_watch_end(const struct transfer *transfer, bool succeeded) {
    struct watch *watch = watch_of(transfer);
    if (!watch || !watch->is_pending)
        return;
    struct function *function = watch->function;
    for (int i = 0; i < function->pending_count; i++)
        if (function->pending[i] == watch)
            function->pending[i] = function->pending[--function->pending_count];
    watch->is_pending = false;
    if (succeeded)
        add_own_buffer(watch, &transfer->buffers[SIDE_RECV]);
    for (size_t i = 0; succeeded && !watch->is_incomplete && i < watch->row_count; i++) {
        watch->rows[i].owner = transfer->id;
        evidence_write(&watch->rows[i]);
    }
}

void operator_watch_forget(const struct transfer *transfer) {
    struct watch *watch = watch_of(transfer);
    if (!watch)
        return;
    operator_watch_end(transfer, false);
    map_remove(&watches, transfer->id);
    free(watch->rows);
    free(watch);
}
