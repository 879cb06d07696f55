#include "patch.h"

#include <string.h>

#include "../digest.h"

enum {
    REMEMBERED_BLOCKS = 8192,
    WORD = 8,
    PATCH_COST = 72, /* of a snapshot; a shorter gap between changes is cheaper to include */
    MOST_CHANGED = DIGEST_BLOCK / 4,
    SNAPSHOT_ALLOWANCE = 32 << 10,
};

static struct remembered {
    int64_t region, offset;
    uint64_t digest;
    unsigned char bytes[DIGEST_BLOCK];
} * blocks;

bool patches_wanted(void) {
    static bool wanted;
    wanted = wanted || (recorder.level == LEVEL_AUTO && !evidence_can_keep(BUDGET_RMA, recorder.budget / 2));
    return wanted && recorder.budget > 0;
}

static struct remembered *place_of(const struct journal_snapshot *block) {
    if (!blocks)
        blocks = recorder_allocate(REMEMBERED_BLOCKS, sizeof *blocks);
    return &blocks[(digest_mix(block->owner) + block->offset / DIGEST_BLOCK) % REMEMBERED_BLOCKS];
}

void patch_remember(const struct journal_snapshot *block, const unsigned char *bytes) {
    struct remembered *place = place_of(block);
    place->region = block->owner;
    place->offset = block->offset;
    place->digest = block->digest;
    memcpy(place->bytes, bytes, block->length);
}

static const unsigned char *bytes_before(const struct journal_snapshot *block, uint64_t digest) {
    static const unsigned char zeros[DIGEST_BLOCK];
    const struct remembered *place = place_of(block);
    if (place->region == block->owner && place->offset == block->offset && place->digest == digest)
        return place->bytes;
    return digest == digest_zeros(block->length, block->offset) ? zeros : NULL;
}

static bool afford(int64_t cost) {
    static uint64_t boundary;
    static int64_t allowance;
    if (boundary != recorder.boundary)
        allowance = SNAPSHOT_ALLOWANCE;
    boundary = recorder.boundary;
    return (allowance -= cost) >= 0;
}

bool patch_write(const struct journal_snapshot *block, const unsigned char *bytes, uint64_t earlier) {
    const unsigned char *before = bytes_before(block, earlier);
    struct {
        int start, end;
    } runs[DIGEST_BLOCK / PATCH_COST + 1];
    int count = 0, changed = 0, cost = 0;
    if (!before || block->length % WORD != 0)
        return false;
    for (int at = 0; at < block->length && changed <= MOST_CHANGED; at += WORD) {
        if (memcmp(before + at, bytes + at, WORD) == 0)
            continue;
        if (count == 0 || at - runs[count - 1].end > PATCH_COST)
            runs[count++].start = at;
        runs[count - 1].end = at + WORD;
        changed += WORD;
    }
    for (int i = 0; i < count; i++)
        cost += PATCH_COST + runs[i].end - runs[i].start;
    if (changed > MOST_CHANGED || !afford(cost))
        return false;
    for (int i = 0; i < count; i++) {
        struct journal_snapshot patch = *block;
        patch.part = PART_PATCH;
        patch.offset += runs[i].start;
        patch.length = runs[i].end - runs[i].start;
        patch.data = evidence_keep_copy(bytes + runs[i].start, patch.length, BUDGET_SAMPLES);
        evidence_write(&patch);
    }
    patch_remember(block, bytes);
    return true;
}
