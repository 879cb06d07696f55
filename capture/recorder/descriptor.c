#include "descriptor.h"

#include <string.h>

#include "cached_malloc.h"
#include "map.h"
#include "transfer.h"

enum {
    MOST_DESCRIPTORS = 1024,
    FILTER_WORDS = MOST_DESCRIPTORS / 2,
    MOST_OUTPUTS = 2,
    /* A transfer holds copies of its buffers, and reading longer ones takes far more than describing them. */
    MOST_BYTES = 16 << 10,
};

struct descriptor {
    uint64_t key, serial;
    struct descriptor *next;
    struct transfer *transfer;
    void *subject;
    int64_t window;
    int64_t field[FIELD_COUNT];
    int output_count;
    struct call_output outputs[MOST_OUTPUTS];
};

static struct map descriptors;
static struct descriptor *untyped, *typed;
static bool are_outdated;

static void drop(struct descriptor **list) {
    while (*list) {
        struct descriptor *descriptor = *list;
        *list = descriptor->next;
        map_remove(&descriptors, descriptor->key);
        if (descriptor->transfer)
            transfer_release(descriptor->transfer);
        cached_free(descriptor);
    }
}

void descriptors_outdate(void) { are_outdated = true; }

APART void descriptors_drop_typed(void) { drop(&typed); }

RARE static void drop_all(void) {
    drop(&untyped);
    drop(&typed);
    are_outdated = false;
}

/* A call that is never made again only leaves its key in this Bloom filter. The keys are forgotten all at
 * once, since two calls of a loop that displaced each other's would never get a descriptor. */
static bool was_seen(uint64_t key) {
    static uint64_t filter[FILTER_WORDS], key_count;
    key_count++;
    if (key_count % MOST_DESCRIPTORS == 0)
        memset(filter, 0, sizeof filter);
    uint64_t *slot = &filter[key % FILTER_WORDS], bits = 1ull << (key >> 58) | 1ull << (key >> 52 & 63);
    bool has_bits = (*slot & bits) == bits;
    *slot |= bits;
    return has_bits;
}

bool descriptor_recall(struct call *call, uint64_t key) {
    /* Each call must ask whether a GPU's memory is still the same allocation. */
    if (device_may_exist())
        return false;
    if (are_outdated)
        drop_all();
    const struct descriptor *descriptor = map_get(&descriptors, key);
    if (!descriptor) {
        call->key = was_seen(key) ? key : 0;
        return false;
    }
    if (descriptor->transfer && !transfer_reuse(descriptor->transfer))
        return false;
    call->transfer = descriptor->transfer;
    call->subject = descriptor->subject;
    call->window = descriptor->window;
    call->output_count = descriptor->output_count;
    memcpy(call->outputs, descriptor->outputs, sizeof descriptor->outputs);
    memcpy(call->event.field, descriptor->field, sizeof descriptor->field);
    call->event.descriptor = descriptor->serial;
    return true;
}

static bool fits(const struct call *call) {
    const struct buffer *buffers = call->transfer ? call->transfer->buffers : NULL;
    bool is_long = buffers && MAX(buffers[SIDE_SEND].size, buffers[SIDE_RECV].size) > MOST_BYTES;
    return !is_long && call->event.arg_count == 0 && call->output_count <= MOST_OUTPUTS;
}

APART void descriptor_keep(struct call *call) {
    static uint64_t last_serial;
    if (!fits(call))
        return;
    if (descriptors.count == MOST_DESCRIPTORS)
        drop_all();
    struct descriptor **list = call->has_derived_type ? &typed : &untyped,
                      *descriptor = cached_malloc(sizeof *descriptor);
    *descriptor = (struct descriptor){.key = call->key,
                                      .serial = ++last_serial,
                                      .next = *list,
                                      .transfer = call->transfer,
                                      .subject = call->subject,
                                      .window = call->window,
                                      .output_count = call->output_count};
    memcpy(descriptor->outputs, call->outputs, call->output_count * sizeof *call->outputs);
    memcpy(descriptor->field, call->event.field, sizeof descriptor->field);
    if (call->transfer)
        call->transfer->references++;
    *list = descriptor;
    map_put(&descriptors, call->key, descriptor);
}
