/* Completion queues. An entry of a narrow format says neither how long a message was nor what tag it had.
 * So a queue is opened in the widest format that the provider has, and the program is given the start of
 * each entry. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "pending.h"

enum { MOST_READ = 64, ERROR_ENTRY_SIZE = 96 };

static size_t entry_size(enum fi_format format) {
    static const size_t sizes[] = {[FORMAT_UNSPECIFIED] = 8,
                                   [FORMAT_CONTEXT] = 8,
                                   [FORMAT_MESSAGE] = 24,
                                   [FORMAT_DATA] = 40,
                                   [FORMAT_TAGGED] = 48};
    return sizes[format];
}

struct reading {
    struct fi_entry wide[MOST_READ];
    struct arrival arrivals[MOST_READ];
    int arrival_count;
};

static bool reads_error(const struct call *call) { return call->event.operation == OPERATION_fi_cq_readerr; }

static void read_describe(struct call *call) {
    size_t count = call_argument(call, ROLE_COUNT);
    call->may_observe_any_window = true;
    call_add_output(call, call->arguments[1],
                    reads_error(call) ? ERROR_ENTRY_SIZE : count * sizeof(struct fi_entry));
    if (call_takes(call, ROLE_ADDRESS_OUT))
        call_add_output(call, call_argument(call, ROLE_ADDRESS_OUT), count * sizeof(uint64_t));
}

static bool found_nothing(const struct call *call) {
    return ofi_call_of(call)->returned <= 0 && !ofi_regions_changed();
}

static void read_exit(struct call *call) {
    struct object *queue = ofi_call_of(call)->object;
    struct reading *reading = call->subject;
    const char *entries = (const char *)call->arguments[1];
    enum fi_format format = reads_error(call) ? FORMAT_TAGGED : queue->queue.opened;
    size_t size = reads_error(call) ? sizeof(struct fi_error_entry) : entry_size(format);
    ssize_t count = MIN(ofi_call_of(call)->returned, reads_error(call) ? 1 : MOST_READ);
    if (count <= 0 && !call->failed_poll)
        call->result = -EAGAIN;
    for (ssize_t i = 0; i < count; i++) {
        struct fi_error_entry ended = {0};
        memcpy(&ended, entries + i * size, size);
        ended.error = abs(ended.error); /* providers differ on its sign */
        struct arrival arrival = ofi_take_entry(queue, &ended, format);
        if (arrival.object)
            reading->arrivals[reading->arrival_count++] = arrival;
    }
}

static ssize_t read_queue(struct ofi_call *layer_call) {
    static const struct handler handler = {
        .describe = read_describe, .exit = read_exit, .found_nothing = found_nothing};
    struct call *call = &layer_call->call;
    const struct queue *queue = &layer_call->object->queue;
    struct reading reading;
    reading.arrival_count = 0;
    call->subject = &reading;
    char *given = (char *)call->arguments[1];
    bool narrows = !reads_error(call) && queue->opened != queue->asked && given;
    if (narrows)
        call->arguments[1] = (word)reading.wide;
    if (!reads_error(call))
        call->arguments[2] = MIN(call->arguments[2], MOST_READ);

    /* A higher layer polls all the time, and watches the program's buffers itself. So its read is recorded
     * afterwards, and only if it found an entry. */
    if (!layer_call->object->nested)
        ofi_enter(layer_call, &handler);
    layer_call->returned = ofi_forward(layer_call->next, call->arguments);
    if (layer_call->object->nested && layer_call->returned <= 0)
        return layer_call->returned;
    if (layer_call->object->nested)
        ofi_enter(layer_call, &handler);
    call_leave(call);

    for (int i = 0; i < reading.arrival_count; i++)
        ofi_record_arrival(&reading.arrivals[i], call);
    size_t asked = entry_size(queue->asked), opened = entry_size(queue->opened);
    for (ssize_t i = 0; narrows && i < layer_call->returned; i++)
        memcpy(given + i * asked, (const char *)reading.wide + i * opened, asked);
    return layer_call->returned;
}

OFI_HOOK(read, fi_cq_read, TABLE_OWN, QUEUE_READ, read_queue)
OFI_HOOK(read_from, fi_cq_readfrom, TABLE_OWN, QUEUE_READ_FROM, read_queue)
OFI_HOOK(read_error, fi_cq_readerr, TABLE_OWN, QUEUE_READ_ERROR, read_queue)
OFI_HOOK(wait, fi_cq_sread, TABLE_OWN, QUEUE_WAIT, read_queue)
OFI_HOOK(wait_from, fi_cq_sreadfrom, TABLE_OWN, QUEUE_WAIT_FROM, read_queue)

static const struct hooks hooks = {8,
                                   {[QUEUE_READ] = hook_read,
                                    [QUEUE_READ_FROM] = hook_read_from,
                                    [QUEUE_READ_ERROR] = hook_read_error,
                                    [QUEUE_WAIT] = hook_wait,
                                    [QUEUE_WAIT_FROM] = hook_wait_from}};

/* The provider gets a copy of the attributes, since other threads may be opening queues with the same. */
static int open_and_adopt(struct ofi_call *layer_call, enum fi_format format) {
    const word *arguments = layer_call->call.arguments;
    struct fi_queue_attributes *attributes = (void *)arguments[1], copy = *attributes;
    struct fid **made = (struct fid **)arguments[2];
    enum fi_format asked = copy.format;
    copy.format = format;
    int result =
        ofi_forward(layer_call->next, (word[OFI_WORDS]){arguments[0], (word)&copy, (word)made, arguments[3]});
    /* A provider may say which format it chose, and fill in other defaults. */
    enum fi_format opened = copy.format;
    if (format != asked)
        copy.format = asked;
    if (memcmp(attributes, &copy, sizeof copy) != 0)
        *attributes = copy;
    struct object *queue =
        result == 0 && opened <= FORMAT_TAGGED ? ofi_adopt(*made, OBJECT_QUEUE, layer_call->object) : NULL;
    if (queue) {
        queue->queue = (struct queue){.asked = copy.format, .opened = opened};
        queue->hooks[TABLE_OWN] = &hooks;
        ofi_wrap(queue);
    } else if (result == 0 && format != asked) { /* unrecorded, its entries would not be narrowed */
        ofi_forward((void *)(*made)->tables[TABLE_COMMON][COMMON_CLOSE], (word[OFI_WORDS]){(word)*made});
        return -1;
    }
    return result;
}

ssize_t ofi_open_queue(struct ofi_call *layer_call) {
    static const struct handler name_only;
    const struct fi_queue_attributes *attributes = (const void *)layer_call->call.arguments[1];
    if (!attributes || attributes->flags & FI_PEER)
        return ofi_call(layer_call, NULL);
    enum fi_format asked = attributes->format;
    enum fi_format format = asked == FORMAT_UNSPECIFIED ? asked : MAX(asked, FORMAT_TAGGED);
    ofi_enter(layer_call, &name_only);
    int result = open_and_adopt(layer_call, format);
    while (result != 0 && format > asked)
        result = open_and_adopt(layer_call, --format);
    layer_call->call.result = result;
    call_leave(&layer_call->call);
    return result;
}
