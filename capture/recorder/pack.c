/* A contiguous segment is read directly. Any other is packed in three stages:
 *
 * 1. The walk_ functions go through the datatype, and produce strided runs of memory.
 * 2. Runs in GPU memory are queued, and copied to the host many at a time.
 * 3. Runs in host memory, including those copies, are gathered into `packed` by one safe copy for many
 *    runs. The sink gets `packed` whenever that is full. */
#include "pack.h"

#include <string.h>

#include "../digest.h"
#include "device/device.h"
#include "safe_copy.h"

enum { X87_BYTES = 10, X87_SLOT = 16, GATHERED_RUNS = 256 };

/* For datatypes in GPU memory. */
enum {
    QUEUED_RUNS = 4096,
    QUEUED_SLICES = 256,
    BRIDGED_GAP = 32 << 10,   /* a gap of up to so many bytes is copied along with its neighbours */
    LARGEST_SPAN = 256 << 20, /* of a segment that is copied whole */
    SPARSEST = 128,           /* bytes copied for each one wanted; later reads reuse the copy */
};

struct walk {
    int64_t skip, left; /* packed bytes still to pass over, and still to visit */
    pack_visitor *visit;
    void *context;
    bool refused;          /* the visitor ended the walk */
    struct packer *packer; /* enables pack_pieces; set only if all memory is the host's */
};

static const struct piece *pack_pieces(struct packer *packer, const struct piece *piece,
                                       const struct piece *end, uintptr_t address, int64_t *left);

/* Takes at most `most` bytes off the front of some runs: whole runs if it can, or else part of the first.
 * `gone` counts the bytes of the first that were taken before. */
static inline struct runs take_front(struct runs *runs, int64_t *gone, int64_t most) {
    struct runs front = *runs;
    if (*gone > 0 || most < runs->length) {
        front = (struct runs){runs->start + *gone, MIN(runs->length - *gone, most), 0, 1};
        *gone += front.length;
        if (*gone < runs->length)
            return front;
        *gone = 0;
    } else if (runs->length * runs->count > most) {
        front.count = most / runs->length;
    }
    runs->start += front.count * runs->stride;
    runs->count -= front.count;
    return front;
}

/* Passes over as many of `count` parts of `size` bytes as lie wholly before the start. */
static int64_t walk_skip(struct walk *walk, int64_t count, int64_t size) {
    int64_t skipped = walk->skip ? MIN(walk->skip / size, count) : 0;
    walk->skip -= skipped * size;
    return skipped;
}

static inline bool walk_runs(struct walk *walk, struct runs runs, bool extended) {
    if (runs.length == 0)
        return true;
    int64_t skipped = walk_skip(walk, runs.count, runs.length);
    runs.start += skipped * runs.stride;
    runs.count -= skipped;
    while (runs.count > 0) {
        struct runs front = take_front(&runs, &walk->skip, walk->left);
        walk->left -= front.length * front.count;
        walk->refused = !walk->visit(walk->context, front, extended);
        if (walk->left == 0 || walk->refused)
            return false;
    }
    return true;
}

static bool walk_item(struct walk *walk, const struct layout *type, uintptr_t address);

static bool walk_items(struct walk *walk, const struct layout *type, uintptr_t address, int64_t count) {
    if (type->dense)
        return walk_runs(walk, (struct runs){address + type->low, type->size, type->extent, count}, false);
    for (int64_t item = walk_skip(walk, count, type->size); item < count; item++)
        if (!walk_item(walk, type, address + item * type->extent))
            return false;
    return true;
}

/* The innermost loop of a datatype goes to the visitor whole. */
static inline bool walk_piece(struct walk *walk, const struct piece *piece, uintptr_t address) {
    struct segment block = {address + piece->displacement, piece->items, piece->type};
    int64_t size = piece->items * piece->type->size;
    if (size == 0 || segment_is_dense(&block))
        return walk_runs(
            walk, (struct runs){block.address + block.type->low, size, piece->stride, piece->blocks}, false);
    for (int64_t i = walk_skip(walk, piece->blocks, size); i < piece->blocks; i++)
        if (!walk_items(walk, block.type, block.address + i * piece->stride, block.count))
            return false;
    return true;
}

static bool walk_item(struct walk *walk, const struct layout *type, uintptr_t address) {
    if (type->piece_count == 0)
        return walk_runs(walk, (struct runs){address, type->value_size, 0, 1}, type->extended) &&
               walk_runs(walk,
                         (struct runs){address + type->index_offset, type->size - type->value_size, 0, 1},
                         false);
    const struct piece *end = type->pieces + type->piece_count;
    for (const struct piece *piece = type->pieces; piece < end; piece++) {
        if (walk->packer && walk->skip == 0 && end - piece > 1)
            piece = pack_pieces(walk->packer, piece, end - 1, address, &walk->left);
        if (!walk_piece(walk, piece, address))
            return false;
    }
    return true;
}

static bool walk_segment(struct walk walk, const struct segment *segment) {
    if (walk.left > 0)
        walk_piece(&walk, &(struct piece){.blocks = 1, .items = segment->count, .type = segment->type},
                   segment->address);
    return !walk.refused;
}

bool pack_walk(const struct segment *segment, int64_t start, int64_t length, pack_visitor *visit,
               void *context) {
    return walk_segment((struct walk){.skip = start, .left = length, .visit = visit, .context = context},
                        segment);
}

/* Runs in GPU memory wait here, so that one batch of copies can fetch them all. */
static struct {
    struct queued_run {
        int slice, offset, length;
        bool extended;
    } runs[QUEUED_RUNS];
    struct device_slice slices[QUEUED_SLICES];
    int run_count, slice_count;
    int64_t bytes;
} queue;

struct packer {
    pack_sink *sink;
    void *context;
    uintptr_t host_start, host_end; /* what is known to be the host's memory */
    int64_t used, gathered;         /* bytes of `packed` that are assigned to runs, and that are filled */
    int waiting_count;
};

static unsigned char packed[PACK_PIECE];

/* Runs in host memory wait here until one safe copy can pack them all. */
static struct runs waiting[GATHERED_RUNS];

static bool gather(struct packer *packer) {
    bool copied =
        packer->waiting_count == 0 || safe_gather(packed + packer->gathered, waiting, packer->waiting_count);
    packer->gathered = packer->used;
    packer->waiting_count = 0;
    return copied;
}

static inline bool pack_bytes(struct packer *packer, struct runs runs) {
    for (int64_t gone = 0; runs.count > 0;) {
        struct runs front = take_front(&runs, &gone, PACK_PIECE - packer->used);
        waiting[packer->waiting_count++] = front;
        packer->used += front.length * front.count;
        bool is_full = packer->used == PACK_PIECE;
        if ((is_full || packer->waiting_count == GATHERED_RUNS) && !gather(packer))
            return false;
        if (is_full) {
            packer->sink(packer->context, packed, PACK_PIECE);
            packer->used = packer->gathered = 0;
        }
    }
    return true;
}

/* A fast path for indexed types, which may have millions of pieces. It adds pieces to `waiting` while they
 * are dense and fit, and returns the first piece that needs the general path. */
static const struct piece *pack_pieces(struct packer *packer, const struct piece *piece,
                                       const struct piece *end, uintptr_t address, int64_t *left) {
    int64_t room = MIN(*left, PACK_PIECE - packer->used), taken = 0;
    struct runs *next = waiting + packer->waiting_count;
    for (end = MIN(end, piece + (GATHERED_RUNS - 1 - packer->waiting_count)); piece < end; piece++) {
        const struct layout *type = piece->type;
        int64_t length = piece->items * type->size, size = length * piece->blocks;
        if (!type->dense || type->extent != type->size || taken + size >= room)
            break;
        *next++ = (struct runs){address + piece->displacement + type->low, length, piece->stride,
                                size ? piece->blocks : 0};
        taken += size;
    }
    packer->waiting_count = next - waiting;
    packer->used += taken;
    *left -= taken;
    return piece;
}

/* The padding of an x87 number is packed as zeros. */
static bool pack_extended(struct packer *packer, uintptr_t start, int64_t length) {
    static const unsigned char zeros[X87_SLOT - X87_BYTES];
    for (int64_t at = 0; at < length; at += X87_SLOT) {
        int64_t value = MIN(length - at, X87_BYTES), padding = MIN(length - at, X87_SLOT) - value;
        if (!pack_bytes(packer, (struct runs){start + at, value, 0, 1}) ||
            !pack_bytes(packer, (struct runs){(uintptr_t)zeros, padding, 0, padding > 0}))
            return false;
    }
    return true;
}

static inline bool pack_from_host(struct packer *packer, struct runs runs, bool extended) {
    return extended ? pack_extended(packer, runs.start, runs.length) : pack_bytes(packer, runs);
}

/* Fetches and packs the queued GPU runs. Their host copies last only until the next fetch, so they are
 * gathered at once. */
static bool pack_queued(struct packer *packer) {
    bool copied = queue.run_count == 0 || device_gather(queue.slices, queue.slice_count);
    for (const struct queued_run *run = queue.runs; copied && run < queue.runs + queue.run_count; run++) {
        uintptr_t copy = (uintptr_t)queue.slices[run->slice].bytes + run->offset;
        copied = pack_from_host(packer, (struct runs){copy, run->length, 0, 1}, run->extended);
    }
    queue.run_count = queue.slice_count = queue.bytes = 0;
    return copied && gather(packer);
}

/* Queues a run of GPU memory. It extends the last slice if possible, since a short gap costs less to copy
 * than to leave out. */
static bool queue_run(struct packer *packer, uintptr_t address, int length, bool extended) {
    if ((queue.run_count == QUEUED_RUNS || queue.slice_count == QUEUED_SLICES ||
         queue.bytes + length > DEVICE_VIEW) &&
        !pack_queued(packer))
        return false;
    const struct device_range *range = device_find(address);
    struct device_slice *last = &queue.slices[MAX(queue.slice_count - 1, 0)];
    if (!range)
        return false;
    if (queue.slice_count == 0 || address < last->start || address > last->end + BRIDGED_GAP ||
        range->facts.start > last->start)
        *(last = &queue.slices[queue.slice_count++]) = (struct device_slice){address, address, NULL};
    queue.bytes += MAX(last->end, address + length) - last->end;
    last->end = MAX(last->end, address + length);
    queue.runs[queue.run_count++] =
        (struct queued_run){queue.slice_count - 1, address - last->start, length, extended};
    return true;
}

static inline bool is_on_host(struct packer *packer, uintptr_t address) {
    if (address >= packer->host_start && address < packer->host_end)
        return true;
    if (device_holds(address))
        return false;
    packer->host_start = address & -MEMORY_PAGE;
    packer->host_end = packer->host_start + MEMORY_PAGE;
    return true;
}

static inline bool pack_after_queued(struct packer *packer, struct runs runs, bool extended) {
    return (queue.run_count == 0 || pack_queued(packer)) && pack_from_host(packer, runs, extended);
}

__attribute__((noinline)) static bool pack_run_of_any_kind(struct packer *packer, uintptr_t start,
                                                           int64_t length, bool extended) {
    if (is_on_host(packer, start))
        return pack_after_queued(packer, (struct runs){start, length, 0, 1}, extended);
    for (int64_t at = 0; at < length; at += DEVICE_VIEW)
        if (!queue_run(packer, start + at, MIN(length - at, DEVICE_VIEW), extended))
            return false;
    return true;
}

static bool pack_runs(void *context, struct runs runs, bool extended) {
    struct packer *packer = context;
    if (is_on_host(packer, runs.start) && is_on_host(packer, runs.start + (runs.count - 1) * runs.stride))
        return pack_after_queued(packer, runs, extended);
    for (int64_t i = 0; i < runs.count; i++)
        if (!pack_run_of_any_kind(packer, runs.start + i * runs.stride, runs.length, extended))
            return false;
    return true;
}

__attribute__((always_inline)) static inline bool
read_dense(uintptr_t start, int64_t length, enum trust trust, pack_sink *sink, void *context) {
    int64_t step = trust != TRUST_CHECKED && device_holds(start) ? DEVICE_VIEW
                   : trust == TRUST_NONE                         ? MEMORY_LONGEST_COPY
                                                                 : length;
    for (int64_t done = 0; done < length; done += step) {
        int64_t count = MIN(length - done, step);
        const char *bytes = memory_view(start + done, count, trust);
        if (!bytes)
            return false;
        for (int64_t at = 0; at < count; at += PACK_PIECE)
            sink(context, bytes + at, MIN(count - at, PACK_PIECE));
    }
    return true;
}

/* Copies all that a segment in GPU memory spans to the host, and points the segment at the copy. It does
 * nothing if little of that span is wanted. */
static void move_to_copy(struct segment *segment, int64_t wanted, struct packer *packer) {
    uintptr_t low = segment_low(segment), span = segment_high(segment) - low;
    if (!device_holds(low) || span > device_find(low)->facts.end - low || span > LARGEST_SPAN ||
        (int64_t)span > SPARSEST * wanted + BRIDGED_GAP)
        return;
    uintptr_t copy = (uintptr_t)device_view(low, span);
    if (!copy)
        return;
    segment->address += copy - low;
    packer->host_start = copy;
    packer->host_end = copy + span;
}

static bool read_scattered(const struct segment *segment, int64_t start, int64_t length, pack_sink *sink,
                           void *context) {
    struct packer packer = {.sink = sink, .context = context};
    struct segment source = *segment;
    move_to_copy(&source, length, &packer);
    queue.run_count = queue.slice_count = queue.bytes = 0;
    struct walk walk = {start, length, pack_runs, &packer, false, device_may_exist() ? NULL : &packer};
    if (!walk_segment(walk, &source) || !pack_queued(&packer))
        return false;
    if (packer.used)
        sink(context, packed, packer.used);
    return true;
}

/* Always inlined, so that the callers in this file get their sinks inlined too. */
__attribute__((always_inline)) inline bool pack_read(const struct segment *segment, int64_t start,
                                                     int64_t length, enum trust trust, pack_sink *sink,
                                                     void *context) {
    if (length == 0)
        return true;
    if (segment_is_dense(segment))
        return read_dense(segment_low(segment) + start, length, trust, sink, context);
    return read_scattered(segment, start, length, sink, context);
}

struct running_digest {
    uint64_t digest;
    int64_t offset;
};

static inline void add_to_digest(void *context, const void *bytes, int64_t length) {
    struct running_digest *running = context;
    running->digest += digest_bytes(bytes, length, running->offset);
    running->offset += length;
}

static bool digest_on_device(const struct segment *segment, int64_t start, int64_t length, int64_t offset,
                             int64_t piece, uint64_t *digests) {
    return length >= DEVICE_KERNEL_FROM && segment_is_dense(segment) &&
           device_digest(segment_low(segment) + start, length, offset, piece, digests);
}

bool pack_digest(const struct segment *segment, int64_t start, int64_t length, int64_t offset,
                 enum trust trust, uint64_t *digest) {
    if (digest_on_device(segment, start, length, offset, length, digest))
        return true;
    struct running_digest running = {.offset = offset};
    bool readable = pack_read(segment, start, length, trust, add_to_digest, &running);
    *digest = running.digest;
    return readable;
}

struct block_digests {
    uint64_t *digests;
    int64_t block_size, offset;
};

static inline void add_to_block(void *context, const void *bytes, int64_t length) {
    struct block_digests *blocks = context;
    for (int64_t at = 0, part; at < length; at += part, blocks->offset += part) {
        uint64_t *digest = &blocks->digests[blocks->offset >> __builtin_ctzl(blocks->block_size)];
        part = MIN(length - at, blocks->block_size);
        *digest = (blocks->offset & (blocks->block_size - 1) ? *digest : 0) +
                  digest_bytes((const char *)bytes + at, part, blocks->offset);
    }
}

bool pack_digest_blocks(const struct segment *segment, int64_t length, int64_t block_size, enum trust trust,
                        uint64_t *digests) {
    return (trust != TRUST_CHECKED && digest_on_device(segment, 0, length, 0, block_size, digests)) ||
           pack_read(segment, 0, length, trust, add_to_block,
                     &(struct block_digests){digests, block_size, 0});
}
