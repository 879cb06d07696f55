#include "recoverable_copy.h"

#include <ucontext.h>

#if defined(__x86_64__)
#define PROGRAM_COUNTER(context) ((ucontext_t *)(context))->uc_mcontext.gregs[REG_RIP]
#define STACK_POINTER(context) ((ucontext_t *)(context))->uc_mcontext.gregs[REG_RSP]
#define PUSHED_BY_CALL 8
#define MOVE_1 "movzbl %0, %%eax; mov %%al, %1"
#define MOVE_2 "movzwl %0, %%eax; mov %%ax, %1"
#define MOVE_4 "mov %0, %%eax; mov %%eax, %1"
#define MOVE_8 "mov %0, %%rax; mov %%rax, %1"
#define MOVE_16 "movups %0, %%xmm0; movups %%xmm0, %1"
#define ADDRESS "m"
#define SCRATCH "rax", "xmm0"
#elif defined(__aarch64__)
#define PROGRAM_COUNTER(context) ((ucontext_t *)(context))->uc_mcontext.pc
#define STACK_POINTER(context) ((ucontext_t *)(context))->uc_mcontext.sp
#define PUSHED_BY_CALL 0
#define MOVE_1 "ldrb w9, %0; strb w9, %1"
#define MOVE_2 "ldrh w9, %0; strh w9, %1"
#define MOVE_4 "ldr w9, %0; str w9, %1"
#define MOVE_8 "ldr x9, %0; str x9, %1"
#define MOVE_16 "ldr q0, %0; str q0, %1"
#define ADDRESS "Q"
#define SCRATCH "x9", "v0"
#endif

#ifdef PROGRAM_COUNTER
/* The address of a load that may fault, and where to resume if it does. Each is relative to its own field. */
struct fixup {
    int32_t load, resume;
};

#define IN_TABLE(part, text)                                                                                 \
    ".pushsection .rodata.fixups, \"a\"\n.subsection " #part "\n.balign 4\n" text "\n.popsection\n"

__attribute__((visibility("hidden"))) extern const struct fixup first_fixup[], end_of_fixups[];
__asm__(IN_TABLE(0, "first_fixup:") IN_TABLE(2, "end_of_fixups:"));

/* Copies `width` bytes, and jumps to the label `fault` if that faults. Being assembly, the load is also
 * hidden from a sanitizer, which would end a job for a read of freed memory. */
#define MOVE_FROM(width, source, at)                                                                         \
    __asm__ goto("1: " MOVE_##width "\n" IN_TABLE(1, ".long 1b - ., %l[fault] - .")                          \
                 :                                                                                           \
                 : ADDRESS(from[source]), ADDRESS(to[at])                                                    \
                 : SCRATCH, "memory"                                                                         \
                 : fault)

#define MOVE(width, at) MOVE_FROM(width, at, at)

#define ADVANCE(width) from += width, to += width, length -= width

#define MOVE_IF(condition, width)                                                                            \
    if (condition) {                                                                                         \
        MOVE(width, 0);                                                                                      \
        ADVANCE(width);                                                                                      \
    }

static inline bool copy_run(char *to, const char *from, int64_t length) {
    if ((uintptr_t)from % 8 != 0) {
        MOVE_IF((uintptr_t)from & 1 && length >= 1, 1)
        MOVE_IF((uintptr_t)from & 2 && length >= 2, 2)
        MOVE_IF((uintptr_t)from & 4 && length >= 4, 4)
    }
    for (; length >= 64; ADVANCE(64)) {
        MOVE(16, 0);
        MOVE(16, 16);
        MOVE(16, 32);
        MOVE(16, 48);
    }
    for (; length >= 16; ADVANCE(16))
        MOVE(16, 0);
    MOVE_IF(length & 8, 8)
    if (length > 0) {
        MOVE_IF(length & 4, 4)
        MOVE_IF(length & 2, 2)
        MOVE_IF(length & 1, 1)
    }
    return true;
fault:
    return false;
}

#define EACH_RUN for (; runs.count > 0; runs.count--, from += runs.stride, to += runs.length)

static bool copy_runs(char *to, struct runs runs) {
    const char *from = (const char *)runs.start;
    if (runs.length == 8) {
        for (; runs.count >= 4; runs.count -= 4, from += 4 * runs.stride, to += 32) {
            MOVE_FROM(8, 0, 0);
            MOVE_FROM(8, runs.stride, 8);
            MOVE_FROM(8, 2 * runs.stride, 16);
            MOVE_FROM(8, 3 * runs.stride, 24);
        }
        EACH_RUN { MOVE(8, 0); }
    } else if (runs.length == 4) {
        EACH_RUN { MOVE(4, 0); }
    } else if (runs.length == 1) {
        EACH_RUN { MOVE(1, 0); }
    } else {
        EACH_RUN {
            if (!copy_run(to, from, runs.length))
                return false;
        }
    }
    return true;
fault:
    return false;
}

bool recoverable_copy(void *start, const struct runs *list, size_t count) {
    char *to = start;
    for (const struct runs *runs = list; runs < list + count; runs++) {
        const char *from = (const char *)runs->start;
        int64_t size = runs->length * runs->count;
        if (size == 8 && runs->count == 1) /* the usual block of an indexed type */
            MOVE(8, 0);
        else if (!copy_runs(to, *runs))
            return false;
        to += size;
    }
    return true;
fault:
    return false;
}

bool recoverable_copy_run(void *to, uintptr_t from, size_t length) {
    return copy_run(to, (const char *)from, length);
}

bool recoverable_copy_probe(uintptr_t address) {
    const char *from = (const char *)address;
    char to[1] = {0};
    MOVE(1, 0);
    return true;
fault:
    return false;
}

static uintptr_t address_in(const int32_t *field) { return (uintptr_t)field + *field; }

bool recoverable_copy_recover(void *context) {
    for (const struct fixup *fixup = first_fixup; fixup < end_of_fixups; fixup++)
        if (address_in(&fixup->load) == (uintptr_t)PROGRAM_COUNTER(context)) {
            PROGRAM_COUNTER(context) = address_in(&fixup->resume);
            return true;
        }
    return false;
}

void recoverable_copy_divert(void *context, void (*function)(void)) {
    STACK_POINTER(context) = (STACK_POINTER(context) & -16) - PUSHED_BY_CALL;
    PROGRAM_COUNTER(context) = (uintptr_t)function;
}
#else
bool recoverable_copy(void *to, const struct runs *list, size_t count) {
    (void)to, (void)list, (void)count;
    return false;
}

bool recoverable_copy_run(void *to, uintptr_t from, size_t length) {
    (void)to, (void)from, (void)length;
    return false;
}

bool recoverable_copy_probe(uintptr_t address) {
    (void)address;
    return false;
}

bool recoverable_copy_recover(void *context) {
    (void)context;
    return false;
}

void recoverable_copy_divert(void *context, void (*function)(void)) { (void)context, (void)function; }
#endif
