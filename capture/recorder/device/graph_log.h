/* The evidence of operations that were captured into a GPU graph. A graph runs them again and again
 * without calling the library, so the recorder adds kernels of its own to the graph. At each run:
 * 1. A "claim" kernel reserves a record in a ring in pinned memory. It is refused if the ring is full.
 * 2. The reading kernels (reading.h) fill the record.
 * 3. A "seal" kernel marks the record as complete.
 * 4. The host writes sealed records to the journal when it next gets the chance, which frees their room. */
#ifndef VERBATIM_DEVICE_GRAPH_LOG_H
#define VERBATIM_DEVICE_GRAPH_LOG_H

#include "../recorder.h"
#include "reading_request.h"

struct gpu;

/* Operations that are in a graph. Nothing tells when the last graph that has them is destroyed, so this is
 * never freed. */
struct graph_work {
    int64_t size; /* of its record */
    /* Writes one run to the journal. Runs count from 1. The record is NULL if the ring had no room. */
    void (*write)(struct graph_work *, int64_t run, const unsigned char *record);

    struct graph_cell *cell;
    int64_t written; /* how many runs have been written */
};

/* Registers the work and gives it a cell. Returns false if no cell is left, or if its record is too long. */
bool graph_log_add(struct gpu *gpu, struct graph_work *work);

/* Enqueue the kernels that go before and after the work's readings. Call them in a vendor scope; they need no
 * lock. */
bool graph_log_claim(struct gpu *gpu, const struct graph_work *work, void *stream);
bool graph_log_seal(struct gpu *gpu, const struct graph_work *work, void *stream);

/* Writes the runs that have finished. */
void graph_log_collect(void);

#endif
