/* A source or a destination, and what has been seen of it while an operation owns it. */
#ifndef VERBATIM_BUFFER_H
#define VERBATIM_BUFFER_H

#include "../sketch/sketch.h"
#include "device/device.h"
#include "evidence.h"
#include "guard_bytes.h"

enum { OBSERVE_BLOCKS = 16 };
enum { BUFFER_MAX_HISTORY = 256 << 10 }; /* the largest buffer whose intermediate bytes are worth keeping */

/* One reading of a buffer. */
struct observation {
    enum trust trust; /* with which it was read, and is read again if its bytes are kept */
    int64_t length, block_size;
    uint64_t digest, blocks[OBSERVE_BLOCKS];
    uint64_t last_word; /* if it gets word sums */
    bool has_sums;
    struct word_sums sums;
};

/* How a reduction's ranks agree on the elements that they keep when they cannot keep all. */
struct sampling {
    bool wanted;
    uint64_t seed;
    int64_t share, share_count; /* a reduce-scatter's destination is one share of its source */
    int64_t *share_starts;      /* for its source: share_count + 1 item indexes */
    int64_t items;              /* in all shares */
    bool includes_own_operand;  /* the result comes from this rank's source too, element for element */
    bool has_one_receiver;      /* only one rank gets each element of the result */
    unsigned char *operand;     /* a copy of that */
};

struct buffer {
    /* What it is. */
    int64_t owner;
    enum side side;
    enum budget_kind budget;
    int64_t segment_count; /* 0 if there is no such buffer */
    struct segment first;  /* the others follow it, unless they are listed */
    struct segment *listed;
    int64_t size;
    bool unknown;   /* a type is not known, or a count is not valid */
    bool read_once; /* a source that the operation itself overwrites */
    bool may_be_short;
    int64_t fold_rank; /* this end's rank in the key of a folded digest */
    struct sampling sampling;
    int64_t target_offset; /* where a one-sided operation expects it in the window; -1 if unknown */
    struct segment target; /* the same for an accumulate of any layout, while it is being posted */
    enum operator operator;

    /* What was last seen. */
    enum memory memory;
    bool blocking, is_located, lies_in_a_page, has_offset;
    uintptr_t run;     /* where it starts, if it is one run of bytes that the host can read; or 0 */
    uint64_t began_at; /* a boundary */
    struct {
        bool known, known_from_start, changed, changed_outside, unreadable, unsettled;
        int versions;
        uint64_t digest, boundary;
        int64_t read_at; /* in GPU memory */
    } seen;
    struct guard_bytes guards;
    struct observation
        *initial; /* from cached_malloc, for a destination that is known from the start and gets word sums */
};

static inline struct segment buffer_segment(const struct buffer *buffer, int64_t index) {
    if (buffer->listed)
        return buffer->listed[index];
    struct segment segment = buffer->first;
    segment.address += index * segment.count * segment.type->extent;
    return segment;
}

static inline const struct observation *buffer_initial(const struct buffer *buffer) {
    return buffer->initial;
}

/* How many bytes lie between the ends of a buffer of one segment; or more than any, if it has several. */
static inline uintptr_t buffer_span(const struct buffer *buffer) {
    return buffer->segment_count == 1 && !buffer->listed
               ? segment_high(&buffer->first) - segment_low(&buffer->first)
               : UINTPTR_MAX;
}

/* Whether the program's own GPU work may be writing it, or was when the operation began. */
static inline bool buffer_is_unsettled(const struct buffer *buffer) {
    return buffer->seen.unsettled || device_work_may_write(buffer->memory);
}

/* Whether it was read at the last entry or exit before this one. */
static inline bool buffer_was_just_read(const struct buffer *buffer) {
    return buffer->seen.known && buffer->seen.boundary + 1 == recorder.boundary;
}

static inline bool buffer_exists(const struct buffer *buffer) {
    return buffer->segment_count > 0 || buffer->listed;
}

/* For a buffer that exists, once its segments are set. It takes references to their types, and owns
 * `listed`, which is from cached_malloc. */
void buffer_measure(struct buffer *buffer);
void buffer_release(struct buffer *buffer);

/* The operation begins. */
void buffer_begin(struct buffer *buffer, bool blocking, bool new_site);

enum urgency { WATCH_IF_CHEAP, WATCH_URGENTLY, WATCH_ALWAYS };

/* Reads it again, and writes a snapshot if it changed. */
void buffer_watch(struct buffer *buffer, enum urgency urgency);

/* Reads only the guard bytes of a destination in host memory, which is cheap enough for every call. */
void buffer_watch_guard_bytes(struct buffer *buffer);

/* Records the first `received` bytes of a destination as the operation left them. */
void buffer_end(struct buffer *buffer, int64_t received);

/* Reads it after the operation has completed. Returns whether it is worth reading again. */
bool buffer_watch_late(struct buffer *buffer);

#endif
