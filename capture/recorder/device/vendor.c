#include "vendor.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "device.h"
#include "hooks.h"

bool vendor_any_loaded;
__thread bool vendor_visiting;

static struct vendor *const vendors[VENDOR_COUNT] = {
    [VENDOR_CUDA] = &vendor_cuda, [VENDOR_HIP] = &vendor_hip};
static enum { ABSENT, UNUSABLE, LOADED, RUNNING } states[VENDOR_COUNT];

void *vendor_find(const char *name) {
    bool was_visiting = vendor_visiting;
    vendor_visiting = true;
    void *function = abi_find(name);
    vendor_visiting = was_visiting;
    return function;
}

static bool bind_calls(enum vendor_id id) {
    struct vendor *vendor = vendors[id];
    bool complete = true;
#define BIND(name, cuda, hip, ...) (vendor->name = vendor_find(id == VENDOR_CUDA ? #cuda : #hip))
#define REQUIRED(...) complete &= BIND(__VA_ARGS__) != NULL;
#define OPTIONAL(...) BIND(__VA_ARGS__);
    VENDOR_CALLS(REQUIRED)
    VENDOR_OPTIONAL_CALLS(OPTIONAL)
    return complete && vendor->bind();
}

/* The library stays loaded from here on, since we keep its addresses. */
static void pin_library(const void *function) {
    Dl_info library;
    if (dladdr(function, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

static int count_loads(struct dl_phdr_info *module, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = module->dlpi_adds;
    return 1;
}

bool vendor_search(void) {
    static unsigned long long searched;
    unsigned long long loads;
    dl_iterate_phdr(count_loads, &loads);
    for (enum vendor_id id = 0; loads != searched && id < VENDOR_COUNT; id++) {
        void *landmark = states[id] == ABSENT ? vendor_find(vendors[id]->landmark) : NULL;
        if (!landmark)
            continue;
        pin_library(landmark);
        states[id] = bind_calls(id) ? LOADED : UNUSABLE;
        vendor_any_loaded |= states[id] == LOADED;
        if (states[id] == UNUSABLE)
            recorder_say("this %s library is too old, so its GPU memory goes unchecked", vendors[id]->name);
    }
    /* LLVM's OpenMP starts kernels on AMD GPUs without HIP. */
    if (loads != searched && states[VENDOR_HIP] != ABSENT && vendor_find("__tgt_register_lib"))
        work_may_be_unseen();
    searched = loads;
    return vendor_any_loaded;
}

struct vendor *vendor_running(enum vendor_id id) {
    if (states[id] == LOADED && vendors[id]->is_running())
        states[id] = RUNNING;
    return states[id] == RUNNING ? vendors[id] : NULL;
}

void vendor_enter(struct vendor *vendor, struct visit *visit) {
    vendor_visiting = true;
    *visit = (struct visit){.vendor = vendor, .error = vendor->take_error ? vendor->take_error() : 0};
}

bool vendor_go(struct visit *visit, struct gpu_place place) {
    visit->placed = visit->vendor->push_place(place, &visit->undo);
    visit->graph_mode = VENDOR_GRAPH_MODE_RELAXED;
    if (visit->placed && visit->vendor->swap_graph_mode)
        visit->vendor->swap_graph_mode(&visit->graph_mode);
    return visit->placed;
}

void vendor_leave(struct visit *visit) {
    struct vendor *vendor = visit->vendor;
    if (visit->placed && vendor->swap_graph_mode)
        vendor->swap_graph_mode(&visit->graph_mode);
    if (visit->placed)
        vendor->pop_place(visit->undo);
    if (vendor->restore_error)
        vendor->restore_error(visit->error);
    vendor_visiting = false;
}

bool device_runtime_owns(const void *code) {
    static const char *const libraries[] = {"/libcuda.so", "/libamdhip64.so", "/libhsa-runtime64.so"};
    Dl_info library;
    if (!dladdr(code, &library))
        return false;
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
        if (strstr(library.dli_fname, libraries[i]))
            return true;
    return false;
}
