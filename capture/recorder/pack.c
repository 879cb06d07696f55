#include "pack.h"

#include <string.h>

#include "../digest.h"
#include "device/device.h"
#include "safe_copy.h"

enum { X87_BYTES = 10, X87_SLOT = 16 };

/* For datatypes in GPU memory. */
enum {
    QUEUED_RUNS = 4096,
    QUEUED_STRETCHES = 256,
    BRIDGED_GAP = 32 << 10,
    LARGEST_SPAN = 256 << 20,
    SPARSEST = 128, /* bytes copied for each one wanted; the other blocks of a payload use them too */
};

struct walk {
    int64_t skip, left;
    pack_visitor *visit;
    void *context;
    bool refused;
};

static bool walk_run(struct walk *walk, uintptr_t address, int64_t length, bool extended) {
    if (walk->skip >= length) {
        walk->skip -= length;
        return true;
    }
    int64_t count = MIN(length - walk->skip, walk->left);
    walk->refused = !walk->visit(walk->context, address + walk->skip, count, extended);
    walk->skip = 0;
    walk->left -= count;
    return walk->left > 0 && !walk->refused;
}

/* Passes over as many of `count` parts of `size` bytes as lie wholly before the start. */
static int64_t walk_skip(struct walk *walk, int64_t count, int64_t size) {
    int64_t skipped = walk->skip ? MIN(walk->skip / size, count) : 0;
    walk->skip -= skipped * size;
    return skipped;
}

static bool walk_items(struct walk *walk, const struct layout *type, uintptr_t address, int64_t count);

static bool walk_item(struct walk *walk, const struct layout *type, uintptr_t address) {
    if (type->dense)
        return walk_run(walk, address + type->low, type->size, false);
    if (type->piece_count == 0)
        return walk_run(walk, address, type->value_size, type->extended) &&
               walk_run(walk, address + type->index_offset, type->size - type->value_size, false);
    for (const struct piece *piece = type->pieces; piece < type->pieces + type->piece_count; piece++) {
        int64_t block_size = piece->items * piece->type->size;
        if (block_size == 0)
            continue;
        for (int64_t block = walk_skip(walk, piece->blocks, block_size); block < piece->blocks; block++)
            if (!walk_items(walk, piece->type, address + piece->displacement + block * piece->stride,
                            piece->items))
                return false;
    }
    return true;
}

static bool walk_items(struct walk *walk, const struct layout *type, uintptr_t address, int64_t count) {
    if (type->dense && (count == 1 || type->extent == type->size))
        return walk_run(walk, address + type->low, count * type->size, false);
    for (int64_t item = walk_skip(walk, count, type->size); item < count; item++)
        if (!walk_item(walk, type, address + item * type->extent))
            return false;
    return true;
}

bool pack_walk(const struct segment *segment, int64_t start, int64_t length, pack_visitor *visit,
               void *context) {
    struct walk walk = {.skip = start, .left = length, .visit = visit, .context = context};
    if (length > 0)
        walk_items(&walk, segment->type, segment->address, segment->count);
    return !walk.refused;
}

/* Runs in GPU memory wait here until one set of copies can bring them all. */
static struct {
    struct queued_run {
        int stretch, offset, length;
        bool extended;
    } runs[QUEUED_RUNS];
    struct device_stretch stretches[QUEUED_STRETCHES];
    int run_count, stretch_count;
    int64_t bytes;
} queue;

struct packer {
    pack_sink *sink;
    void *context;
    enum trust trust;
    uintptr_t known_start, known_end; /* host memory that has been found fit to read with that trust */
    int64_t used;                     /* of `packed`, counting the bytes that are still to be gathered */
};

static unsigned char packed[PACK_PIECE];

/* Runs that may not be read in place wait here until one safe copy can pack them all. */
static struct {
    struct runs runs[QUEUED_RUNS];
    size_t count, bytes;
} ungathered;

static bool gather(const struct packer *packer) {
    size_t count = ungathered.count, bytes = ungathered.bytes;
    ungathered.count = ungathered.bytes = 0;
    return count == 0 || safe_gather(packed + packer->used - bytes, ungathered.runs, count);
}

static bool pack_bytes(struct packer *packer, const unsigned char *bytes, int64_t length, bool in_place) {
    for (int64_t count; length > 0; bytes += count, length -= count) {
        count = MIN(length, PACK_PIECE - packer->used);
        bool must_gather = ungathered.count >= (in_place ? 1 : QUEUED_RUNS);
        if (must_gather && !gather(packer))
            return false;
        if (in_place) {
            memcpy(packed + packer->used, bytes, count);
        } else {
            ungathered.runs[ungathered.count++] = (struct runs){(uintptr_t)bytes, count, 0, 1};
            ungathered.bytes += count;
        }
        packer->used += count;
        if (packer->used < PACK_PIECE)
            continue;
        if (!gather(packer))
            return false;
        packer->sink(packer->context, packed, PACK_PIECE);
        packer->used = 0;
    }
    return true;
}

static bool pack_elements(struct packer *packer, const unsigned char *bytes, int64_t length, bool extended,
                          bool in_place) {
    static const unsigned char padding[X87_SLOT - X87_BYTES];
    if (!extended)
        return pack_bytes(packer, bytes, length, in_place);
    for (int64_t at = 0; at < length; at += X87_SLOT)
        if (!pack_bytes(packer, bytes + at, MIN(length - at, X87_BYTES), in_place) ||
            !pack_bytes(packer, padding, MIN(length - at, X87_SLOT) - X87_BYTES, in_place))
            return false;
    return true;
}

static bool pack_queued(struct packer *packer) {
    bool copied = queue.run_count == 0 || device_gather(queue.stretches, queue.stretch_count);
    for (const struct queued_run *run = queue.runs; copied && run < queue.runs + queue.run_count; run++)
        copied = pack_elements(packer, queue.stretches[run->stretch].bytes + run->offset, run->length,
                               run->extended, true);
    queue.run_count = queue.stretch_count = queue.bytes = 0;
    return copied;
}

/* A short gap costs less to copy than to leave out. */
static bool queue_run(struct packer *packer, uintptr_t address, int length, bool extended) {
    if ((queue.run_count == QUEUED_RUNS || queue.stretch_count == QUEUED_STRETCHES ||
         queue.bytes + length > DEVICE_VIEW) &&
        !pack_queued(packer))
        return false;
    const struct device_range *range = device_find(address);
    struct device_stretch *last = &queue.stretches[MAX(queue.stretch_count - 1, 0)];
    if (!range)
        return false;
    if (queue.stretch_count == 0 || address < last->start || address > last->end + BRIDGED_GAP ||
        range->facts.start > last->start)
        *(last = &queue.stretches[queue.stretch_count++]) = (struct device_stretch){address, address, NULL};
    queue.bytes += MAX(last->end, address + length) - last->end;
    last->end = MAX(last->end, address + length);
    queue.runs[queue.run_count++] =
        (struct queued_run){queue.stretch_count - 1, address - last->start, length, extended};
    return true;
}

static bool pack_run(void *context, uintptr_t address, int64_t length, bool extended) {
    struct packer *packer = context;
    bool in_place = packer->trust != TRUST_NONE;
    if (address < packer->known_start || address + length > packer->known_end) {
        packer->known_start = packer->known_end = 0;
        if (device_holds(address)) {
            for (int64_t at = 0; at < length; at += DEVICE_VIEW)
                if (!queue_run(packer, address + at, MIN(length - at, DEVICE_VIEW), extended))
                    return false;
            return true;
        }
        if (!pack_queued(packer) || (in_place && !memory_readable(address, length, packer->trust)))
            return false;
        packer->known_start = address & -MEMORY_PAGE;
        packer->known_end = (address + length + MEMORY_PAGE - 1) & -MEMORY_PAGE;
    }
    return pack_elements(packer, (const unsigned char *)address, length, extended, in_place);
}

static bool read_dense(uintptr_t start, int64_t length, enum trust trust, pack_sink *sink, void *context) {
    int64_t step = device_holds(start) ? DEVICE_VIEW : trust == TRUST_NONE ? MEMORY_LONGEST_COPY : length;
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

/* Moves a segment in GPU memory onto a copy of all that it spans, unless little of that is wanted. */
static void move_to_copy(struct segment *segment, int64_t wanted, struct packer *packer) {
    uintptr_t low = segment_low(segment), span = segment_high(segment) - low;
    if (!device_holds(low) || span > device_find(low)->facts.end - low || span > LARGEST_SPAN ||
        (int64_t)span > SPARSEST * wanted + BRIDGED_GAP)
        return;
    uintptr_t copy = (uintptr_t)device_view(low, span);
    if (!copy)
        return;
    segment->address += copy - low;
    packer->trust = TRUST_IN_USE;
    packer->known_start = copy;
    packer->known_end = copy + span;
}

bool pack_read(const struct segment *segment, int64_t start, int64_t length, enum trust trust,
               pack_sink *sink, void *context) {
    if (length == 0)
        return true;
    if (segment_is_dense(segment))
        return read_dense(segment_low(segment) + start, length, trust, sink, context);
    struct packer packer = {.sink = sink, .context = context, .trust = trust};
    struct segment source = *segment;
    move_to_copy(&source, length, &packer);
    queue.run_count = queue.stretch_count = queue.bytes = ungathered.count = ungathered.bytes = 0;
    if (!pack_walk(&source, start, length, pack_run, &packer) || !pack_queued(&packer) || !gather(&packer))
        return false;
    if (packer.used)
        sink(context, packed, packer.used);
    return true;
}

struct running_digest {
    uint64_t digest;
    int64_t offset;
};

static void add_to_digest(void *context, const void *bytes, int64_t length) {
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

static void add_to_block(void *context, const void *bytes, int64_t length) {
    struct block_digests *blocks = context;
    uint64_t *digest = &blocks->digests[blocks->offset / blocks->block_size];
    *digest =
        (blocks->offset % blocks->block_size ? *digest : 0) + digest_bytes(bytes, length, blocks->offset);
    blocks->offset += length;
}

bool pack_digest_blocks(const struct segment *segment, int64_t length, int64_t block_size, enum trust trust,
                        uint64_t *digests) {
    return digest_on_device(segment, 0, length, 0, block_size, digests) ||
           pack_read(segment, 0, length, trust, add_to_block,
                     &(struct block_digests){digests, block_size, 0});
}
