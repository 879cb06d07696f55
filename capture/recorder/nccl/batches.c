/* Enqueues readings on a stream around the works that the library launches there, and writes the events of
 * those works once the stream has run them. */
#include <stdlib.h>

#include "../device/gpu.h"
#include "../device/graph_log.h"
#include "../device/work.h"
#include "../timeline.h"
#include "../transfer.h"
#include "nccl.h"

enum {
    MOST_WORKS = 256,               /* a reader of the trace has all of a batch's works open at once */
    MOST_BYTES = 4 << 20,           /* the largest buffer whose bytes are taken */
    MOST_BYTES_IN_GRAPH = 32 << 10, /* taken at every run, whatever is left of the budget by then */
    FULL_FACTOR = 4,                /* multiplies both at the level "full" */
};

/* Works of one communicator and one stream. */
struct nccl_batch {
    struct step step; /* its marks are the readbacks that hold its records */
    struct graph_work graph;
    struct nccl_batch *next;
    struct nccl_work *first, *last;
    int count;
    bool is_in_graph_log;
    uint64_t aborts; /* nccl_aborts when the batch was made */
    uint64_t ticket; /* its place among the batches that were left in progress */
    pthread_t thread;
};

static _Atomic uint64_t tickets;
static atomic_int in_progress;

static void write_readings(struct nccl_work *work, bool after, const unsigned char *record) {
    for (int64_t i = 0; i < work->reading_counts[after]; i++)
        reading_write(&work->readings[after][i], record, work->event.seq);
}

static void write_entries(struct nccl_batch *batch, const unsigned char *record, bool ordered) {
    recorder.at_exit = false;
    for (struct nccl_work *work = batch->first; work; work = work->next) {
        work->event.field[FIELD_FLAGS] |= ordered ? 0 : FLAG_UNORDERED;
        event_enter(&work->event);
        write_readings(work, false, record);
        transfer_keep_value(work->event.seq, SIDE_COMPARE, &work->host_factor, work->host_factor_size,
                            BUDGET_WORDS);
    }
}

static void write_exits(struct nccl_batch *batch, const unsigned char *record) {
    bool has_failed = batch->first->comm->has_failed;
    recorder.at_exit = true;
    event_returned();
    for (struct nccl_work *work = batch->first; work; work = work->next) {
        write_readings(work, true, has_failed ? NULL : record);
        struct journal_completion completion = {
            .request = work->event.seq, .bytes = -1, .outcome = has_failed ? OUTCOME_FAILED : OUTCOME_DONE};
        journal_write(RECORD_COMPLETION, &completion, sizeof completion);
        event_exit(&work->event, 0, 0);
    }
}

static void discard(struct nccl_batch *batch, bool was_launched) {
    readback_release(batch->step.marks[0]);
    readback_release(batch->step.marks[1]);
    nccl_works_free(batch->first, was_launched);
    free(batch);
}

/* The timeline calls this when the stream has reached the batch, and again when it has passed it. */
static void write_half(struct step *step, bool exit, bool ordered) {
    struct nccl_batch *batch = (struct nccl_batch *)step;
    struct readback *readback = step->marks[exit];
    const unsigned char *record = readback && readback_succeeded(readback) ? readback_record(readback) : NULL;
    if (!exit)
        return write_entries(batch, record, ordered);
    /* Aborting any communicator voids the results, since a split may share its parent's abort flag. */
    write_exits(batch, batch->aborts == nccl_aborts ? record : NULL);
    discard(batch, true);
}

/* Writes the event of a call that enqueues the work, as if the host had made that call now. Each run of a
 * graph needs one as its parent. */
static void write_queued(struct nccl_work *work, unsigned flags) {
    struct event queued = work->event;
    queued.field[FIELD_FLAGS] = (queued.field[FIELD_FLAGS] & FLAG_IN_PLACE) | FLAG_QUEUED | flags;
    queued.field[FIELD_PARENT] = 0;
    event_enter(&queued);
    event_returned();
    event_exit(&queued, 0, 0);
    work->event.field[FIELD_PARENT] = queued.seq;
}

static void write_graph_run(struct graph_work *graph, int64_t run, const unsigned char *record) {
    struct nccl_batch *batch = (struct nccl_batch *)((char *)graph - offsetof(struct nccl_batch, graph));
    bool at_exit = recorder.at_exit;
    for (struct nccl_work *work = batch->first; work; work = work->next) {
        work->event.args[work->event.arg_count - 1] = run;
        write_queued(work, 0);
    }
    write_entries(batch, record, false);
    write_exits(batch, record);
    recorder.at_exit = at_exit;
}

/* Plans one side's readings from offset `at` of a record, and returns the offset after their results. */
static int64_t plan(struct nccl_batch *batch, bool after, int64_t at, int64_t most_bytes) {
    for (struct nccl_work *work = batch->first; work; work = work->next)
        for (int64_t i = 0; i < work->reading_counts[after]; i++)
            at = reading_plan(&work->readings[after][i], work->comm->gpu, at, most_bytes, work->in_graph);
    return at;
}

static int64_t for_level(int64_t bytes) { return recorder.level == LEVEL_FULL ? FULL_FACTOR * bytes : bytes; }

/* If the pool is getting full, it plans again without the buffers' bytes. */
static void reserve_on_stream(struct nccl_batch *batch) {
    struct gpu *gpu = batch->first->comm->gpu;
    for (int after = 0; after < 2; after++) {
        int64_t size = plan(batch, after, 0, for_level(MOST_BYTES));
        if (!readback_pool_is_roomy(gpu, size))
            size = plan(batch, after, 0, 0);
        batch->step.marks[after] = readback_reserve(gpu, size);
    }
}

static void reserve_in_graph(struct nccl_batch *batch) {
    int64_t most_bytes = for_level(MOST_BYTES_IN_GRAPH) / batch->count;
    batch->graph = (struct graph_work){
        .size = plan(batch, true, plan(batch, false, 0, most_bytes), most_bytes), .write = write_graph_run};
    batch->is_in_graph_log = graph_log_add(batch->first->comm->gpu, &batch->graph);
}

static bool has_room_for(const struct nccl_batch *batch, const struct nccl_work *work) {
    const struct nccl_work *first = batch->first;
    return first->comm == work->comm && first->stream.id == work->stream.id &&
           first->in_graph == work->in_graph && batch->count < MOST_WORKS;
}

struct nccl_batch *nccl_batches_of(struct nccl_work *works) {
    struct nccl_batch *batches = NULL;
    for (struct nccl_work *work = works, *next; work; work = next) {
        struct nccl_batch **link = &batches;
        while (*link && !has_room_for(*link, work))
            link = &(*link)->next;
        struct nccl_batch *batch = *link = *link ?: recorder_allocate(1, sizeof *batch);
        *(batch->first ? &batch->last->next : &batch->first) = work;
        batch->last = work;
        batch->count++;
        next = work->next;
        work->next = NULL;
    }
    for (struct nccl_batch *batch = batches; batch; batch = batch->next) {
        batch->step = (struct step){.write = write_half, .waits_for_peers = true};
        batch->aborts = nccl_aborts;
        batch->thread = pthread_self();
        (batch->first->in_graph ? reserve_in_graph : reserve_on_stream)(batch);
    }
    return batches;
}

static void enqueue_readings(struct nccl_batch *batch, bool after, unsigned char *record,
                             struct graph_cell *cell) {
    for (struct nccl_work *work = batch->first; work; work = work->next)
        for (int64_t i = 0; i < work->reading_counts[after]; i++)
            reading_enqueue(&work->readings[after][i], work->comm->gpu, work->stream.handle, record, cell);
}

static void enqueue(struct nccl_batch *batch, bool after) {
    struct gpu *gpu = batch->first->comm->gpu;
    const struct stream *stream = &batch->first->stream;
    struct readback *readback = batch->step.marks[after];
    if (readback) {
        enqueue_readings(batch, after, readback_record(readback), NULL);
        readback_submit(readback, stream);
        return;
    }
    batch->is_in_graph_log = after || graph_log_claim(gpu, &batch->graph, stream->handle);
    if (batch->is_in_graph_log)
        enqueue_readings(batch, after, NULL, batch->graph.cell);
    if (after)
        graph_log_seal(gpu, &batch->graph, stream->handle);
}

void nccl_batches_enqueue(struct nccl_batch *batches, bool after) {
    for (struct nccl_batch *batch = batches; batch; batch = batch->next) {
        struct vendor_scope scope;
        if ((batch->step.marks[after] || batch->is_in_graph_log) &&
            gpu_enter(batch->first->comm->gpu, &scope)) {
            enqueue(batch, after);
            vendor_leave(&scope);
        }
    }
}

/* Hands a launched batch to the timeline, which writes its events when the stream has run it. If the
 * timeline has no room, they are written at once, without evidence. A batch in a graph is kept instead,
 * for the graph's runs. */
static void follow(struct nccl_batch *batch) {
    const struct stream *stream = &batch->first->stream;
    bool at_exit = recorder.at_exit;
    if (batch->first->in_graph) {
        for (struct nccl_work *work = batch->first; work && !batch->is_in_graph_log; work = work->next) {
            work->event.arg_count = 0;
            write_queued(work, FLAG_UNFOLLOWED);
        }
        return;
    }
    work_enqueued(stream->context, stream->handle);
    if (timeline_follows(stream))
        return timeline_add(stream, &batch->step);
    write_entries(batch, NULL, false);
    write_exits(batch, NULL);
    recorder.at_exit = at_exit;
    discard(batch, true);
}

static void leave_in_progress(struct nccl_batch *batch) {
    struct nccl_batch **link = &batch->first->comm->in_progress;
    while (*link)
        link = &(*link)->next;
    *link = batch;
    in_progress++;
    batch->ticket = ++tickets;
}

void nccl_batches_launched(struct nccl_batch *batches, int result) {
    for (struct nccl_batch *batch = batches, *next; batch; batch = next) {
        next = batch->next;
        batch->next = NULL;
        if (result == 0)
            follow(batch);
        else if (result == NCCL_IN_PROGRESS)
            leave_in_progress(batch);
        else if (batch->first->in_graph) /* the graph log keeps the batch, but no graph will run it */
            nccl_works_free(batch->first, false);
        else
            discard(batch, false);
    }
}

uint64_t nccl_latest_in_progress(void) { return tickets; }

struct finishing {
    struct nccl_comm *comm;
    uint64_t latest;
    struct nccl_batch *batches;
};

/* Takes a communicator's batches in progress, which all come from one call; or none of them. They stay if
 * they came after the query, or if they are on another thread's default stream, which only that thread can
 * name. */
static void take_in_progress(void *context) {
    struct finishing *finishing = context;
    for (struct nccl_batch *batch = finishing->comm->in_progress; batch; batch = batch->next) {
        bool is_anothers = batch->first->stream.handle == VENDOR_THREAD_STREAM &&
                           !pthread_equal(batch->thread, pthread_self());
        if (batch->ticket > finishing->latest || is_anothers)
            return;
    }
    finishing->batches = finishing->comm->in_progress;
    finishing->comm->in_progress = NULL;
}

static void follow_finished(void *context) {
    struct finishing *finishing = context;
    for (struct nccl_batch *batch = finishing->batches; batch; batch = batch->next)
        in_progress--;
    nccl_batches_launched(finishing->batches, 0);
}

/* A watchdog thread may see the success first. The mutex keeps the program's own thread from going on, and
 * changing the buffers, before that thread has enqueued the readings. */
void nccl_finish_in_progress(struct nccl_comm *comm, uint64_t latest) {
    struct finishing finishing = {comm, latest, NULL};
    if (in_progress == 0)
        return;
    pthread_mutex_lock(&comm->finishing);
    if (recorder_run(take_in_progress, &finishing) && finishing.batches) {
        nccl_batches_enqueue(finishing.batches, true);
        recorder_run(follow_finished, &finishing);
    }
    pthread_mutex_unlock(&comm->finishing);
}

void nccl_abandon_in_progress(struct nccl_comm *comm) {
    struct finishing finishing = {.batches = comm->in_progress};
    comm->in_progress = NULL;
    for (struct nccl_batch *batch = finishing.batches; batch; batch = batch->next) {
        readback_release(batch->step.marks[true]);
        batch->step.marks[true] = NULL;
        batch->is_in_graph_log = false;
    }
    follow_finished(&finishing);
}
