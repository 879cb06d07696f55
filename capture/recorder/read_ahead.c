#include "read_ahead.h"

#include "allocation.h"

/* One-sided operations get no prefetch, since any extra read can hide one that is late. */
static bool is_eligible(const struct buffer *buffer) {
    return buffer->size > 0 && buffer->memory == MEMORY_DEVICE && !transfer_of(buffer)->one_sided &&
           buffer->segment_count == 1 && !buffer->listed && segment_is_dense(&buffer->first);
}

/* Predicts whether buffer.c will read the whole buffer at this moment. */
static bool needs_payload(const struct buffer *buffer, enum moment moment) {
    bool is_affordable = evidence_can_read(device_read_cost(buffer->size, buffer->memory), true);
    if (buffer->side == SIDE_RECV)
        return moment == MOMENT_COMPLETION || is_affordable;
    bool is_watched = buffer->seen.known && !buffer->seen.changed && !buffer->read_once;
    if (moment == MOMENT_WAIT)
        return is_watched && is_affordable && buffer->size <= BUFFER_MAX_HISTORY;
    return moment == MOMENT_POST || is_watched;
}

static void queue_reads(const struct buffer *buffer, enum moment moment) {
    if (!is_eligible(buffer))
        return;
    uintptr_t start = segment_low(&buffer->first);
    bool is_destination = buffer->side == SIDE_RECV, has_payload = needs_payload(buffer, moment);
    bool has_heads = moment == (is_destination ? MOMENT_COMPLETION : MOMENT_POST);
    if (buffer->size < DEVICE_KERNEL_FROM && (has_payload || is_destination))
        device_queue_view(start, buffer->size);
    else if (has_payload)
        device_queue_digest(start, buffer->size);
    if (has_heads || (is_destination && start % MEMORY_PAGE != 0))
        device_queue_view(start, MIN(buffer->size, HEAD_SIZE));
    if (is_destination && (start + buffer->size) % MEMORY_PAGE != 0)
        device_queue_view(start + buffer->size - 1, 1);
    const struct allocation *allocation = has_heads ? allocation_known(start) : NULL;
    if (allocation)
        device_queue_view(allocation->start, MIN(buffer->size, HEAD_SIZE));
}

NOINLINE void read_ahead_buffer(const struct buffer *buffer, enum moment moment) {
    queue_reads(buffer, moment);
    device_read_queued();
}

NOINLINE void read_ahead_transfers(struct transfer *const *transfers, int64_t count, enum moment moment) {
    for (int64_t i = 0; i < count; i++)
        for (enum side side = SIDE_SEND; transfers[i] && transfers[i]->active && side <= SIDE_RECV; side++)
            queue_reads(&transfers[i]->buffers[side], moment);
    device_read_queued();
}
