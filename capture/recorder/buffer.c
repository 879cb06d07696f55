#include "buffer.h"

#include "cached_malloc.h"
#include "call.h"
#include "observe.h"
#include "read_ahead.h"
#include "threads.h"
#include "word_sums.h"

enum {
    TINY = 256,       /* so many bytes cost about as much to read as to decide not to */
    MAX_VERSIONS = 8, /* after so many changes, only urgent readings are made */
};

NOINLINE static void measure_segments(struct buffer *buffer) {
    int64_t distinct = buffer->listed ? buffer->segment_count : MIN(buffer->segment_count, 1);
    __int128 size = 0;
    for (int64_t i = 0; i < distinct; i++) {
        struct segment *segment = buffer->listed ? &buffer->listed[i] : &buffer->first;
        layout_hold(segment->type);
        buffer->unknown |= segment->count < 0 || (!segment->type && (segment->count > 0 || !buffer->listed));
        if (!buffer->unknown && segment->type)
            size += (__int128)segment->count * segment->type->size;
        buffer->unknown |= size >> 56 != 0;
    }
    size *= buffer->listed ? 1 : buffer->segment_count;
    buffer->unknown |= size >> 56 != 0;
    buffer->size = buffer->unknown ? 0 : size;
}

void buffer_measure(struct buffer *buffer) {
    const struct segment *first = &buffer->first;
    bool is_one_small_segment = buffer->segment_count == 1 && !buffer->listed && !buffer->unknown &&
                                first->type && (uint64_t)(first->count | first->type->size) >> 28 == 0;
    if (!is_one_small_segment)
        return measure_segments(buffer);
    buffer->size = first->count * layout_hold(first->type)->size;
}

void buffer_release(struct buffer *buffer) {
    if (buffer->listed) {
        for (int64_t i = 0; i < buffer->segment_count; i++)
            layout_release(buffer->listed[i].type);
        cached_free_block(buffer->listed);
    } else {
        layout_release(buffer->first.type);
    }
    cached_free(buffer->sampling.share_starts);
    cached_free(buffer->sampling.operand);
    cached_free(buffer->initial);
    guard_bytes_release(&buffer->guards);
}

static bool wants_bytes(const struct buffer *buffer, int64_t length) {
    return buffer->size > 0 && recorder.level != LEVEL_NONE &&
           (recorder_wants_size(length) || buffer->budget == BUDGET_WORDS);
}

static bool is_observable(const struct buffer *buffer) {
    return buffer->is_known_on_host || wants_bytes(buffer, buffer->size);
}

static bool afford(const struct buffer *buffer, enum urgency urgency) {
    if (urgency == WATCH_ALWAYS || (urgency == WATCH_URGENTLY && buffer->size <= TINY))
        return true;
    bool is_on_gpu = buffer->memory >= MEMORY_MANAGED;
    /* A source in host memory may not use the reserve, which is refilled for the sake of destinations. */
    bool may_use_reserve =
        urgency == WATCH_URGENTLY && (buffer->side == SIDE_RECV || buffer->memory != MEMORY_HOST);
    return evidence_afford_read(is_on_gpu ? device_read_cost(buffer->size, buffer->memory) : buffer->size,
                                may_use_reserve);
}

/* One probe serves all of a step's reads of a contiguous buffer and its guard bytes, if they share a page. */
static enum trust check_once(const struct buffer *buffer, enum trust trust) {
    bool one_probe_serves = buffer->run && buffer->lies_in_a_page && trust != TRUST_NONE;
    return one_probe_serves && memory_readable(buffer->run, 1, trust) ? TRUST_CHECKED : trust;
}

/* A message may fill only the start of a receive buffer, so the buffer's later pages need not exist. */
static enum trust trust_in_destination(const struct buffer *buffer, enum trust otherwise) {
    if (!buffer->may_be_short)
        return otherwise;
    return buffer->lies_in_a_page ? TRUST_PENDING : TRUST_NONE;
}

/* A nonblocking source gets no trust, because programs do free one that they know to have been sent before
 * they complete its request. */
static enum trust trust_after_post(const struct buffer *buffer) {
    if (buffer->side == SIDE_RECV)
        return check_once(buffer, trust_in_destination(buffer, TRUST_PENDING));
    return buffer->blocking ? TRUST_IN_USE : TRUST_NONE;
}

static enum budget_kind history_budget(const struct buffer *buffer) {
    return buffer->size <= BUFFER_MAX_HISTORY ? BUDGET_CONTEXT : BUDGET_NONE;
}

static void remember(struct buffer *buffer, uint64_t digest) {
    buffer->seen.known = true;
    buffer->seen.digest = digest;
    buffer->seen.logical_time = recorder.logical_time;
    if (buffer->memory >= MEMORY_MANAGED)
        buffer->seen.read_at = recorder_clock();
}

NOINLINE FLATTEN static void begin_source(struct buffer *buffer, bool new_site) {
    uint64_t digest;
    if (observe_payload(buffer, buffer->size, MARK_INITIAL, buffer->budget, TRUST_IN_USE, &digest)) {
        remember(buffer, digest);
        observe_source_context(buffer, new_site);
        if (buffer->is_guarded)
            guard_bytes_begin(buffer, check_once(buffer, TRUST_IN_USE));
    }
}

NOINLINE FLATTEN static void begin_destination(struct buffer *buffer, bool blocking) {
    enum trust trust = check_once(buffer, trust_in_destination(buffer, TRUST_IN_USE));
    guard_bytes_begin(buffer, trust);
    if (!afford(buffer, blocking && buffer->size > TINY ? WATCH_IF_CHEAP : WATCH_URGENTLY))
        return;
    if (!buffer->initial && word_sums_wanted(buffer, buffer->size))
        buffer->initial = cached_malloc(sizeof *buffer->initial);
    struct observation passing, *initial = buffer->initial ?: &passing;
    if (!observe_take(buffer, buffer->size, MARK_INITIAL, trust, initial))
        return;
    if (evidence_keeps_bytes(BUDGET_CONTEXT) || buffer->size > OBSERVE_BLOCK)
        observe_write(buffer, initial, MARK_INITIAL,
                      blocking && buffer->size > MEMORY_PAGE ? BUDGET_NONE : history_budget(buffer));
    remember(buffer, initial->digest);
    buffer->seen.known_from_start = true;
}

NOINLINE static uintptr_t first_byte(const struct buffer *buffer) {
    struct segment segment = buffer->first;
    for (int64_t i = 0; buffer->listed && (i == 0 || segment_size(&segment) == 0); i++)
        segment = buffer->listed[i];
    return segment_low(&segment);
}

/* Finds out what kind of memory the buffer is in, and whether it is contiguous. For host memory, the
 * result holds for every operation that reuses this buffer. */
NOINLINE static void classify_memory(struct buffer *buffer) {
    bool is_one_run = buffer->segment_count == 1 && !buffer->listed && segment_is_dense(&buffer->first);
    uintptr_t start = is_one_run ? buffer->first.address + buffer->first.type->low : first_byte(buffer);
    device_await_null_stream(start);
    buffer->memory = device_memory_at(start);
    buffer->run = is_one_run && buffer->memory < MEMORY_MANAGED ? start : 0;
    buffer->seen.unsettled = device_work_may_write(buffer->memory);
    buffer->lies_in_a_page = buffer_span(buffer) <= MEMORY_PAGE - start % MEMORY_PAGE;
    buffer->has_offset = observe_has_offset(buffer);
    buffer->is_known_on_host = buffer->memory == MEMORY_HOST;
    buffer->is_guarded = buffer->side == SIDE_RECV || (buffer->is_in_out && buffer->is_known_on_host);
    guard_bytes_release(&buffer->guards);
    if (buffer->memory == MEMORY_DEVICE)
        read_ahead_buffer(buffer, MOMENT_POST);
}

void buffer_begin(struct buffer *buffer, bool blocking, bool new_site) {
    bool is_known_on_host = buffer->is_known_on_host && !device_may_exist();
    if (!is_known_on_host && !is_observable(buffer))
        return;
    buffer->seen = (__typeof__(buffer->seen)){0};
    buffer->blocking = blocking;
    buffer->began_at = recorder.logical_time;
    if (!is_known_on_host)
        classify_memory(buffer);
    if (buffer->side == SIDE_RECV)
        begin_destination(buffer, blocking);
    else
        begin_source(buffer, new_site);
}

/* Returns MARK_WATCHED if a change must have happened since the previous logical time. */
static unsigned watched_mark(const struct buffer *buffer) {
    return buffer_was_just_read(buffer) ? MARK_WATCHED : 0;
}

static void note_change(struct buffer *buffer) {
    buffer->seen.changed = true;
    buffer->seen.changed_outside_library |= !watched_mark(buffer) || !recorder.at_exit;
}

/* Whether to reread a source that a GPU can write. A kernel may do so at any time, so the first reading
 * counts only if a second one at completion agrees; for a blocking call, this raises the urgency to get
 * that one. Readings in between would delay the calls that follow a transfer, and so hide a transfer that
 * is late. */
static bool should_reread_source(const struct buffer *source, enum urgency *urgency) {
    if (source->blocking && recorder.at_exit)
        *urgency = WATCH_ALWAYS;
    return source->memory == MEMORY_PINNED || *urgency == WATCH_ALWAYS ||
           (*urgency == WATCH_URGENTLY && source->size <= BUFFER_MAX_HISTORY && source->budget != BUDGET_RMA);
}

NOINLINE FLATTEN static void write_change(struct buffer *buffer, struct observation *now, enum trust trust) {
    bool is_source = buffer->side != SIDE_RECV;
    /* Only for a source is it worth the system calls to ask whether other threads ran. A destination is
     * meant to change. */
    bool kernel_may_have_written = buffer->memory != MEMORY_HOST || buffer->seen.unsettled;
    bool has_unseen_writers =
        is_source && (kernel_may_have_written || threads_may_have_run(buffer->seen.logical_time));
    unsigned marks = watched_mark(buffer) | (has_unseen_writers ? MARK_CONTESTED : 0);
    if (is_source && memory_is_below_frame(buffer->first.address, recorder_outer_call->frame))
        marks = 0; /* the function that owned this stack buffer has returned */
    note_change(buffer);
    buffer->seen.versions++;
    /* The buffer may still be filling, and kept bytes are useful only if they match their digest. So if
     * they can be kept, take the digest again just before copying them. */
    enum budget_kind budget = history_budget(buffer);
    if (evidence_can_keep(budget, buffer->size))
        observe_again(buffer, marks, budget, trust, &now->digest);
    else
        observe_write(buffer, now, marks, budget);
}

NOINLINE FLATTEN void buffer_watch(struct buffer *buffer, enum urgency urgency) {
    bool is_source = buffer->side != SIDE_RECV;
    if (buffer->read_once && buffer->is_guarded)
        buffer_watch_guard_bytes(buffer);
    if (buffer->read_once || !is_observable(buffer) || buffer->seen.unreadable ||
        buffer->seen.logical_time == recorder.logical_time ||
        (is_source && (!buffer->seen.known || buffer->seen.changed)))
        return;
    if (is_source && buffer->memory != MEMORY_HOST && !should_reread_source(buffer, &urgency))
        return;
    if (urgency == WATCH_IF_CHEAP && buffer->seen.versions >= MAX_VERSIONS)
        return;
    bool affordable = afford(buffer, urgency);
    if (!affordable && urgency == WATCH_IF_CHEAP)
        return;
    enum trust trust = trust_after_post(buffer);
    if (buffer->is_guarded)
        guard_bytes_watch(buffer, trust);
    if (!affordable)
        return;
    struct observation now;
    if (!observe_take(buffer, buffer->size, 0, trust, &now)) {
        buffer->seen.unreadable = true;
        /* A failed read of GPU memory shows that the source was freed only if the address is no longer the
         * GPU's. */
        if (is_source &&
            (buffer->memory < MEMORY_MANAGED || device_memory_at(first_byte(buffer)) == MEMORY_HOST))
            observe_unreadable(buffer, 0);
        return;
    }
    if (!buffer->seen.known || now.digest != buffer->seen.digest)
        write_change(buffer, &now, trust);
    remember(buffer, now.digest);
}

void buffer_watch_guard_bytes(struct buffer *buffer) {
    if (buffer->is_known_on_host && !buffer->seen.unreadable)
        guard_bytes_watch(buffer, trust_after_post(buffer));
}

/* Returns the marks that relate a destination's final state to its earlier readings. `digest` is of the
 * whole buffer. */
static unsigned final_marks(const struct buffer *buffer, uint64_t digest) {
    if (!buffer->seen.known)
        return 0;
    bool unchanged = digest == buffer->seen.digest;
    return watched_mark(buffer) | (unchanged ? MARK_UNCHANGED : 0) |
           (unchanged && buffer->seen.known_from_start && !buffer->seen.changed ? MARK_UNTOUCHED : 0);
}

/* For a message whose length is within VERBATIM_SIZES while that of its receive buffer is not, so that
 * buffer_begin skipped the buffer. */
COLD static void locate_unobserved(struct buffer *buffer) {
    buffer->memory = device_memory_at(first_byte(buffer));
    buffer->has_offset = observe_has_offset(buffer);
}

NOINLINE FLATTEN void buffer_end(struct buffer *buffer, int64_t received) {
    received = MIN(received, buffer->size);
    if (!wants_bytes(buffer, buffer->may_be_short ? received : buffer->size))
        return;
    if (!is_observable(buffer))
        locate_unobserved(buffer);
    evidence_refill_reads(received);
    enum trust trust = trust_after_post(buffer);
    guard_bytes_watch(buffer, trust);
    struct observation final;
    uint64_t whole;
    bool readable =
        observe_take(buffer, received, MARK_FINAL, trust == TRUST_NONE ? TRUST_PENDING : trust, &final);
    unsigned marks = 0;
    if (received == buffer->size && readable)
        marks = final_marks(buffer, final.digest);
    else if (buffer->seen.known && afford(buffer, WATCH_URGENTLY) && observe_digest(buffer, trust, &whole))
        marks = final_marks(buffer, whole);
    if (!readable) {
        observe_unreadable(buffer, MARK_FINAL);
        buffer->seen.known = false;
        return;
    }
    observe_write(buffer, &final, marks | MARK_FINAL, buffer->budget);
    if (!(marks & MARK_UNCHANGED))
        note_change(buffer);
    observe_destination_context(buffer, received);
    guard_bytes_end(buffer, received, trust);
    remember(buffer, final.digest);
    buffer->seen.known = received == buffer->size;
}

NOINLINE bool buffer_watch_late(struct buffer *buffer) {
    uint64_t digest;
    /* The function that owned this stack buffer has returned, so the recorder or the library now uses that
     * memory. */
    if (buffer->seen.known && recorder_outer_call &&
        memory_is_below_frame(buffer->first.address, recorder_outer_call->frame))
        return false;
    /* The program may free the buffer at any time now, which must not happen while one of our kernels
     * reads it. */
    if (buffer->memory >= MEMORY_MANAGED && buffer->size > BUFFER_MAX_HISTORY)
        return false;
    if (buffer->memory >= MEMORY_MANAGED && buffer->side == SIDE_SEND &&
        device_just_read(buffer->seen.read_at))
        return buffer->seen.known;
    if (!is_observable(buffer) || !buffer->seen.known || !afford(buffer, WATCH_IF_CHEAP) ||
        !observe_digest(buffer, TRUST_NONE, &digest))
        return false;
    if (digest == buffer->seen.digest)
        return true;
    observe_again(buffer, MARK_LATE, buffer->size <= MEMORY_PAGE ? BUDGET_CONTEXT : BUDGET_NONE, TRUST_NONE,
                  &digest);
    buffer->seen.known = false;
    return false;
}
