/* A changed block is recorded in the first of these forms that the budgets allow:
 *
 * 1. Patches, which hold only the changed bytes, if few words changed and half of the budget is gone. A
 *    program that puts words all over a window changes a block with each, and whole blocks would soon
 *    spend the rest.
 * 2. Its bytes. A block in which few words change gets them even past the budget, so that patches can
 *    follow.
 * 3. Its digest, with a sketch.
 * 4. Its digest.
 *
 * Patches and sketches say which words changed, so the target keeps a fixed number of blocks' earlier
 * contents. */
#include "changed_blocks.h"

#include <string.h>

#include "../sketch/sketch.h"
#include "evidence.h"
#include "window_scan.h"

enum {
    COPIES = 8192,
    WORD = 8,
    PATCH_COST = 72, /* bytes of overhead for a patch; a shorter gap is cheaper to include */
    MAX_PATCHED_BYTES = DIGEST_BLOCK / 4,
    /* A longer run of changed blocks gets urgent sketches only at its ends. It is usually the target's own
     * array, with halos at either end, or a long access that has aligned digests. */
    LONGEST_URGENT_RUN = 18,
};

/* A direct-mapped cache of the last contents of blocks. */
static struct copy {
    int64_t region, offset;
    uint64_t digest;
    bool is_in_trace; /* the trace has these bytes, so a patch can build on them */
    unsigned char bytes[DIGEST_BLOCK];
} * copies;

struct block {
    const struct changed_blocks *all;
    int index;
    int64_t offset, length;
    const unsigned char *bytes, *before; /* the contents now and earlier; either may be NULL */
    bool before_is_in_trace;
};

struct patches {
    struct {
        int start, end;
    } runs[DIGEST_BLOCK / PATCH_COST + 1];
    int count, cost;
};

/* The form in which a block is recorded. With no field set, it gets only its digest. */
struct keeping {
    bool is_patched, has_bytes, has_sketch;
};

static struct copy *copy_of(const struct block *block) {
    if (!copies)
        copies = recorder_allocate(COPIES, sizeof *copies);
    /* Adjacent blocks get adjacent slots. The hash keeps blocks that are a power of two apart from
     * colliding more often than others. */
    int64_t number = block->offset / DIGEST_BLOCK;
    return &copies[(digest_fold(0, block->all->region->id, number / COPIES) + number) % COPIES];
}

/* Sets block->before if the earlier contents are cached or were zeros. */
static void find_bytes_before(struct block *block) {
    static const unsigned char zeros[DIGEST_BLOCK];
    const struct copy *copy = copy_of(block);
    uint64_t digest = block->all->earlier_digests[block->index];
    if (copy->region == block->all->region->id && copy->offset == block->offset && copy->digest == digest) {
        block->before = copy->bytes;
        block->before_is_in_trace = copy->is_in_trace;
    } else if (digest == digest_zeros(block->length, block->offset)) {
        block->before = zeros;
        block->before_is_in_trace = true;
    }
}

static void keep_copy(const struct block *block, bool is_in_trace) {
    const struct allocation *region = block->all->region;
    if (block->all->is_first_snapshot && region->end - region->start > COPIES * DIGEST_BLOCK)
        return;
    struct copy *copy = copy_of(block);
    copy->region = region->id;
    copy->offset = block->offset;
    copy->digest = block->all->digests[block->index];
    copy->is_in_trace = is_in_trace;
    memcpy(copy->bytes, block->bytes, block->length);
}

static struct journal_snapshot snapshot_of(const struct changed_blocks *all, enum part part, int64_t offset,
                                           int64_t length) {
    return (struct journal_snapshot){.owner = all->region->id,
                                     .side = SIDE_EXPOSED,
                                     .part = part,
                                     .offset = offset,
                                     .length = length,
                                     .marks = all->marks};
}

/* Finds the changed ranges of a block. Returns false if too many words changed, or the earlier contents
 * are unknown. */
static bool find_patches(const struct block *block, struct patches *patches) {
    int changed = patches->count = patches->cost = 0;
    if (!block->before)
        return false;
    for (int at = 0; at < block->length && changed <= MAX_PATCHED_BYTES; at += WORD) {
        while (at % MEMORY_LINE == 0 && at + MEMORY_LINE < block->length &&
               memory_is_same_line(block->before + at, block->bytes + at))
            at += MEMORY_LINE;
        int length = MIN(block->length - at, WORD);
        bool is_same = length == WORD ? memcmp(block->before + at, block->bytes + at, WORD) == 0
                                      : memcmp(block->before + at, block->bytes + at, length) == 0;
        if (is_same)
            continue;
        if (patches->count == 0 || at - patches->runs[patches->count - 1].end > PATCH_COST)
            patches->runs[patches->count++].start = at;
        patches->runs[patches->count - 1].end = at + length;
        changed += WORD;
    }
    for (int i = 0; i < patches->count; i++)
        patches->cost += PATCH_COST + patches->runs[i].end - patches->runs[i].start;
    return changed <= MAX_PATCHED_BYTES;
}

static void write_patches(const struct block *block, const struct patches *patches) {
    for (int i = 0; i < patches->count; i++) {
        int start = patches->runs[i].start, length = patches->runs[i].end - start;
        struct journal_snapshot patch = snapshot_of(block->all, PART_PATCH, block->offset + start, length);
        patch.digest = block->all->digests[block->index];
        patch.data = evidence_keep_copy(block->bytes + start, length, BUDGET_WORDS);
        evidence_write(&patch);
    }
}

/* Whether the budget for windows has ever been less than half full. */
static bool is_short_of_bytes(void) {
    static bool is_short;
    is_short = is_short || !evidence_can_keep(BUDGET_RMA, recorder.budget / 2);
    return is_short;
}

/* Whether the checker is likely to need the block's sketch: if it is near an end of its run, or at an
 * offset that this rank accessed itself. A run that ends at a chunk boundary may continue, so only one
 * block there counts. */
static bool is_urgent(const struct block *block) {
    const struct changed_blocks *all = block->all;
    int64_t end = all->offset + all->length;
    int count = (all->length + DIGEST_BLOCK - 1) / DIGEST_BLOCK;
    int at_start = all->offset % CHUNK || all->offset == 0 ? LONGEST_URGENT_RUN : 1;
    int at_end = end % CHUNK || end == region_size(all->region) ? LONGEST_URGENT_RUN : 1;
    return count <= LONGEST_URGENT_RUN || block->index < at_start || block->index >= count - at_end ||
           own_accesses_touch(&all->region->state->own_accesses, block->offset,
                              block->offset + block->length);
}

static struct keeping choose_encoding(const struct block *block, struct patches *patches) {
    const struct changed_blocks *all = block->all;
    if (!block->bytes || recorder.level != LEVEL_AUTO)
        return (struct keeping){.has_bytes = block->bytes && recorder.level == LEVEL_FULL};
    bool is_sparse = is_short_of_bytes() && find_patches(block, patches);
    if (is_sparse && block->before_is_in_trace && evidence_afford_sketch(patches->cost, true))
        return (struct keeping){.is_patched = true};
    /* A first snapshot leaves some of the budget for the blocks that will turn out to change. */
    bool may_pay = !all->is_first_snapshot || evidence_can_keep(BUDGET_RMA, recorder.budget / 8);
    struct keeping form = {.has_bytes = (may_pay && evidence_pay(BUDGET_RMA, block->length)) ||
                                        (is_sparse && evidence_afford_sketch(block->length, true))};
    bool bytes_tell_all = form.has_bytes && (block->before_is_in_trace || !block->before);
    form.has_sketch =
        !bytes_tell_all && evidence_afford_sketch(sizeof(struct block_sketch), is_urgent(block));
    return form;
}

/* Writes the blocks from `first` up to `end`, which have one form. */
static void write_run(const struct changed_blocks *all, int first, int end, struct keeping form,
                      const struct block_sketch *sketches) {
    if (first == end || form.is_patched)
        return;
    int64_t start = first * DIGEST_BLOCK, length = MIN(end * DIGEST_BLOCK, all->length) - start;
    struct journal_snapshot snapshot =
        snapshot_of(all, form.has_bytes ? PART_CHANGED : PART_CHANGED_DIGESTS, all->offset + start, length);
    for (int i = first; i < end; i++)
        snapshot.digest += all->digests[i];
    snapshot.data = form.has_bytes
                        ? evidence_keep_copy(all->bytes + start, length, BUDGET_WORDS)
                        : evidence_keep_copy(all->digests + first, 8 * (end - first), BUDGET_WORDS);
    evidence_write(&snapshot);
    if (form.has_sketch)
        evidence_write_sketch(snapshot_of(all, PART_BLOCK_SKETCHES, snapshot.offset, length),
                              sketches + first, (end - first) * sizeof *sketches);
}

void changed_blocks_write(const struct changed_blocks *all) {
    static struct block_sketch sketches[CHANGED_BLOCKS_MAX];
    bool keeps_copies = all->bytes && recorder.level == LEVEL_AUTO;
    struct keeping of_run = {0};
    int first = 0, index = 0;
    for (int64_t at = 0; at < all->length; at += DIGEST_BLOCK, index++) {
        struct block block = {.all = all,
                              .index = index,
                              .offset = all->offset + at,
                              .length = MIN(all->length - at, DIGEST_BLOCK),
                              .bytes = all->bytes ? all->bytes + at : NULL};
        if (keeps_copies)
            find_bytes_before(&block);
        struct patches patches = {.count = 0};
        struct keeping form = choose_encoding(&block, &patches);
        if (memcmp(&form, &of_run, sizeof form) != 0) {
            write_run(all, first, index, of_run, sketches);
            first = index;
            of_run = form;
        }
        if (form.is_patched)
            write_patches(&block, &patches);
        if (form.has_sketch)
            sketch_block(block.bytes, block.before, block.length, &sketches[index]);
        if (keeps_copies)
            keep_copy(&block, form.is_patched || form.has_bytes);
    }
    write_run(all, first, index, of_run, sketches);
}
