#include "descriptor.h"

#include <string.h>

#include "cached_malloc.h"
#include "map.h"
#include "transfer.h"

enum {
    MAX_DESCRIPTORS = 1024,
    FILTER_WORDS = MAX_DESCRIPTORS / 2,
    MAX_OUTPUTS = 2,
    /* A cached transfer holds on to copies of its buffers. Also, reading a longer buffer takes far more
     * time than describing it. */
    MAX_BUFFER_BYTES = 16 << 10,
};

struct descriptor {
    uint64_t key, serial;
    struct descriptor *next;
    struct transfer *transfer;
    void *subject;
    int64_t window;
    int64_t field[FIELD_COUNT];
    int output_count;
    struct call_output outputs[MAX_OUTPUTS];
};

static struct map descriptors;
/* The descriptors without and with a derived datatype. */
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

NOINLINE void descriptors_drop_typed(void) { drop(&typed); }

COLD static void drop_all(void) {
    drop(&untyped);
    drop(&typed);
    are_outdated = false;
}

/* Adds the key to a Bloom filter, and returns whether it was there. This keeps calls that are made only
 * once out of the cache. The filter is cleared all at once: if keys displaced each other, two calls of a
 * loop might never get descriptors. */
static bool was_seen(uint64_t key) {
    static uint64_t filter[FILTER_WORDS], key_count;
    key_count++;
    if (key_count % MAX_DESCRIPTORS == 0)
        memset(filter, 0, sizeof filter);
    uint64_t *slot = &filter[key % FILTER_WORDS], bits = 1ull << (key >> 58) | 1ull << (key >> 52 & 63);
    bool has_bits = (*slot & bits) == bits;
    *slot |= bits;
    return has_bits;
}

bool descriptor_lookup(struct call *call, uint64_t key) {
    /* With a GPU, each call must check whether its buffer is still in the same allocation. */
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
    bool is_long = buffers && MAX(buffers[SIDE_SEND].size, buffers[SIDE_RECV].size) > MAX_BUFFER_BYTES;
    return !is_long && call->event.arg_count == 0 && call->output_count <= MAX_OUTPUTS;
}

NOINLINE void descriptor_store(struct call *call) {
    static uint64_t last_serial;
    if (!fits(call))
        return;
    if (descriptors.count == MAX_DESCRIPTORS)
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
