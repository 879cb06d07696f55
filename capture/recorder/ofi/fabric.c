/* The layer's entry point, fi_fabric; the opening of domains; and the closing of any object. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "../job.h"
#include "../loader/dynamic.h"
#include "../loader/wrappers.h"
#include "../manifest.h"
#include "pending.h"

/* Closing. */

static void close_exit(struct call *call) {
    struct object *object = ofi_call_of(call)->object;
    if (call->result == 0 && object->class == OBJECT_ENDPOINT)
        ofi_drop_pending(object);
    if (call->result == 0 && object->class == OBJECT_COUNTER)
        ofi_counter_abandon(object);
    if (call->result == 0 && object->class == OBJECT_FABRIC && !object->nested)
        job_leave(LAYER_OFI);
}

/* The object is unwrapped and unregistered before the close. A provider may free the tables, and another
 * thread may be given the fid's address as soon as it is free. */
static ssize_t close_object(struct ofi_call *layer_call) {
    static const struct handler handler = {.exit = close_exit};
    static const struct handler for_region = {.describe = ofi_describe_closing, .enter = ofi_unexpose};
    struct object *object = layer_call->object;
    if (object->class == OBJECT_REGION && !ofi_region_ends(object))
        return ofi_forward(layer_call->next, layer_call->call.arguments);
    ofi_unwrap(object);
    ofi_unregister(object);
    if (ofi_call(layer_call, object->class == OBJECT_REGION ? &for_region : &handler) == 0) {
        ofi_release(object);
    } else {
        ofi_register(object);
        ofi_wrap(object);
    }
    return layer_call->returned;
}

OFI_HOOK(close, fi_close, TABLE_COMMON, COMMON_CLOSE, close_object)
OFI_HOOK(bind, fi_ep_bind, TABLE_COMMON, COMMON_BIND, ofi_bind)
OFI_HOOK(control, fi_enable, TABLE_COMMON, COMMON_CONTROL, ofi_control)

const struct hooks ofi_common_hooks = {
    5, {[COMMON_CLOSE] = hook_close, [COMMON_BIND] = hook_bind, [COMMON_CONTROL] = hook_control}};

/* Domains. */

OFI_HOOK(addresses, fi_av_open, TABLE_OWN, DOMAIN_ADDRESS_VECTOR, ofi_open_addresses)
OFI_HOOK(queue, fi_cq_open, TABLE_OWN, DOMAIN_QUEUE, ofi_open_queue)
OFI_HOOK(counter, fi_cntr_open, TABLE_OWN, DOMAIN_COUNTER, ofi_open_counter)
OFI_HOOK(endpoint, fi_endpoint, TABLE_OWN, DOMAIN_ENDPOINT, ofi_open_endpoint)
OFI_HOOK(endpoint2, fi_endpoint2, TABLE_OWN, DOMAIN_ENDPOINT2, ofi_open_endpoint)
OFI_HOOK(scalable, fi_scalable_ep, TABLE_OWN, DOMAIN_SCALABLE_ENDPOINT, ofi_open_endpoint)
OFI_HOOK(shared, fi_srx_context, TABLE_OWN, DOMAIN_SHARED_RECEIVES, ofi_open_endpoint)

static const struct hooks domain_hooks = {9,
                                          {[DOMAIN_ADDRESS_VECTOR] = hook_addresses,
                                           [DOMAIN_QUEUE] = hook_queue,
                                           [DOMAIN_COUNTER] = hook_counter,
                                           [DOMAIN_ENDPOINT] = hook_endpoint,
                                           [DOMAIN_ENDPOINT2] = hook_endpoint2,
                                           [DOMAIN_SCALABLE_ENDPOINT] = hook_scalable,
                                           [DOMAIN_SHARED_RECEIVES] = hook_shared}};

static void domain_exit(struct call *call) { call->event.field[FIELD_HANDLE] = event_new_handle(); }

static struct domain domain_of(const struct fi_info *info, int64_t id) {
    struct domain domain = {.id = id, .has_devices = info->capabilities & FI_HMEM};
    if (info->domain) {
        domain.region_mode = info->domain->region_mode;
        domain.data_size = MIN(info->domain->data_size, sizeof(uint64_t));
    }
    return domain;
}

static ssize_t open_domain(struct ofi_call *layer_call) {
    static const struct handler handler = {.exit = domain_exit};
    if (ofi_call(layer_call, &handler) != 0)
        return layer_call->returned;
    struct object *domain =
        ofi_adopt(*(struct fid **)layer_call->call.arguments[2], OBJECT_DOMAIN, layer_call->object);
    if (!domain)
        return 0;
    domain->domain =
        domain_of((const void *)layer_call->call.arguments[1], layer_call->call.event.field[FIELD_HANDLE]);
    domain->domain.omits_data_flag = strcmp(domain->provider, "sockets") == 0;
    domain->hooks[TABLE_REGIONS] = &ofi_region_hooks;
    /* The tcp provider tells its kinds of domain apart by the address of this table, so the table is
     * patched in place if it can be. */
    if (!ofi_patch(domain->fid->tables[TABLE_OWN], &domain_hooks))
        domain->hooks[TABLE_OWN] = &domain_hooks;
    ofi_wrap(domain);
    return 0;
}

OFI_HOOK(domain, fi_domain, TABLE_OWN, FABRIC_DOMAIN, open_domain)
OFI_HOOK(domain2, fi_domain, TABLE_OWN, FABRIC_DOMAIN2, open_domain)

static const struct hooks fabric_hooks = {6,
                                          {[FABRIC_DOMAIN] = hook_domain, [FABRIC_DOMAIN2] = hook_domain2}};

/* Fabrics. */

/* Looks for the real fi_fabric in the module that holds an address, and in that module's dependencies. */
static void *find_from(const void *address, const char *version) {
    Dl_info place;
    void *module = dladdr(address, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!module)
        return NULL;
    void *found = version ? dlvsym(module, "fi_fabric", version) : dlsym(module, "fi_fabric");
    dlclose(module);
    return (uintptr_t)found == wrapper_address("fi_fabric") ? NULL : found;
}

static bool share_module(const void *a, const void *b) {
    Dl_info first, second;
    return dladdr(a, &first) && dladdr(b, &second) && first.dli_fbase == second.dli_fbase;
}

/* A process may have several private copies of libfabric, and the caller must get its own. */
static void *next_definition(const void *caller) {
    void *next = dlsym(RTLD_NEXT, "fi_fabric") ?: find_from(caller, NULL) ?: abi_find("fi_fabric");
    if (!next)
        wrapper_lacks_target("fi_fabric");
    /* Before glibc 2.36, RTLD_NEXT finds a symbol's oldest version. */
    void *current = find_from(next, "FABRIC_1.1");
    dlerror();
    return current && share_module(current, next) ? current : next;
}

static int is_higher_library(struct dl_phdr_info *module, size_t size, void *unused) {
    static const char *const prefixes[] = {"libmpi",      "liboshmem", "libsma", "libnvshmem",
                                           "librocshmem", "libnccl",   "librccl"};
    (void)size, (void)unused;
    const char *slash = strrchr(module->dlpi_name, '/'), *name = slash ? slash + 1 : module->dlpi_name;
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* Whether the executable holds the address. That is the first module, so the iteration stops there. */
static int holds_address(struct dl_phdr_info *module, size_t size, void *address) {
    (void)size;
    return dynamic_segment_at(module, PT_LOAD, (uintptr_t)address) ? 1 : -1;
}

/* Whether a fabric may belong to MPI, SHMEM or NCCL although no recorded call is open. Such a library may
 * open it on a thread of its own, or in a call that is not intercepted. */
static bool may_be_higher_layers(void *caller) {
    if (dl_iterate_phdr(holds_address, caller) > 0)
        return false;
    return dl_iterate_phdr(is_higher_library, NULL) || !wrapper_is_only_definition("MPI_Init", NULL) ||
           !wrapper_is_only_definition("shmem_init", NULL);
}

static void fabric_exit(struct call *call) {
    if (call->result != 0 || call->nested)
        return;
    job_join(LAYER_OFI);
    manifest_describe_software();
}

EXPORT int fi_fabric(const struct fi_fabric_attributes *attributes, struct fid **made, void *context) {
    static const struct handler handler = {.exit = fabric_exit};
    void *caller = __builtin_return_address(0), *frame = __builtin_frame_address(0);
    __typeof__(&fi_fabric) next = next_definition(caller);
    if (ofi_depth > 0 || !recorder_wanted() || !recorder_wants_layer(LAYER_OFI))
        return next(attributes, made, context);
    bool wants_higher_layer = recorder_wants_layer(LAYER_MPI) || recorder_wants_layer(LAYER_SHMEM) ||
                              recorder_wants_layer(LAYER_NCCL);
    bool nested = call_current(frame) || (wants_higher_layer && may_be_higher_layers(caller));
    if (nested && !recorder_layer_was_named(LAYER_OFI))
        return next(attributes, made, context);

    struct object model = {.class = OBJECT_FABRIC, .nested = nested};
    word arguments[OFI_WORDS] = {(word)attributes, (word)made, (word)context};
    struct ofi_call layer_call;
    ofi_begin(&layer_call, OPERATION_fi_fabric, arguments, caller, frame);
    layer_call.object = &model;
    layer_call.next = next;
    if (ofi_call(&layer_call, &handler) != 0 || !recorder_wanted())
        return layer_call.returned;
    snprintf(model.provider, sizeof model.provider, "%s", attributes->provider ?: "");
    struct object *fabric = ofi_adopt(*made, OBJECT_FABRIC, &model);
    if (fabric) {
        fabric->hooks[TABLE_OWN] = &fabric_hooks;
        ofi_wrap(fabric);
    }
    return 0;
}
