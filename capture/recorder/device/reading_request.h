/* What the host and the kernels of reading_kernel.hip tell each other. Both compile it, so it includes
 * nothing. */
#ifndef VERBATIM_DEVICE_READING_REQUEST_H
#define VERBATIM_DEVICE_READING_REQUEST_H

/* The sketch to take: a method of ../../sketch/sketch.h, and what the numbers are. */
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
    READING_SAMPLES = 3, /* the first bytes of a segment, some that were drawn, and the last */
    READING_SAMPLE_BYTES = 64,
    READING_ALIGNMENT = 16,
    READING_UNWANTED = -1,
};

/* A group of threads reads one chunk of one segment. Segments are of equal length, and follow each other. */
struct reading_request {
    unsigned long long start, length, chunk, chunks; /* the last three are those of a segment */
    unsigned long long first_block_step; /* by how many blocks each segment's digests go on from the last's */

    /* The results go to offsets in a record. If that has no address, the cell holds one, or 0. */
    unsigned long long record, cell;
    long long digests_at;  /* a word for each chunk */
    long long sketches_at; /* three words for each chunk */
    long long samples_at;  /* for each segment */
    long long bytes_at;    /* each segment, aligned */

    unsigned long long drawn_sample; /* its offset in a segment */
    unsigned long long flipped_bits; /* make a minimum a maximum, and signed numbers unsigned */
    unsigned method, size, is_signed, seed;
};

/* A graph runs its kernels again and again with the same arguments. So at each run a kernel claims a record
 * in a ring, and another seals it. A record that starts in the ring may run on past its end. */
enum { GRAPH_RING_BYTES = 32 << 20, GRAPH_LONGEST_RECORD = 8 << 20 };

/* The host writes only the limit, which has a cache line to itself. Positions count bytes, and never wrap. */
struct graph_ring {
    unsigned long long claimed, refusals, unused[14];
    unsigned long long limit, also_unused[15];
};

struct graph_cell {
    unsigned long long record; /* where the current run's results go; 0 if the ring was full */
    unsigned long long position, runs;
    unsigned long long finished; /* how many of those */
};

/* It precedes a record. */
struct graph_header {
    unsigned long long seal; /* the digest's mix of one more than its position */
    unsigned long long cell, run, unused;
};

#endif
