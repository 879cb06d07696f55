#include "vendor.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "../../abi/abi.h"
#include "device.h"
#include "imports.h"

/* A module that lacks the C library's start-up code is loaded without our notice, so the search is also
 * repeated at this interval. No GPU runtime starts in less time. */
enum { SEARCH_INTERVAL_NS = 1000 * 1000 };

bool vendor_any_loaded;
_Atomic int64_t vendor_next_search;
__thread bool vendor_is_in_scope;

static struct vendor *const vendors[VENDOR_COUNT] = {
    [VENDOR_CUDA] = &vendor_cuda, [VENDOR_HIP] = &vendor_hip};
static enum { ABSENT, UNUSABLE, LOADED, RUNNING, GONE } states[VENDOR_COUNT];

void *vendor_find(const char *name) {
    bool was_in_scope = vendor_is_in_scope;
    vendor_is_in_scope = true;
    void *function = abi_find(name);
    vendor_is_in_scope = was_in_scope;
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

/* Keeps the library loaded from here on, since we keep the addresses of its functions. */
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

static void report_unknown_call(void) {
    static bool reported;
    if (reported || !imports_unknown_call())
        return;
    reported = true;
    recorder_say("the program links to %s, which is not known, so its GPU work always counts as pending",
                 imports_unknown_call());
}

bool vendor_search(void) {
    static unsigned long long searched;
    unsigned long long loads;
    vendor_next_search = recorder.now + SEARCH_INTERVAL_NS;
    dl_iterate_phdr(count_loads, &loads);
    for (enum vendor_id id = 0; loads != searched && id < VENDOR_COUNT; id++) {
        void *marker_symbol = states[id] == ABSENT ? vendor_find(vendors[id]->marker_symbol) : NULL;
        if (!marker_symbol)
            continue;
        pin_library(marker_symbol);
        states[id] = bind_calls(id) ? LOADED : UNUSABLE;
        vendor_any_loaded |= states[id] == LOADED;
        if (states[id] == UNUSABLE)
            recorder_say("this %s library is too old, so its GPU memory goes unchecked", vendors[id]->name);
    }
    report_unknown_call();
    searched = loads;
    return vendor_any_loaded;
}

struct vendor *vendor_running(enum vendor_id id) {
    if (states[id] == LOADED && vendors[id]->is_running())
        states[id] = RUNNING;
    return states[id] == RUNNING ? vendors[id] : NULL;
}

void vendor_withdraw_all(void) {
    for (enum vendor_id id = 0; id < VENDOR_COUNT; id++)
        states[id] = states[id] == RUNNING ? GONE : UNUSABLE;
}

bool vendor_any_gone(void) { return states[VENDOR_CUDA] == GONE || states[VENDOR_HIP] == GONE; }

void vendor_refuse_if_gone(void) {
    if (vendor_any_gone())
        recorder_fail("a call from a library's destructor may use the GPU, whose runtime may have ended");
}

static bool kernels_write_host_memory;

void vendor_note_unbounded_pinning(void) { kernels_write_host_memory = true; }

bool vendor_kernels_write_host_memory(void) {
    static bool asked[VENDOR_COUNT];
    vendor_search();
    for (enum vendor_id id = 0; id < VENDOR_COUNT; id++) {
        if (asked[id] || !vendor_running(id))
            continue;
        asked[id] = true;
        kernels_write_host_memory |= vendors[id]->accesses_pageable_memory();
    }
    return kernels_write_host_memory;
}

void vendor_enter(struct vendor *vendor, struct vendor_scope *scope) {
    vendor_refuse_if_gone();
    vendor_is_in_scope = true;
    *scope = (struct vendor_scope){.vendor = vendor, .error = vendor->take_error ? vendor->take_error() : 0};
}

bool vendor_make_current(struct vendor_scope *scope, struct gpu_place place) {
    scope->placed = scope->vendor->push_place(place, &scope->undo);
    scope->graph_mode = VENDOR_GRAPH_MODE_RELAXED;
    if (scope->placed && scope->vendor->swap_graph_mode)
        scope->vendor->swap_graph_mode(&scope->graph_mode);
    return scope->placed;
}

void vendor_leave(struct vendor_scope *scope) {
    struct vendor *vendor = scope->vendor;
    if (scope->placed && vendor->swap_graph_mode)
        vendor->swap_graph_mode(&scope->graph_mode);
    if (scope->placed)
        vendor->pop_place(scope->undo);
    if (vendor->restore_error)
        vendor->restore_error(scope->error);
    vendor_is_in_scope = false;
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
