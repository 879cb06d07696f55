#include "graph_log.h"

#include <string.h>

#include "../../digest.h"
#include "gpu.h"
#include "sync.h"

enum { MOST_CELLS = 1 << 16, RECORD_ALIGNMENT = 64 };

struct pinned {
    struct graph_cell cells[MOST_CELLS];
    struct graph_ring ring;
    unsigned char records[GRAPH_RING_BYTES + GRAPH_LONGEST_RECORD];
};

/* The host's side of one GPU's ring. */
struct graph_reader {
    struct graph_reader *next;
    struct gpu *gpu;
    struct pinned *pinned; /* NULL if it could not be allocated */
    uint64_t position, refusals;
    size_t work_count;
    struct graph_work *works[MOST_CELLS];
};

static struct graph_reader *readers;

static uint64_t room_for(const struct graph_work *work) {
    return (sizeof(struct graph_header) + work->size + RECORD_ALIGNMENT - 1) & -RECORD_ALIGNMENT;
}

static void collect(void *unused) {
    (void)unused;
    graph_log_collect();
}

static void listen(const struct sync_call *call) {
    if (call->kind <= SYNC_DEVICE || call->kind == SYNC_LAUNCH_GRAPH)
        recorder_run(collect, NULL);
}

static struct graph_reader *add_reader(struct gpu *gpu) {
    struct graph_reader *reader = recorder_allocate(1, sizeof *reader);
    struct vendor_scope scope;
    if (!gpu->functions[KERNEL_CLAIM] || !gpu_enter(gpu, &scope))
        return reader;
    if (gpu->vendor->allocate_pinned((void **)&reader->pinned, sizeof *reader->pinned,
                                     VENDOR_PINNED_PORTABLE_MAPPED) != 0)
        reader->pinned = NULL;
    vendor_leave(&scope);
    if (!reader->pinned)
        return reader;
    memset(reader->pinned, 0, sizeof *reader->pinned);
    reader->pinned->ring.limit = GRAPH_RING_BYTES;
    reader->gpu = gpu;
    reader->next = readers;
    sync_listen(listen);
    return readers = reader;
}

bool graph_log_add(struct gpu *gpu, struct graph_work *work) {
    struct graph_reader *reader = gpu->graphs = gpu->graphs ?: add_reader(gpu);
    if (!reader->pinned || reader->work_count == MOST_CELLS || room_for(work) > GRAPH_LONGEST_RECORD)
        return false;
    work->cell = &reader->pinned->cells[reader->work_count];
    reader->works[reader->work_count++] = work;
    return true;
}

static bool launch(struct gpu *gpu, enum gpu_kernel kernel, const struct graph_work *work, void *stream) {
    struct graph_ring *ring = &gpu->graphs->pinned->ring;
    struct graph_cell *cell = work->cell;
    uint64_t size = room_for(work);
    return gpu_launch(gpu, kernel, 1, stream, (void *[]){&ring, &cell, &size});
}

bool graph_log_claim(struct gpu *gpu, const struct graph_work *work, void *stream) {
    return launch(gpu, KERNEL_CLAIM, work, stream);
}

bool graph_log_seal(struct gpu *gpu, const struct graph_work *work, void *stream) {
    return launch(gpu, KERNEL_SEAL, work, stream);
}

/* Writes the runs up to `last` without evidence, since the ring had no room for them. */
static void write_refused(struct graph_work *work, int64_t last) {
    while (work->written < last)
        work->write(work, ++work->written, NULL);
}

/* Writes the ring's next record if it has been sealed, and gives its room back. */
static bool collect_one(struct graph_reader *reader) {
    struct pinned *pinned = reader->pinned;
    struct graph_header *header =
        (struct graph_header *)(pinned->records + reader->position % GRAPH_RING_BYTES);
    if (__atomic_load_n(&header->seal, __ATOMIC_ACQUIRE) != digest_mix(reader->position + 1))
        return false;
    struct graph_work *work = reader->works[(struct graph_cell *)header->cell - pinned->cells];
    write_refused(work, header->run - 1);
    if (work->written < (int64_t)header->run)
        work->write(work, ++work->written, (unsigned char *)(header + 1));
    reader->position += room_for(work);
    __atomic_store_n(&pinned->ring.limit, reader->position + GRAPH_RING_BYTES, __ATOMIC_RELEASE);
    return true;
}

/* Writes the refused runs that no later record has revealed. A run counts as finished only after its seal.
 * So if the host has read the whole ring, every finished run that is still unwritten was refused. */
static void collect_refused(struct graph_reader *reader) {
    struct graph_ring *ring = &reader->pinned->ring;
    uint64_t refusals = __atomic_load_n(&ring->refusals, __ATOMIC_ACQUIRE);
    for (size_t i = 0; refusals != reader->refusals && i < reader->work_count; i++) {
        int64_t finished = __atomic_load_n(&reader->works[i]->cell->finished, __ATOMIC_ACQUIRE);
        if (__atomic_load_n(&ring->claimed, __ATOMIC_ACQUIRE) != reader->position)
            return;
        write_refused(reader->works[i], finished);
    }
    reader->refusals = refusals;
}

void graph_log_collect(void) {
    for (struct graph_reader *reader = readers; reader; reader = reader->next) {
        if (gpu_is_lost(reader->gpu))
            continue;
        while (collect_one(reader))
            ;
        collect_refused(reader);
    }
}
