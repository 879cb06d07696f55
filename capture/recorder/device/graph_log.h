/* The evidence of work in graphs. A graph's runs make no calls, so kernels that were captured with the work
 * leave a record of each run in a ring, which the host reads whenever it can. */
#ifndef VERBATIM_DEVICE_GRAPH_LOG_H
#define VERBATIM_DEVICE_GRAPH_LOG_H

#include "../recorder.h"
#include "reading_request.h"

struct gpu;

/* Some work that has been captured. Nothing tells when its last graph is gone, so it lives for good. */
struct graph_work {
    int64_t size; /* of its record */
    /* Writes a run, which is counted from 1. The record is NULL if the ring had no room. */
    void (*write)(struct graph_work *, int64_t run, const unsigned char *record);

    struct graph_cell *cell;
    int64_t written;
};

/* Gives it a cell. False if there is none left, or its record is too long. */
bool graph_log_add(struct gpu *gpu, struct graph_work *work);

/* These enqueue the kernels that go before and after its readings. They need a visit, and no lock. */
bool graph_log_claim(struct gpu *gpu, const struct graph_work *work, void *stream);
bool graph_log_seal(struct gpu *gpu, const struct graph_work *work, void *stream);

/* Writes the runs that have finished. */
void graph_log_collect(void);

#endif
