/* Memory regions. The program's regions that peers may access form one dynamic window. The event that
 * gives a region its key also says how that key's addresses map to the window. A higher layer exposes its
 * windows itself. */
#include <pthread.h>

#include "../../digest.h"
#include "../allocation.h"
#include "../exposure.h"
#include "../observe.h"
#include "../pack.h"
#include "ofi.h"

/* A larger region cannot all be memory: a program may register its whole address space. */
#define LARGEST_EXPOSED (1ul << 40)

static struct exposures exposures;
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

void ofi_unexpose(struct call *call) {
    struct region *region = &ofi_call_of(call)->object->region;
    if (!region->is_exposed)
        return;
    call->may_observe_any_window = true;
    call_observe_surroundings(call);
    call->may_observe_any_window = region->is_exposed = false;
    exposure_remove(&exposures, region->start);
}

/* A peer's access lands during a call that then reports nothing, or outside any call. So a poll that finds
 * nothing digests the regions, as far as its budget goes, to see if they have changed. Regions that are
 * too large for that get a snapshot every PERIOD_NS instead. */
bool ofi_regions_changed(void) {
    enum { MOST_READ = 1 << 20, REGION_COST = 1 << 10, PERIOD_NS = 20000000 };
    /* A second of reading to start with, then a tenth of the time, at 8 GB/s. */
    static struct budget reading = {8L << 30, 8L << 30, 800000, 0};
    static uint64_t last_digest;
    static int64_t last_time;
    if (exposures.by_start.count == 0 || recorder.level == LEVEL_NONE || budget_balance(&reading) <= 0)
        return false;
    uint64_t sum = 0, digest;
    int64_t cost = 0;
    bool reads_all = true;
    for (size_t i = 0; i < allocations_rma.count && cost < MOST_READ; i++) {
        const struct allocation *region = allocations_rma.items[i];
        int64_t size = region->end - region->start;
        if (region->window != exposures.window)
            continue;
        struct segment bytes = observe_flat_bytes(region->start, size);
        bool is_cheap = region->memory < MEMORY_MANAGED && size <= MOST_READ;
        if (is_cheap && pack_digest(&bytes, 0, size, 0, TRUST_NONE, &digest))
            sum = digest_fold(sum + digest, i, 0);
        cost += REGION_COST + (is_cheap ? size : 0);
        reads_all &= is_cheap;
    }
    reading.balance -= cost;
    bool is_due = (!reads_all || cost >= MOST_READ) && recorder_clock() - last_time > PERIOD_NS;
    if (sum == last_digest && !is_due)
        return false;
    last_digest = sum;
    last_time = recorder_clock();
    return true;
}

/* Events. */

struct registration {
    struct ofi_call layer_call;
    struct region *region;
    const struct fi_region *made; /* NULL unless the call gives the region its key */
};

static bool is_remote(const struct region *region) {
    return region->access & (FI_REMOTE_READ | FI_REMOTE_WRITE);
}

/* Whether accesses to the region can be checked. Providers disagree on what an offset means, and the
 * recorder can read only the GPUs that it knows. */
static bool can_follow(const struct region *region, const struct allocation *holder, bool nested) {
    bool is_readable = region->memory == MEMORY_HOST || (holder && holder->memory != MEMORY_HOST);
    bool can_expose = region->start != 0 && region->size <= LARGEST_EXPOSED && is_readable;
    return region->part_count == 1 && region->offset == 0 && (nested || can_expose);
}

static void describe_key(struct call *call, const struct region *region) {
    call->event.field[FIELD_OBJECT] = region->owner;
    if (region->has_key)
        event_add(&call->event, ROLE_KEY, region->key);
}

static void describe(struct call *call) {
    const struct registration *registration = (const struct registration *)call;
    struct region *region = registration->region;
    struct event *event = &call->event;
    const struct allocation *holder = region->size > 0 ? allocation_find(region->start) : NULL;
    event_add(event, ROLE_ADDRESS, region->start);
    event_add(event, ROLE_SIZE, region->size);
    event_add(event, ROLE_OFFSETS, region->offset);
    event_add(event, ROLE_OPTIONS, region->access);
    event_add(event, ROLE_MEMORY, holder && holder->memory != MEMORY_HOST ? holder->memory : region->memory);
    if (region->memory != MEMORY_HOST)
        event_add(event, ROLE_DEVICE, region->device);
    if (holder)
        event_add(event, ROLE_LOWER_BOUND, holder->start);
    region->has_key = registration->made && is_remote(region);
    region->key = region->has_key ? registration->made->key : 0;
    describe_key(call, region);
    if (!region->has_key)
        return;
    bool is_followed = can_follow(region, holder, call->nested);
    bool is_virtual = ofi_call_of(call)->object->domain.region_mode & (FI_MR_BASIC | FI_MR_VIRT_ADDR);
    if (is_followed)
        event_add(event, ROLE_DISPLACEMENT, is_virtual ? region->start : 0);
    recorder.hidden_writers |= !is_followed && !call->nested && region->access & FI_REMOTE_WRITE;
    region->is_exposed = is_followed && !call->nested;
}

static void leave(struct call *call) {
    const struct region *region = ((const struct registration *)call)->region;
    if (region->is_exposed)
        exposure_add(&exposures, region->start, region->size, false);
    call->may_observe_any_window = region->is_exposed;
}

/* The event has the region's key, and so is written after the real call. */
static void record(const struct ofi_call *layer_call, struct region *region, const void *made) {
    static const struct handler handler = {.describe = describe, .exit = leave};
    struct registration registration = {*layer_call, region, made};
    ofi_enter(&registration.layer_call, &handler);
    call_leave(&registration.layer_call.call);
}

void ofi_describe_closing(struct call *call) { describe_key(call, &ofi_call_of(call)->object->region); }

/* Registering. */

static bool keys_are_endpoints(const struct object *object) {
    return object->domain.region_mode & FI_MR_ENDPOINT;
}

/* Returns NULL if the provider's cache has returned a region that is still open. */
static struct object *adopt(struct fid *fid, const struct object *domain, struct region described) {
    pthread_mutex_lock(&opening);
    struct object *known = ofi_object(fid), *object = known ? NULL : ofi_adopt(fid, OBJECT_REGION, domain);
    if (known)
        known->region.openings++;
    if (object) {
        object->region = described;
        ofi_wrap(object);
    }
    pthread_mutex_unlock(&opening);
    return object;
}

bool ofi_region_ends(struct object *object) {
    pthread_mutex_lock(&opening);
    bool is_last = --object->region.openings <= 0;
    if (is_last) {
        ofi_unwrap(object);
        ofi_unregister(object);
    }
    pthread_mutex_unlock(&opening);
    return is_last;
}

static struct region decode(const struct call *call) {
    const struct object *domain = ofi_call_of(call)->object;
    const word *given = call->arguments;
    struct iovec only = {(void *)given[1], given[2]};
    bool is_single = call->event.operation == OPERATION_fi_mr_reg;
    struct fi_region_attributes listed = {.parts = is_single ? &only : (const void *)given[1],
                                          .count = is_single ? 1 : given[2],
                                          .access = given[3],
                                          .offset = given[4]};
    bool has_attributes = call->event.operation == OPERATION_fi_mr_regattr;
    const struct fi_region_attributes *attributes = has_attributes ? (const void *)given[1] : &listed;
    struct region region = {.part_count = attributes->count,
                            .access = attributes->access,
                            .offset = attributes->offset,
                            .owner = domain->domain.id,
                            .openings = 1};
    const struct fi_dma_buffer *shared = attributes->parts;
    const struct iovec *first = attributes->parts;
    if (attributes->count > 0 && has_attributes && given[2] & FI_MR_DMABUF)
        region.start = shared->base + shared->offset, region.size = shared->length;
    else if (attributes->count > 0)
        region.start = (uintptr_t)first->iov_base, region.size = first->iov_len;
    if (domain->domain.has_devices && attributes->interface != 0)
        region.memory = MEMORY_DEVICE, region.device = attributes->device.ordinal;
    return region;
}

static ssize_t register_region(struct ofi_call *layer_call) {
    ssize_t returned = (int)ofi_forward(layer_call->next, layer_call->call.arguments);
    if (returned != 0 || !recorder_wanted())
        return returned;
    struct fid *made = *(struct fid **)call_argument(&layer_call->call, ROLE_HANDLE);
    struct region region = decode(&layer_call->call);
    struct object *object = is_remote(&region) ? adopt(made, layer_call->object, region) : NULL;
    record(layer_call, object ? &object->region : &region,
           object && !keys_are_endpoints(object) ? made : NULL);
    return 0;
}

OFI_HOOK(one, fi_mr_reg, TABLE_REGIONS, REGIONS_ONE, register_region)
OFI_HOOK(vector, fi_mr_regv, TABLE_REGIONS, REGIONS_VECTOR, register_region)
OFI_HOOK(attributes, fi_mr_regattr, TABLE_REGIONS, REGIONS_ATTRIBUTES, register_region)

const struct hooks ofi_region_hooks = {
    4, {[REGIONS_ONE] = hook_one, [REGIONS_VECTOR] = hook_vector, [REGIONS_ATTRIBUTES] = hook_attributes}};

/* With FI_MR_ENDPOINT, as on cxi, a region has its key once it is bound to an endpoint and enabled. */

static void take_endpoint(void *context) {
    const struct ofi_call *layer_call = context;
    layer_call->object->region.owner = ofi_endpoint_id(layer_call->call.subject);
}

ssize_t ofi_bind_region(struct ofi_call *layer_call) {
    ssize_t returned = (int)ofi_forward(layer_call->next, layer_call->call.arguments);
    struct object *bound = layer_call->call.subject =
        ofi_object((const struct fid *)layer_call->call.arguments[1]);
    if (returned != 0 || !bound)
        return returned;
    if (bound->class == OBJECT_COUNTER)
        ofi_bind_counter(bound, layer_call->object, layer_call->call.arguments[2]);
    if (bound->class == OBJECT_ENDPOINT && keys_are_endpoints(bound))
        recorder_run(take_endpoint, layer_call);
    return 0;
}

ssize_t ofi_control_region(struct ofi_call *layer_call) {
    struct object *object = layer_call->object;
    ssize_t returned = (int)ofi_forward(layer_call->next, layer_call->call.arguments);
    if (returned != 0 || (int)layer_call->call.arguments[1] != FI_ENABLE || object->region.has_key)
        return returned;
    layer_call->call.operation = &operations[layer_call->call.event.operation = OPERATION_fi_mr_enable];
    record(layer_call, &object->region, object->fid);
    return 0;
}
