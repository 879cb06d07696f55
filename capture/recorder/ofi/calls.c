/* The path of every call that comes through a table. */
#include "ofi.h"

__thread int ofi_depth;
atomic_bool ofi_has_threads;

ssize_t ofi_forward(void *function, const word a[OFI_WORDS]) {
    ofi_depth++;
    ssize_t returned = ((ssize_t(*)(OFI_PARAMETERS))function)(
        a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13], a[14], a[15]);
    ofi_depth--;
    return returned;
}

void ofi_begin(struct ofi_call *layer_call, enum operation_id id, word *arguments, void *return_address,
               const void *frame) {
    *layer_call = (struct ofi_call){.call = {.operation = &operations[id],
                                             .arguments = arguments,
                                             .return_address = (uintptr_t)return_address,
                                             .frame = frame,
                                             .event.operation = id}};
}

/* The address of a thread-local variable tells threads apart. */
static void notice_thread(void) {
    static const int *_Atomic first;
    const int *earlier = first;
    if (!earlier && atomic_compare_exchange_strong(&first, &earlier, &ofi_depth))
        return;
    if (earlier != &ofi_depth && !ofi_has_threads)
        ofi_has_threads = true;
}

void ofi_find_subject(struct ofi_call *layer_call, enum ofi_table table, int entry) {
    const struct fid *fid = (const struct fid *)layer_call->call.arguments[0];
    layer_call->next = ofi_original(fid, table, entry);
    layer_call->object = ofi_depth == 0 ? ofi_object(fid) : NULL;
    if (layer_call->object)
        notice_thread();
}

static void prepare(struct call *call) {
    struct object *object = ofi_call_of(call)->object;
    if (object->class == OBJECT_ENDPOINT)
        call->event.field[FIELD_OBJECT] = ofi_endpoint_id(object);
    if (call->event.began)
        call->event.began = MAX(call->event.began, recorder.now);
}

void ofi_enter(struct ofi_call *layer_call, const struct handler *handler) {
    struct call *call = &layer_call->call, *outer = call_current(call->frame);
    call->handler = handler;
    call->nested = layer_call->object->nested;
    call->parent = call->nested && outer && outer->recording ? outer : NULL;
    call->outer = outer;
    if (recorder_wanted())
        call_enter(call, prepare);
}

int ofi_call(struct ofi_call *layer_call, const struct handler *handler) {
    static const struct handler name_only;
    ofi_enter(layer_call, handler ?: &name_only);
    layer_call->returned = layer_call->call.result =
        (int)ofi_forward(layer_call->next, layer_call->call.arguments);
    call_leave(&layer_call->call);
    return layer_call->call.result;
}
