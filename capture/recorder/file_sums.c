/* A sum is the bytes at their offsets, read as one little-endian number, modulo a prime. */
#include "file_sums.h"

#include <stdlib.h>
#include <string.h>

#include "../digest.h"
#include "evidence.h"

/* It has 57 bits, so that the products of a block's words add up in 128. */
#define PRIME 0x13c6ef372fe98c7u

enum { BLOCK = 1024, SMALLEST_CELL = 4 << 10, MAX_CELLS = 4096 };

/* How many bytes of the buffer are read at a time. Each read of a scattered buffer has to find its place
 * in the datatype again, so those reads are long. */
enum { DENSE_READ = 128 << 10, SCATTERED_READ = 8 << 20 };

typedef unsigned __int128 wide;

/* Returns 256 to the power of `offset`, modulo PRIME: the weight of the byte at that offset. */
static uint64_t power_of(int64_t offset) {
    uint64_t power = 1;
    for (uint64_t square = 256; offset > 0; offset >>= 1, square = (wide)square * square % PRIME)
        if (offset & 1)
            power = (wide)power * square % PRIME;
    return power;
}

static uint64_t block_sum(const unsigned char *bytes, int64_t length) {
    static uint64_t weights[BLOCK / 8];
    for (int i = 0; !weights[BLOCK / 8 - 1]; i++)
        weights[i] = power_of(8 * i);
    wide sum = 0;
    uint64_t word;
    int64_t words = length / 8;
#pragma GCC unroll 4
    for (int64_t i = 0; i < words; i++) {
        memcpy(&word, bytes + 8 * i, 8);
        sum += (wide)word * weights[i];
    }
    word = 0;
    for (int64_t i = length; i-- > 8 * words;)
        word = word << 8 | bytes[i];
    return (word ? sum + (wide)word * weights[words] : sum) % PRIME;
}

struct summing {
    struct file_sums *sums;
    int64_t first_cell;
    /* The last block's offset, and the last distance between blocks, each with its power_of. Distances
     * repeat, so the next power mostly takes one multiplication. */
    int64_t offset, step;
    uint64_t power, step_power;

    /* `room` holds bytes of the buffer, of which those from `next` up to `end` are not summed yet. `read`
     * counts all bytes that have been read. */
    const struct segment *buffer;
    enum trust trust;
    unsigned char *room, *next, *end;
    int64_t room_size, read;
    int64_t reversed; /* the size of the values whose bytes the file has in reverse order, or 1 */
};

static void keep_bytes(void *context, const void *bytes, int64_t length) {
    struct summing *s = context;
    memcpy(s->end, bytes, length);
    s->end += length;
}

static bool read_more(struct summing *s) {
    int64_t start = s->read, length = MIN(s->sums->length - start, s->room_size);
    s->next = s->end = s->room;
    s->read += length;
    /* The end of a file may cut through a value, whose bytes are then in the wrong order. */
    if (length <= 0 || length % s->reversed != 0 ||
        !pack_read(s->buffer, start, length, s->trust, keep_bytes, s))
        return false;
    for (unsigned char *value = s->room; s->reversed > 1 && value < s->end; value += s->reversed)
        for (unsigned char *low = value, *high = value + s->reversed - 1; low < high; low++, high--) {
            unsigned char byte = *low;
            *low = *high;
            *high = byte;
        }
    return true;
}

static bool add_run(struct summing *s, int64_t offset, int64_t end) {
    for (int64_t length; offset < end; offset += length, s->next += length) {
        uint64_t cell = (offset >> __builtin_ctzl(s->sums->cell_size)) - s->first_cell;
        if (cell >= (uint64_t)s->sums->count || (s->next == s->end && !read_more(s)))
            return false;
        length = MIN(MIN(end - offset, BLOCK - offset % BLOCK), s->end - s->next);
        if (offset - s->offset != s->step)
            s->step_power = power_of(s->step = offset - s->offset);
        s->power = (wide)s->power * s->step_power % PRIME;
        s->offset = offset;
        s->sums->cells[cell] = (s->sums->cells[cell] + (wide)s->power * block_sum(s->next, length)) % PRIME;
    }
    return true;
}

static bool add_runs(void *context, struct runs runs, bool extended) {
    (void)extended;
    for (int64_t i = 0, offset = runs.start; i < runs.count; i++, offset += runs.stride)
        if (!add_run(context, offset, offset + runs.length))
            return false;
    return true;
}

/* Returns the size of the values whose bytes are reversed in the file, or 1. external32 is big-endian, and
 * the checker uses these sums only for types that it changes in no other way. */
static int64_t reversed_size(const struct file_view *view, const struct layout *type) {
    if (view->representation != REPRESENTATION_EXTERNAL32 || !type->element)
        return 1;
    enum shape shape = type->element->shape;
    return shape == SHAPE_COMPLEX || shape == SHAPE_TWIN ? type->unit / 2 : type->unit;
}

void file_sums_take(struct file_sums *sums, const struct file_view *view, int64_t start,
                    const struct segment *buffer, int64_t length, enum trust trust) {
    *sums = (struct file_sums){.taken = length == 0, .length = length, .cell_size = SMALLEST_CELL};
    int64_t end = file_view_end_offset(view, start, length);
    if (end == UNKNOWN_OFFSET)
        return;
    /* Widen the cells until their number is in proportion to the bytes, which matters for a sparse access. */
    int64_t first = file_view_offset(view, start), most = MIN(length / 256 + 16, MAX_CELLS);
    while ((end - first) / sums->cell_size > most)
        sums->cell_size *= 2;
    struct summing s = {.sums = sums,
                        .first_cell = first / sums->cell_size,
                        .power = 1,
                        .step_power = 1,
                        .buffer = buffer,
                        .trust = trust,
                        .reversed = reversed_size(view, buffer->type),
                        .room_size = MIN(length, segment_is_dense(buffer) ? DENSE_READ : SCATTERED_READ)};
    sums->count = (end - 1) / sums->cell_size - s.first_cell + 1;
    sums->cells = recorder_allocate(sums->count, sizeof *sums->cells);
    s.room = malloc(s.room_size);
    sums->taken = s.room && file_view_walk(view, start, length, add_runs, &s);
    free(s.room);
}

void file_sums_write(struct file_sums *sums, int64_t owner) {
    int64_t size = sums->count * sizeof *sums->cells;
    if (sums->taken)
        evidence_write(&(struct journal_snapshot){
            .owner = owner,
            .side = SIDE_COMPARE,
            .part = PART_FILE_SUMS,
            .offset = sums->length,
            .length = size,
            .digest = digest_bytes(sums->cells, size, 0),
            .changed = sums->cell_size,
            .data = size > 0 ? evidence_keep_copy(sums->cells, size, BUDGET_WORDS) : NO_DATA});
    free(sums->cells);
    *sums = (struct file_sums){0};
}
