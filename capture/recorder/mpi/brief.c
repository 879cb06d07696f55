#include "brief.h"

#include <string.h>

#include "../../digest.h"
#include "../allocation.h"
#include "../device/device.h"
#include "../job.h"
#include "../site.h"
#include "mpi.h"

enum {
    LONGEST = HEAD_SIZE, /* a longer payload has heads to record */
    SITE_USES = 64,      /* a site's first calls record their guard bytes */
    LATE_READS = 8,
    LONGEST_GAP = 1 << (64 - BRIEF_TIME_SHIFT),
};

enum argument { BUFFER, COUNT, TYPE, PEER, TAG, COMM, STATUS };

/* What the calls from one place had in common lately. */
static struct cached_form {
    const struct call_stack *stack;
    word arguments[STATUS];
    uint64_t changes; /* of events.changes, when its handles were looked up */
    struct journal_form written;
    struct site *site;
    struct layout *type;
    bool observed, was_untouched;
    word status[ABI_MAX_STATUS / sizeof(word)]; /* the last, and what it meant */
    struct journal_completion completion;
} forms[JOURNAL_FORMS];

static int64_t last_time;
static uint64_t last_boundary;
static int late_reads_left;
static uint64_t alone_at; /* events.changes, when no other thread could have had a reason to record */

struct brief {
    struct call call; /* only what others read of an outer call is set, until the general path needs it */
    struct cached_form *form;
    bool receives;
    int64_t seq;
    uintptr_t low, high; /* the payload, and a destination's guard bytes */
    unsigned char before[LONGEST + 2 * HEAD_SIZE];
};

/* An atomic exchange waits for the library's last stores to reach the peer, which takes about as long as
 * the message did. A thread that has the recorder to itself needs none. */
static inline bool lock(void) {
    if (atomic_load_explicit(&recorder.program_has_threads, memory_order_relaxed) || recorder_lock_is_mine ||
        !alone_at || alone_at != events.changes)
        return recorder_lock();
    atomic_store_explicit(&recorder.locked, true, memory_order_relaxed);
    recorder_lock_is_mine = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

/* MPI_THREAD_MULTIPLE is above 2 in every binary interface. */
static bool may_be_called_by_threads(void) {
    static int level = -1;
    if (level < 0 && ABI_CALL(Query_thread, (word)&level) != 0)
        return true;
    return level > 2;
}

typedef word loose_word __attribute__((aligned(1)));
typedef word loose_pair __attribute__((vector_size(2 * sizeof(word)), aligned(1)));

/* A call to memcpy or memcmp would take longer than these few words do. */
static inline void copy(void *to, const void *from, size_t length) {
    if (length == sizeof(word))
        memcpy(to, from, sizeof(word));
    else
        memcpy(to, from, length);
}

static inline bool equal(const void *a, const void *b, size_t length) {
    if (length == sizeof(word))
        return *(const loose_word *)a == *(const loose_word *)b;
    if (length != HEAD_SIZE)
        return memcmp(a, b, length) == 0;
    const loose_pair *x = a, *y = b;
    _Static_assert(HEAD_SIZE == 4 * sizeof *x, "the guard bytes of one side are four pairs");
    loose_pair difference = (x[0] ^ y[0]) | (x[1] ^ y[1]) | (x[2] ^ y[2]) | (x[3] ^ y[3]);
    return (difference[0] | difference[1]) == 0;
}

/* The library has just stored it an int at a time, and a wider load would wait for all of those. */
static inline bool same_status(const void *a, const void *b) {
    int difference = 0;
    for (size_t i = 0; i < abi.status_size / sizeof(int); i++)
        difference |= ((const int *)a)[i] ^ ((const volatile int *)b)[i];
    return difference == 0;
}

/* A record that is being built. */
struct record {
    uint64_t *words, first;
    size_t count;
};

static inline void add_word(struct record *record, enum journal_brief_flag flag, uint64_t value) {
    record->first |= (uint64_t)flag << BRIEF_FLAGS_SHIFT;
    record->words[record->count++] = value;
}

static inline struct record begin_record(enum journal_record type) {
    struct record record = {journal_next_record(), type, 1};
    uint64_t gap = recorder_clock() - last_time;
    last_time = recorder.now;
    if (gap < LONGEST_GAP)
        record.first |= gap << BRIEF_TIME_SHIFT;
    else
        add_word(&record, BRIEF_TIME, last_time);
    return record;
}

static inline bool add_bytes(struct record *record, const void *bytes, int64_t length,
                             enum budget_kind budget) {
    if (length == 0 || !evidence_keep_inline(length, budget))
        return false;
    size_t words = (length + 7) / 8;
    record->words[record->count + words - 1] = 0;
    copy(record->words + record->count, bytes, length);
    record->count += words;
    record->first |= (uint64_t)BRIEF_BYTES << BRIEF_FLAGS_SHIFT;
    return true;
}

static inline void add_payload(struct record *record, const void *bytes, int64_t length) {
    if (!add_bytes(record, bytes, length, BUDGET_PAYLOADS))
        add_word(record, BRIEF_DIGEST,
                 length == sizeof(word) ? digest_word(*(const loose_word *)bytes)
                                        : digest_bytes(bytes, length, 0));
}

static inline void commit(const struct record *record) {
    journal_commit_brief(record->first | (record->count - 1) << BRIEF_WORDS_SHIFT, record->count);
}

static inline unsigned char *earlier(struct brief *brief, uintptr_t address) {
    return brief->before + (address - brief->low);
}

static inline void remember_memory(struct brief *brief, uintptr_t address, int64_t size, bool receives) {
    brief->low = address;
    brief->high = address + size;
    if (receives) {
        /* Below the caller's frame are ours and the library's. */
        uintptr_t frame = (uintptr_t)brief->call.frame + 3 * sizeof(word);
        brief->low -= MIN(MIN(address % MEMORY_PAGE, HEAD_SIZE), address - frame);
        brief->high += MIN(-brief->high % MEMORY_PAGE, HEAD_SIZE);
    }
    copy(brief->before, (const void *)brief->low, brief->high - brief->low);
}

static inline void enter(struct brief *brief, bool receives) {
    struct cached_form *form = brief->form;
    uintptr_t address = brief->call.arguments[BUFFER];
    int64_t size = form->written.size;
    brief->call.entered_at = ++recorder.boundary;
    recorder.at_exit = false;
    brief->seq = ++events.last_seq;
    struct record record = begin_record(RECORD_BRIEF_ENTRY);
    record.first |= (uint64_t)form->written.number << BRIEF_FORM_SHIFT;
    if (address != form->arguments[BUFFER])
        add_word(&record, BRIEF_ADDRESS, form->written.address = form->arguments[BUFFER] = address);
    if (form->observed) {
        remember_memory(brief, address, size, receives);
        if (receives)
            add_bytes(&record, earlier(brief, address), size, BUDGET_CONTEXT);
        else
            add_payload(&record, brief->before, size);
    }
    commit(&record);
}

static inline bool nothing_else_to_watch(void) {
    bool has_gpu = vendor_any_loaded || !device_is_unused();
    bool has_other_memory = transfers_active.count > 0 || allocations_rma.count > 0;
    return recorder.state == STATE_RECORDING && !has_other_memory && !has_gpu;
}

static inline struct cached_form *form_at(uintptr_t place) {
    return &forms[(place * 0x9e3779b97f4a7c15u >> 32) % JOURNAL_FORMS];
}

static inline bool within_page(uintptr_t address, int64_t size, uintptr_t other) {
    return (address ^ other) < MEMORY_PAGE && ((address + size - 1) ^ other) < MEMORY_PAGE;
}

static inline bool fits(const struct cached_form *form, const struct call *call) {
    const word *now = call->arguments, *then = form->arguments;
    return form->stack && call_stack_is_current(form->stack, call->return_address, call->frame) &&
           form->changes == events.changes && form->written.operation == call->operation - operations &&
           event_thread_from_one == 1 && now[COUNT] == then[COUNT] && now[TYPE] == then[TYPE] &&
           now[PEER] == then[PEER] && now[TAG] == then[TAG] && now[COMM] == then[COMM] &&
           within_page(now[BUFFER], form->written.size, then[BUFFER]);
}

/* Returns the call's form, or NULL if it is not one for this path. */
static struct cached_form *learn(const struct call *call, bool receives) {
    if (!abi.name || events.threads != 1 || event_thread_from_one != 1 || !nothing_else_to_watch() ||
        recorder_layer_was_named(LAYER_UCP) || recorder_layer_was_named(LAYER_OFI))
        return NULL;
    const word *arguments = call->arguments;
    const struct call_stack *stack = call_stack_find(call->return_address, call->frame);
    struct site *site = stack->site;
    const struct comm *comm = mpi_comm(abi_handle(arguments[COMM]));
    if (site->uses < SITE_USES || !comm || comm->allows_overtaking)
        return NULL;
    struct layout *type = mpi_type(abi_handle(arguments[TYPE]));
    struct segment segment = {arguments[BUFFER], (int)arguments[COUNT], type};
    int64_t peer = mpi_scalar(call, receives ? ROLE_SOURCE : ROLE_PEER), size = segment_size(&segment);
    if (!type || type->size > LONGEST || size <= 0 || size > LONGEST || !segment_is_dense(&segment) ||
        type->low != 0 || type->padded || peer == NO_PEER ||
        !within_page(segment.address, size, segment.address))
        return NULL;
    bool observed = recorder.level != LEVEL_NONE && size >= recorder.sizes.least;
    if (allocation_find(segment.address) || vendor_any_loaded ||
        !memory_readable(segment.address, size, TRUST_IN_USE) ||
        (observed && (recorder.sizes.least > 1 || size > recorder.sizes.most)))
        return NULL;

    struct cached_form *form = form_at(site->address);
    struct journal_form written = {.number = form - forms,
                                   .operation = call->operation - operations,
                                   .site = site->id,
                                   .object = comm->id,
                                   .peer = peer,
                                   .tag = mpi_scalar(call, receives ? ROLE_SOURCE_TAG : ROLE_TAG),
                                   .address = segment.address,
                                   .count = segment.count,
                                   .type = type->id,
                                   .size = size};
    if (memcmp(&written, &form->written, sizeof written) != 0) {
        journal_write(RECORD_FORM, &written, sizeof written);
        *form = (struct cached_form){.written = written, .site = site, .type = type, .observed = observed};
        form->completion.outcome = OUTCOME_FAILED; /* no status is known yet */
    }
    form->stack = stack;
    form->changes = events.changes;
    if (!may_be_called_by_threads() && !job_runs(LAYER_UCP) && !job_runs(LAYER_OFI) && !job_runs(LAYER_SHMEM))
        alone_at = events.changes;
    memcpy(form->arguments, arguments, sizeof form->arguments);
    return form;
}

static void enter_slowly(void *context) {
    struct brief *brief = context;
    if (!(brief->form = learn(&brief->call, brief->receives)))
        return;
    journal_commit();
    if (!journal_has_brief_room() || (brief->receives && journal_flush_is_timely()))
        journal_flush();
    /* What the general path completed may get its data late. */
    late_reads_left = recorder.boundary == last_boundary ? MAX(late_reads_left - 1, 0) : LATE_READS;
    enter(brief, brief->receives);
    transfers_watch_late();
}

static struct journal_completion read_status(const struct brief *brief) {
    const struct journal_form *form = &brief->form->written;
    static struct transfer asked;
    asked.has_status = brief->receives;
    asked.source = brief->receives ? form->peer : 0;
    asked.source_tag = brief->receives ? form->tag : 0;
    return mpi_read_status(&asked, brief->receives ? brief->call.arguments[STATUS] : 0, brief->call.result);
}

/* Gives a buffer what the general path would have learned of it at the entry. */
static void recall(struct buffer *buffer, struct brief *brief) {
    const unsigned char *payload = earlier(brief, buffer->first.address);
    buffer->memory = MEMORY_HOST;
    buffer->seen = (__typeof__(buffer->seen)){.known = true,
                                              .known_from_start = brief->receives,
                                              .digest = digest_bytes(payload, buffer->size, 0),
                                              .boundary = brief->call.entered_at};
    if (!brief->receives)
        return;
    struct guard_bytes *guards = &buffer->guards;
    guard_bytes_begin(buffer, TRUST_PENDING);
    guards->boundary = brief->call.entered_at;
    guards->room = memcpy(spare_take(buffer->size), payload, buffer->size);
    for (struct guard_range *range = guards->ranges; range < guards->ranges + guards->count; range++)
        for (uintptr_t at = range->start; at < range->start + range->length; at++)
            range->bytes[at - range->start] = at >= brief->low && at < brief->high ? *earlier(brief, at) : 0;
}

static void leave_generally(void *context) {
    struct brief *brief = context;
    const struct cached_form *form = brief->form;
    struct call *call = &brief->call;
    recorder.boundary++;
    recorder.at_exit = true;
    event_returned();
    call->output_count = 0;
    if (brief->receives)
        call_add_output(call, call->arguments[STATUS], abi.status_size);
    struct event event = {.seq = brief->seq, .site = form->site};
    struct transfer *transfer = transfer_create();
    struct buffer *buffer = &transfer->buffers[brief->receives ? SIDE_RECV : SIDE_SEND];
    buffer->segment_count = 1;
    buffer->first = (struct segment){form->written.address, form->written.count, form->type};
    /* Another thread may have freed the type meanwhile. */
    if (form->changes != events.changes)
        buffer->first = (struct segment){form->written.address, form->written.size, mpi_type_byte()};
    buffer->may_be_short = brief->receives;
    buffer_measure(buffer);
    transfer->blocking = transfer->arrived = true;
    transfer_name(transfer, &event);
    transfer_start(transfer, &event);
    if (form->observed)
        recall(buffer, brief);
    transfer_complete(transfer, read_status(brief));
    transfer_release(transfer);
    transfers_retire();
    event_exit(&event, call->result, 0);
}

/* A status seldom differs from the last, and asking the library what it means takes a while. */
static inline const struct journal_completion *status_of(struct brief *brief) {
    struct cached_form *form = brief->form;
    const void *status = (const void *)brief->call.arguments[STATUS];
    if (form->completion.outcome != OUTCOME_DONE || !same_status(form->status, status)) {
        form->completion = read_status(brief);
        memcpy(form->status, status, abi.status_size);
    }
    return &form->completion;
}

/* Whether the library wrote nothing near a destination but the message and its status. */
static inline bool guard_bytes_are_intact(struct brief *brief, uintptr_t address, int64_t received) {
    uintptr_t status = brief->call.arguments[STATUS], end = address + received;
    uintptr_t from = MAX(status, brief->low), to = MIN(status + abi.status_size, brief->high);
    if (from < to)
        memcpy(earlier(brief, from), (const void *)from, to - from);
    return equal(brief->before, (const void *)brief->low, address - brief->low) &&
           equal(earlier(brief, end), (const void *)end, brief->high - end);
}

static inline bool leave_receive(struct brief *brief) {
    struct cached_form *form = brief->form;
    const struct journal_completion *done = status_of(brief);
    uintptr_t address = form->written.address;
    if (done->outcome != OUTCOME_DONE || done->bytes < 0 || done->bytes > form->written.size)
        return false;
    bool untouched = false;
    if (form->observed) {
        untouched = equal(earlier(brief, address), (const void *)address, done->bytes);
        /* Data that is missing may still come. Data that is missing every time is the same data. */
        bool newly_untouched = untouched && !form->was_untouched;
        form->was_untouched = untouched;
        if (newly_untouched || !guard_bytes_are_intact(brief, address, done->bytes))
            return false;
    }
    struct record record = begin_record(RECORD_BRIEF_EXIT);
    record.first |= (uint64_t)(untouched ? BRIEF_UNTOUCHED : 0) << BRIEF_FLAGS_SHIFT;
    if (done->source != form->written.peer || done->tag != form->written.tag ||
        done->bytes != form->written.size) {
        add_word(&record, BRIEF_STATUS, (uint32_t)done->source | (uint64_t)done->tag << 32);
        add_word(&record, BRIEF_STATUS, done->bytes);
    }
    if (form->observed)
        add_payload(&record, (const void *)address, done->bytes);
    commit(&record);
    return true;
}

static inline bool leave_send(struct brief *brief) {
    if (brief->form->observed && !equal(brief->before, (const void *)brief->low, brief->high - brief->low))
        return false;
    struct record record = begin_record(RECORD_BRIEF_EXIT);
    commit(&record);
    return true;
}

static inline void leave(struct brief *brief, bool receives) {
    if (!lock())
        return;
    bool left = recorder.state == STATE_RECORDING && brief->call.result == 0 &&
                recorder.boundary == brief->call.entered_at &&
                journal.used + JOURNAL_BRIEF_ROOM / 2 <= journal.room &&
                (receives ? leave_receive(brief) : leave_send(brief));
    if (left) {
        last_boundary = ++recorder.boundary;
        recorder.at_exit = true;
    }
    recorder_unlock();
    if (!left)
        recorder_run(leave_generally, brief);
}

static inline bool make_call(bool receives, abi_function next, word *arguments, void *return_address,
                             void *frame, int *result) {
    struct brief brief;
    struct call *call = &brief.call;
    call->operation = &operations[receives ? OPERATION_MPI_Recv : OPERATION_MPI_Send];
    call->arguments = arguments;
    call->return_address = (uintptr_t)return_address;
    call->frame = frame;
    call->outer = call->parent = NULL;
    call->recording = call->nested = false;
    brief.receives = receives;
    brief.form = form_at(call->return_address);

    recorder_outer_call = call;
    bool entered = false;
    if (lock()) {
        entered = nothing_else_to_watch() && fits(brief.form, call) && recorder.boundary == last_boundary &&
                  late_reads_left == 0 && journal_has_brief_room() &&
                  !(receives && journal_flush_is_timely());
        if (entered)
            enter(&brief, receives);
        recorder_unlock();
    }
    if (entered || (recorder_run(enter_slowly, &brief) && brief.form)) {
        if (receives && arguments[STATUS] == abi.status_ignore)
            arguments[STATUS] = (word)memset(call->status_room, 0, sizeof call->status_room);
        *result = call->result = call_forward(next, arguments);
        recorder_outer_call = call;
        leave(&brief, receives);
        entered = true;
    }
    recorder_outer_call = NULL;
    return entered;
}

/* Each of the two calls gets straight code of its own. */
__attribute__((flatten)) bool mpi_brief_call(enum operation_id operation, abi_function next, word *arguments,
                                             void *return_address, void *frame, int *result) {
    if ((unsigned)arguments[COUNT] > LONGEST)
        return false;
    return operation == OPERATION_MPI_Recv ? make_call(true, next, arguments, return_address, frame, result)
                                           : make_call(false, next, arguments, return_address, frame, result);
}
