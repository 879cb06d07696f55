/* The structures that the host shares with the kernels of reading_kernel.hip. This file is compiled as
 * part of those kernels too, so it includes nothing. */
#ifndef VERBATIM_DEVICE_READING_REQUEST_H
#define VERBATIM_DEVICE_READING_REQUEST_H

/* The sketch to take: a method of ../../sketch/sketch.h, with the type of the numbers. */
enum reading_method {
    READ_DIGESTS_ONLY,
    READ_SUM_OF_DOUBLES,
    READ_SUM_OF_FLOATS,
    READ_SUM_OF_HALVES,
    READ_SUM_OF_BFLOATS,
    READ_SUM_OF_INTEGERS,
    READ_MAX_OF_INTEGERS,
    READ_MAX_OF_FLOATS,
    READ_FIRST_RARE = READ_SUM_OF_INTEGERS,
};

enum {
    READING_SAMPLES = 3, /* a segment's first bytes, some at a random offset, and its last */
    READING_SAMPLE_BYTES = 64,
    READING_ALIGNMENT = 16,
    READING_UNWANTED = -1,
};

/* The kernel's argument. Each thread block reads one chunk of one segment. Segments are adjacent and of
 * equal length. */
struct reading_request {
    unsigned long long start, length, chunk, chunks; /* the last three are those of a segment */
    unsigned long long first_block_step; /* in digest blocks, from one segment's start to the next's */

    /* The results go to these offsets in a record, unless they are READING_UNWANTED. If `record` is 0, the
     * graph cell at `cell` has the record's address. */
    unsigned long long record, cell;
    long long digests_at;  /* a word for each chunk */
    long long sketches_at; /* three words for each chunk */
    long long samples_at;  /* for each segment */
    long long bytes_at;    /* each segment, aligned */

    unsigned long long drawn_sample; /* the offset of the random sample in a segment */
    unsigned long long flipped_bits; /* turn a minimum into a maximum, and signed into unsigned order */
    unsigned method, size, is_signed, seed;
};

/* The ring of graph_log.h. A record that starts in the ring may run on past its end, into spare room, so
 * that no record wraps. */
enum { GRAPH_RING_BYTES = 32 << 20, GRAPH_LONGEST_RECORD = 8 << 20 };

/* Kernels write `claimed` and `refusals`. The host writes only `limit`, the position up to which there is
 * room, which has a cache line to itself. Positions count bytes, and never wrap. */
struct graph_ring {
    unsigned long long claimed, refusals, unused[14];
    unsigned long long limit, also_unused[15];
};

/* A kernel in a graph has the same arguments at every run, so it finds the current run's state in a cell. */
struct graph_cell {
    unsigned long long record; /* where the current run's results go; 0 if the ring was full */
    unsigned long long position, runs;
    unsigned long long finished; /* how many of the runs have been sealed */
};

/* The header before each record in the ring. */
struct graph_header {
    unsigned long long seal; /* digest_mix(position + 1), once the record is complete */
    unsigned long long cell, run, unused;
};

#endif
