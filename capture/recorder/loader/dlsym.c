/* The recorder's own dlsym. It hides the wrappers whose function no library defines, and wraps the
 * functions that are looked up in a GPU runtime or in NCCL. Every other lookup goes to the real dlsym
 * untouched. */
#include <dlfcn.h>

#include "../device/imports.h"
#include "../device/lookups.h"
#include "../device/work.h"
#include "../nccl/wrappers.h"
#include "dynamic.h"
#include "wrappers.h"

/* What dlsym finds depends on its return address, which must stay the program's. So our dlsym is this
 * assembly: it calls choose_lookup, and jumps to the function that was chosen. */
#if defined(__x86_64__)
#define CHOOSE_AND_JUMP                                                                                      \
    "endbr64\n"                                                                                              \
    "mov (%rsp), %rdx\n"                                                                                     \
    "sub $24, %rsp\n"                                                                                        \
    ".cfi_adjust_cfa_offset 24\n"                                                                            \
    "mov %rdi, (%rsp)\n"                                                                                     \
    "mov %rsi, 8(%rsp)\n"                                                                                    \
    "call choose_lookup\n"                                                                                   \
    "mov (%rsp), %rdi\n"                                                                                     \
    "mov 8(%rsp), %rsi\n"                                                                                    \
    "add $24, %rsp\n"                                                                                        \
    ".cfi_adjust_cfa_offset -24\n"                                                                           \
    "jmp *%rax\n"
#elif defined(__aarch64__)
#define CHOOSE_AND_JUMP                                                                                      \
    "hint 34\n" /* bti c */                                                                                  \
    "mov x2, x30\n"                                                                                          \
    "stp x29, x30, [sp, -32]!\n"                                                                             \
    ".cfi_def_cfa_offset 32\n"                                                                               \
    ".cfi_offset 29, -32\n"                                                                                  \
    ".cfi_offset 30, -24\n"                                                                                  \
    "stp x0, x1, [sp, 16]\n"                                                                                 \
    "bl choose_lookup\n"                                                                                     \
    "mov x16, x0\n"                                                                                          \
    "ldp x0, x1, [sp, 16]\n"                                                                                 \
    "ldp x29, x30, [sp], 32\n"                                                                               \
    ".cfi_restore 29\n"                                                                                      \
    ".cfi_restore 30\n"                                                                                      \
    ".cfi_def_cfa_offset 0\n"                                                                                \
    "br x16\n"
#endif

#ifdef CHOOSE_AND_JUMP
typedef void *lookup(void *handle, const char *name);

static lookup *real_dlsym(void) {
    static lookup *_Atomic real;
    if (!real) {
        lookup *glibcs = dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
        real = glibcs(RTLD_NEXT, "dlsym");
    }
    return real;
}

static void *find_gpu_call(void *handle, const char *name) {
    return lookups_wrap(name, real_dlsym()(handle, name));
}

static void *find_nccl_call(void *handle, const char *name) {
    return nccl_wrap_lookup(name, real_dlsym()(handle, name));
}

/* Fails a lookup. No module after ours has the name, so the real dlsym fails and leaves its own message
 * for dlerror. The result is volatile to prevent a tail call, which would search from the program's module
 * and find the wrapper. */
static void *find_nothing(void *handle, const char *name) {
    (void)handle;
    void *volatile found = real_dlsym()(RTLD_NEXT, name);
    return found;
}

__attribute__((used)) static lookup *choose_lookup(void *handle, const char *name, const void *caller) {
    bool is_wrapped = name && wrapper_address(name);
    if (is_wrapped && wrapper_is_only_definition(name, handle == RTLD_NEXT ? caller : NULL))
        return find_nothing;
    bool is_librarys_handle = handle != RTLD_NEXT && handle != RTLD_DEFAULT;
    if (is_wrapped && is_librarys_handle && nccl_watches_lookup(name))
        return find_nccl_call;
    if (!name || !lookups_watch(name))
        return real_dlsym();
    if (is_librarys_handle)
        return find_gpu_call;
    imports_note(name); /* the result depends on the caller, so we cannot look it up and wrap it */
    return real_dlsym();
}

__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        "dlsym:\n"
        ".cfi_startproc\n" CHOOSE_AND_JUMP ".cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection");
#else
/* Without our dlsym, the calls of CUDA's runtime are never seen. */
__attribute__((constructor)) static void miss_cuda_runtime(void) { work_may_be_unseen(); }
#endif
