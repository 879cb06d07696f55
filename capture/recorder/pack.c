#include "pack.h"

#include <string.h>

#include "../digest.h"

enum { X87_BYTES = 10, X87_SLOT = 16 };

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

struct packer {
    pack_sink *sink;
    void *context;
    enum trust trust;
    uintptr_t readable_start, readable_end;
    int64_t used;
};

static unsigned char packed[PACK_PIECE];

static void pack_bytes(struct packer *packer, const unsigned char *bytes, int64_t length) {
    for (int64_t count; length > 0; bytes += count, length -= count) {
        count = MIN(length, PACK_PIECE - packer->used);
        memcpy(packed + packer->used, bytes, count);
        if ((packer->used += count) == PACK_PIECE) {
            packer->sink(packer->context, packed, PACK_PIECE);
            packer->used = 0;
        }
    }
}

static bool pack_run(void *context, uintptr_t address, int64_t length, bool extended) {
    struct packer *packer = context;
    if (address < packer->readable_start || address + length > packer->readable_end) {
        if (!memory_readable(address, length, packer->trust))
            return false;
        packer->readable_start = address & -MEMORY_PAGE;
        packer->readable_end = (address + length + MEMORY_PAGE - 1) & -MEMORY_PAGE;
    }
    if (!extended) {
        pack_bytes(packer, (const unsigned char *)address, length);
        return true;
    }
    for (int64_t at = 0; at < length; at += X87_SLOT) {
        unsigned char slot[X87_SLOT] = {0};
        memcpy(slot, (const char *)address + at, MIN(length - at, X87_BYTES));
        pack_bytes(packer, slot, MIN(length - at, X87_SLOT));
    }
    return true;
}

bool pack_read(const struct segment *segment, int64_t start, int64_t length, enum trust trust,
               pack_sink *sink, void *context) {
    if (length == 0)
        return true;
    if (segment_is_dense(segment)) {
        const char *bytes = (const char *)segment_low(segment) + start;
        if (!memory_readable((uintptr_t)bytes, length, trust))
            return false;
        for (int64_t at = 0; at < length; at += PACK_PIECE)
            sink(context, bytes + at, MIN(length - at, PACK_PIECE));
        return true;
    }
    struct packer packer = {.sink = sink, .context = context, .trust = trust};
    if (!pack_walk(segment, start, length, pack_run, &packer))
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

bool pack_digest(const struct segment *segment, int64_t start, int64_t length, int64_t offset,
                 enum trust trust, uint64_t *digest) {
    struct running_digest running = {.offset = offset};
    bool readable = pack_read(segment, start, length, trust, add_to_digest, &running);
    *digest = running.digest;
    return readable;
}
