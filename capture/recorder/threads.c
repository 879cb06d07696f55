/* A thread has not run if its CPU-time clock has not moved. pthread_create is wrapped to learn each
 * thread's clock. Each reading of a clock is a system call, so readings are rationed. */
#include "threads.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "device/device.h"

enum {
    MAX_THREADS = 256,
    FEW_THREADS = 4,      /* with more threads, readings must be READING_NS apart for each */
    READING_NS = 2000,    /* several times what one reading takes */
    ROUTINE_NS = 1000000, /* between the readings of threads_notice_idle */
};

/* A slot is free while its clock is 0, which is no thread's. */
static struct slot {
    _Atomic clockid_t clock;
    int64_t used_ns;
} slots[MAX_THREADS];

static atomic_int slots_in_use;
static atomic_bool has_unknown_thread;
static __thread __attribute__((tls_model("initial-exec"))) clockid_t own_clock;

static int64_t read_at, routine_reading_at;
static uint64_t idle_since = UINT64_MAX; /* the logical time since which no other thread has run */

static void register_this_thread(void) {
    if (own_clock || pthread_getcpuclockid(pthread_self(), &own_clock) != 0)
        return;
    for (int i = 0; i < MAX_THREADS; i++) {
        clockid_t none = 0;
        if (!atomic_compare_exchange_strong(&slots[i].clock, &none, own_clock))
            continue;
        for (int in_use = slots_in_use; in_use <= i;)
            atomic_compare_exchange_strong(&slots_in_use, &in_use, i + 1);
        return;
    }
    has_unknown_thread = true;
}

/* Some sandboxes count CPU time in coarse ticks, and so miss a short run. A round number gives them away. */
static bool is_precise(int64_t used_ns) { return used_ns % 100000 != 0; }

static bool has_run(struct slot *slot) {
    struct timespec used;
    clockid_t clock = slot->clock;
    if (!clock || clock == own_clock)
        return false;
    if (clock_gettime(clock, &used) != 0) { /* it has ended */
        slot->used_ns = 0;
        slot->clock = 0;
        return true;
    }
    int64_t earlier = slot->used_ns;
    slot->used_ns = used.tv_sec * 1000000000 + used.tv_nsec;
    return slot->used_ns != earlier || !is_precise(earlier);
}

static void read_clocks(void) {
    static clockid_t reader;
    bool any_ran = has_unknown_thread || reader != own_clock || idle_since == UINT64_MAX;
    for (int i = 0; i < slots_in_use; i++)
        any_ran |= has_run(&slots[i]);
    if (any_ran)
        idle_since = recorder.logical_time + 1;
    reader = own_clock;
    read_at = recorder.now;
    routine_reading_at = read_at + ROUTINE_NS * (1 + slots_in_use / 16);
}

bool threads_may_have_run(uint64_t since) {
    if (device_work_pending())
        return true;
    if (!recorder.program_has_threads)
        return false;
    bool costs_too_much = slots_in_use > FEW_THREADS && recorder.now - read_at < slots_in_use * READING_NS;
    if (since < idle_since || costs_too_much)
        return true;
    read_clocks();
    return since < idle_since;
}

void threads_notice_idle(void) {
    if (recorder.program_has_threads && recorder.now > routine_reading_at)
        read_clocks();
}

struct thread_start {
    void *(*run)(void *);
    void *argument;
};

static void *start_registered(void *context) {
    struct thread_start start = *(struct thread_start *)context;
    register_this_thread();
    free(context);
    return start.run(start.argument);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
    static _Atomic(__typeof__(&pthread_create)) next;
    if (!next)
        next = dlsym(RTLD_NEXT, "pthread_create");
    if (recorder_outer_call || device_runtime_owns((const void *)run))
        return next(thread, attributes, run, argument);
    register_this_thread();
    recorder.program_has_threads = true;
    struct thread_start *start = malloc(sizeof *start);
    if (!start)
        return EAGAIN;
    *start = (struct thread_start){run, argument};
    int error = next(thread, attributes, start_registered, start);
    if (error)
        free(start);
    return error;
}

/* The child of a fork has only the thread that forked, under a new clock. */
static void forget_threads(void) {
    own_clock = 0;
    for (int i = 0; i < slots_in_use; i++)
        slots[i] = (struct slot){0};
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(NULL, NULL, forget_threads);
}
