/* The source or destination buffer of an operation, and when it is read.
 *
 * 1. buffer_begin reads it as the operation is posted.
 * 2. buffer_watch rereads it at later calls, as far as the budget allows. That shows whether a change
 *    happened inside the library or in the program's own code.
 * 3. buffer_end records what a destination holds at completion.
 * 4. buffer_watch_late rereads it after completion, to catch data that arrives late. */
#ifndef VERBATIM_BUFFER_H
#define VERBATIM_BUFFER_H

#include "../sketch/sketch.h"
#include "device/device.h"
#include "evidence.h"
#include "guard_bytes.h"

enum { OBSERVE_BLOCKS = 16 };            /* an observation has digests of at most this many blocks */
enum { BUFFER_MAX_HISTORY = 256 << 10 }; /* the largest buffer whose intermediate bytes are worth keeping */

/* One reading of a buffer. */
struct observation {
    enum trust trust; /* how it was read; the same applies when its bytes are kept */
    int64_t length, block_size;
    uint64_t digest, blocks[OBSERVE_BLOCKS];
    uint64_t last_word; /* set only if word_sums_wanted */
    bool has_sums;
    struct word_sums sums;
};

/* What a reduction's ranks need in order to sample and sketch the same elements, when they cannot keep all
 * bytes. A share is the part of a reduce-scatter's source that one rank receives. */
struct sampling {
    bool wanted;
    uint64_t seed;              /* the same on all ranks */
    int64_t share, share_count; /* which share this destination is, and how many there are */
    int64_t *share_starts;      /* for a source: the first item of each share, and then the end */
    int64_t items;              /* in all shares */
    bool includes_own_operand;  /* each element of the result depends on the same one of this rank's source */
    bool has_one_receiver;      /* only one rank gets each element of the result */
    unsigned char *operand;     /* a copy of this rank's source, if the result is compared with it */
};

struct buffer {
    /* The buffer's description. */
    int64_t owner; /* the seq of the call that created the operation */
    enum side side;
    enum budget_kind budget; /* which pays for keeping its bytes */
    int64_t segment_count;   /* 0 if there is no such buffer */
    struct segment first;    /* the others follow it, unless they are listed */
    struct segment *listed;
    int64_t size;
    bool unknown;      /* a type is not known, or a count is not valid */
    bool read_once;    /* a source that the operation itself overwrites */
    bool may_be_short; /* a receive, whose message may fill only the start */
    bool is_in_out;    /* a source in an INOUT argument, as at a broadcast's root; it gets guard bytes */
    int64_t fold_rank; /* this side's rank in digest_fold; NO_PEER forbids folding */
    struct sampling sampling;
    int64_t target_offset; /* of a one-sided operation in the target's window; -1 if unknown */
    struct segment target; /* an accumulate's layout in that window; valid only while it is posted */
    enum operator operator;

    /* Where the buffer lies, and what was last read from it. */
    enum memory memory;
    /* `is_known_on_host` means that classify_memory found it in ordinary host memory. `has_offset` caches
     * observe_has_offset. `is_guarded` means that it has guard bytes. */
    bool blocking, is_known_on_host, lies_in_a_page, has_offset, is_guarded;
    uintptr_t run;     /* its address, if it is contiguous and the host can read it; or 0 */
    uint64_t began_at; /* the logical time at which the operation began */
    struct {
        /* `known`: `digest` is valid. `known_from_start`: a destination was read as the operation began.
         * `changed_outside_library`: some change was not seen to happen inside a call. `unsettled`: the
         * program's GPU work may have been writing it as the operation began. */
        bool known, known_from_start, changed, changed_outside_library, unreadable, unsettled;
        int versions;                  /* how many changes have been written */
        uint64_t digest, logical_time; /* of the last reading */
        int64_t read_at;               /* the time of that reading, for GPU memory */
    } seen;
    struct guard_bytes guards;
    /* The first reading of a destination that gets word sums, from cached_malloc; or NULL. */
    struct observation *initial;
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

/* The distance from the lowest to the highest byte of a buffer of one segment; UINTPTR_MAX if it has
 * several. */
static inline uintptr_t buffer_span(const struct buffer *buffer) {
    return buffer->segment_count == 1 && !buffer->listed
               ? segment_high(&buffer->first) - segment_low(&buffer->first)
               : UINTPTR_MAX;
}

/* Whether the program's own GPU work may be writing the buffer, or may have been when the operation began. */
static inline bool buffer_is_unsettled(const struct buffer *buffer) {
    return buffer->seen.unsettled || device_work_may_write(buffer->memory);
}

/* Whether the buffer was read at the previous logical time. */
static inline bool buffer_was_just_read(const struct buffer *buffer) {
    return buffer->seen.known && buffer->seen.logical_time + 1 == recorder.logical_time;
}

static inline bool buffer_exists(const struct buffer *buffer) {
    return buffer->segment_count > 0 || buffer->listed;
}

/* Computes the size of a buffer that exists, once its segments are set. The buffer takes references to
 * their types, and owns `listed`, which is from cached_malloc. */
void buffer_measure(struct buffer *buffer);
void buffer_release(struct buffer *buffer);

/* Takes the first reading, as the operation begins. `new_site` is set for the first uses of a call site. */
void buffer_begin(struct buffer *buffer, bool blocking, bool new_site);

/* WATCH_IF_CHEAP needs spare read budget, WATCH_URGENTLY may use that budget's reserve, and WATCH_ALWAYS
 * ignores the budget. */
enum urgency { WATCH_IF_CHEAP, WATCH_URGENTLY, WATCH_ALWAYS };

/* Reads the buffer again, and writes a snapshot if it has changed. */
void buffer_watch(struct buffer *buffer, enum urgency urgency);

/* Reads only the guard bytes of a buffer in host memory, which is cheap enough for every call. */
void buffer_watch_guard_bytes(struct buffer *buffer);

/* Records the first `received` bytes of a destination as the operation left them. */
void buffer_end(struct buffer *buffer, int64_t received);

/* Reads the buffer after the operation has completed. Returns whether it is worth reading again. */
bool buffer_watch_late(struct buffer *buffer);

#endif
