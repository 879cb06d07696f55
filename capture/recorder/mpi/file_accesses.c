/* Reads and writes of files: blocking, nonblocking and split collective. Each is a transfer with one
 * buffer. Its bytes are also summed by their offsets in the file, so that the checker can compare reads
 * and writes that cut the file up differently. */
#include <stdlib.h>

#include "../file_sums.h"
#include "../map.h"
#include "files.h"
#include "requests.h"

struct access {
    struct file *file;
    struct file_view view; /* a copy, since the file's view may change before a request completes */
    int64_t start;         /* in bytes of the view, or UNKNOWN_OFFSET */
    bool uses_own_pointer, uses_shared_pointer;
    bool may_meet_end; /* it is a read that may pass the end of the file */
    struct file_state before;
    struct file_sums sums;
};

/* The accesses that have not completed, by the ids of their transfers. */
static struct map pending;

bool file_access_is_pending(const struct transfer *transfer) {
    return pending.count > 0 && map_get(&pending, transfer->id);
}

/* File formats write their metadata in small pieces and read it back in other pieces, which can be
 * compared only if the bytes are kept. So small accesses have a second budget. */
static enum budget_kind budget_for(int64_t size) {
    enum { SMALL = 4 << 10 };
    static struct budget small = {4 << 20, 4 << 20, 64, 0};
    if (size > SMALL || evidence_can_keep(BUDGET_PAYLOADS, size) || budget_balance(&small) < size)
        return BUDGET_PAYLOADS;
    small.balance -= size;
    return BUDGET_SAMPLES;
}

/* Works out where an access starts in the view, and advances the individual file pointer. */
static struct access *begin_access(struct call *call, struct file *file, const struct buffer *buffer) {
    struct access *access = recorder_allocate(1, sizeof *access);
    enum variant variant = call->operation->variant;
    access->file = file;
    file->references++;
    file_view_copy(&access->view, &file->view);
    access->uses_own_pointer = variant == VARIANT_OWN_POINTER;
    access->uses_shared_pointer = variant == VARIANT_SHARED_POINTER || variant == VARIANT_ORDERED;
    access->start = access->uses_own_pointer ? file->pointer : UNKNOWN_OFFSET;
    if (variant == VARIANT_EXPLICIT)
        access->start = file_view_advance(&file->view, 0, call->event.field[FIELD_DISPLACEMENT]);
    if (access->uses_own_pointer && file->pointer != UNKNOWN_OFFSET)
        file->pointer = buffer->unknown ? UNKNOWN_OFFSET : file->pointer + buffer->size;

    int64_t end = file_view_end_offset(&file->view, access->start, buffer->size);
    if (buffer->side == SIDE_SEND)
        file->written_to = MAX(file->written_to, end);
    else
        access->may_meet_end =
            buffer->size > 0 && (end == UNKNOWN_OFFSET ? file_state_is_cheap() : end > file->size_seen);
    access->before = access->may_meet_end ? file_stat(file) : file_stat_if_cheap(file);
    return access;
}

static void describe(struct call *call) {
    struct transfer *transfer = call->transfer = transfer_create();
    enum side side = call_takes(call, ROLE_SEND_BUFFER) ? SIDE_SEND : SIDE_RECV;
    struct buffer *buffer = &transfer->buffers[side];
    mpi_set_buffer(buffer, call, side);
    buffer->may_be_short = side == SIDE_RECV;
    transfer_describe(transfer, &call->event);
    buffer->budget = budget_for(buffer->size);
    struct file *file = file_of(call);
    if (!file)
        return;
    struct access *access = call->subject = begin_access(call, file, buffer);
    file_describe_view(&call->event, file, access->start);
}

/* Only the checker can tell where the shared file pointer is. An access through it is summed as if it
 * began the file, and the checker shifts the sums. That works only if the view has no holes. */
static void take_sums(struct access *access, const struct buffer *buffer, int64_t length, enum trust trust) {
    if (recorder.level == LEVEL_NONE || !recorder_wants_size(buffer->size))
        return;
    if (!access->uses_shared_pointer)
        file_sums_take(&access->sums, &access->view, access->start, &buffer->first, length, trust);
    else if (file_view_is_contiguous(&access->view))
        file_sums_take(
            &access->sums,
            &(struct file_view){.filetype = mpi_type_byte(), .representation = access->view.representation},
            0, &buffer->first, length, trust);
}

static void enter(struct call *call) {
    struct access *access = call->subject;
    const struct buffer *source = &call->transfer->buffers[SIDE_SEND];
    if (access)
        map_put(&pending, call->event.seq, access);
    mpi_post(call);
    if (access && source->size > 0)
        take_sums(access, source, source->size, TRUST_IN_USE);
}

/* The "begin" call of a split collective has no request, so its file holds the transfer until the "end"
 * call. */
static void leave(struct call *call) {
    struct transfer *transfer = call->transfer;
    bool is_split = call->operation->form == FORM_NONBLOCKING && !call_takes(call, ROLE_REQUEST);
    if (!is_split || call->result != 0)
        return mpi_posted(call);
    const struct access *access = call->subject;
    if (!access || access->file->split)
        return mpi_drop_request(transfer);
    transfer_watch(transfer, WATCH_IF_CHEAP);
    access->file->split = transfer;
}

const struct handler mpi_file_access_handler = {.describe = describe, .enter = enter, .exit = leave};

/* How many bytes a read must have got, from the file's size. The count in its status is what is being
 * checked, so that is used only if the size or the offsets are not known. */
static int64_t bytes_read(const struct access *access, const struct file_state *after, int64_t wanted,
                          int64_t counted) {
    if (!access->may_meet_end && !after->known)
        return counted >= 0 ? MIN(counted, wanted) : wanted;
    if (!after->known || file_view_end_offset(&access->view, access->start, wanted) == UNKNOWN_OFFSET)
        return MAX(MIN(counted, wanted), 0);
    int64_t size = access->before.known ? MIN(access->before.size, after->size) : after->size;
    return file_view_bytes_below(&access->view, access->start, wanted, size);
}

static void end_read(struct access *access, const struct buffer *destination, int64_t counted) {
    struct file_state after = {0};
    if (access->may_meet_end || counted != destination->size)
        after = file_stat(access->file);
    file_state_write(&after, destination->owner, MARK_FINAL);
    int64_t length = bytes_read(access, &after, destination->size, counted);
    take_sums(access, destination, length, TRUST_PENDING);
    /* Libraries differ in whether the pointer passes the end of the file. */
    if (length < destination->size && access->uses_own_pointer)
        access->file->pointer = UNKNOWN_OFFSET;
}

/* Records the count in the status. It is marked if the program ignores the status. */
static void write_count(int64_t owner, int64_t counted, bool is_wanted) {
    evidence_write(&(struct journal_snapshot){.owner = owner,
                                              .side = SIDE_COMPARE,
                                              .part = PART_ANSWER,
                                              .marks = is_wanted ? 0 : MARK_UNTOUCHED,
                                              .offset = QUESTION_BYTES,
                                              .digest = counted,
                                              .data = NO_DATA});
}

NOINLINE static void end_pending(const struct transfer *transfer, word status, bool succeeded) {
    struct access *access = map_remove(&pending, transfer->id);
    if (!access)
        return;
    int64_t counted = succeeded && status ? mpi_status_bytes(status) : -1;
    file_state_write(&access->before, transfer->id, MARK_INITIAL);
    if (succeeded && transfer->buffers[SIDE_RECV].size > 0)
        end_read(access, &transfer->buffers[SIDE_RECV], counted);
    /* With TIMES_EXACT, a stat makes the file system give the next change a new time. So a later write
     * that bypasses MPI will show. */
    if (succeeded && transfer->buffers[SIDE_SEND].size > 0 && access->file->times == TIMES_EXACT) {
        struct file_state after = file_stat_if_cheap(access->file);
        file_state_write(&after, transfer->id, MARK_FINAL);
    }
    if (succeeded && status)
        write_count(transfer->id, counted, mpi_status_is_wanted(status));
    if (!succeeded && access->uses_own_pointer)
        access->file->pointer = UNKNOWN_OFFSET;
    file_sums_write(&access->sums, transfer->id);
    file_view_release(&access->view);
    file_release(access->file);
    free(access);
}

void file_access_end(const struct transfer *transfer, word status, bool succeeded) {
    if (pending.count > 0)
        end_pending(transfer, status, succeeded);
}

/* The handler of the "end" call of a split collective. */
static void end_describe(struct call *call) {
    struct file *file = file_of(call);
    if (!file || !file->split)
        return;
    call->transfer = file->split;
    file->split = NULL;
    event_add(&call->event, ROLE_REQUESTS, call->transfer->id);
}

static void end_enter(struct call *call) {
    if (!call->transfer)
        return;
    transfer_watch(call->transfer, WATCH_URGENTLY);
    mpi_keep_statuses(call, 1);
}

static void end_leave(struct call *call) {
    if (!call->transfer)
        return;
    mpi_complete_request(call->transfer, call->statuses, call->result);
    transfer_release(call->transfer);
}

const struct handler mpi_file_end_handler = {.describe = end_describe, .enter = end_enter, .exit = end_leave};
