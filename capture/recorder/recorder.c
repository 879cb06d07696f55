#include "recorder.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "converter.h"
#include "evidence.h"
#include "journal_writer.h"
#include "manifest.h"

enum state { STATE_UNSTARTED, STATE_RECORDING, STATE_OFF };
enum { DEFAULT_BUDGET = 32 << 20 };

struct recorder recorder;
__thread struct call *recorder_outer_call;

static _Atomic enum state state;
static atomic_bool program_has_threads;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sigjmp_buf step_end;

void recorder_say(const char *format, ...) {
    char text[900], line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* One write, so that ranks do not interleave and the program's stdio is left alone. */
    (void)!write(STDERR_FILENO, line, snprintf(line, sizeof line, "verbatim: %s\n", text));
}

void recorder_fail(const char *format, ...) {
    char cause[800];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (atomic_exchange(&state, STATE_OFF) != STATE_OFF) {
        recorder_say("stopped recording, and the job goes on: %s", cause);
        journal_abandon(cause);
    }
    siglongjmp(step_end, 1);
}

void *recorder_allocate(size_t count, size_t size) {
    void *memory = calloc(MAX(count, 1), size);
    if (!memory)
        recorder_fail("out of memory");
    return memory;
}

void *recorder_resize(void *items, size_t count, size_t size) {
    void *memory = reallocarray(items, MAX(count, 1), size);
    if (!memory)
        recorder_fail("out of memory");
    return memory;
}

int64_t recorder_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return recorder.now = now.tv_sec * 1000000000 + now.tv_nsec;
}

static const char *setting(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

static const char *read_level(void) {
    static const char *const names[] = {"none", "digest", "auto", "full"};
    const char *name = setting("VERBATIM_DATA", "auto");
    for (recorder.level = LEVEL_NONE; recorder.level <= LEVEL_FULL; recorder.level++)
        if (strcmp(name, names[recorder.level]) == 0)
            return name;
    recorder_fail("VERBATIM_DATA is \"%s\"; use auto, full, digest or none", name);
}

static void read_budget(void) {
    const char *text = setting("VERBATIM_BUDGET", NULL);
    char *end = NULL;
    recorder.budget = text ? strtoll(text, &end, 10) : DEFAULT_BUDGET;
    if (recorder.budget < 0 || (end && *end))
        recorder_fail("VERBATIM_BUDGET is \"%s\"; use a number of bytes", text);
}

enum { LAYERS_READ = 1 << 16, LAYERS_DEFAULT = 1 << 17, LAYERS_INVALID = 1 << 18 };

static unsigned parse_layers(const char *text) {
    static const char *const names[] = {
        [LAYER_MPI] = "mpi", [LAYER_UCP] = "ucp", [LAYER_SHMEM] = "shmem", [LAYER_DEVICE] = "device"};
    if (!text)
        return LAYERS_DEFAULT;
    unsigned layers = 0;
    for (size_t length;; text += length + 1) {
        length = strcspn(text, ",");
        unsigned bit =
            LAYERS_INVALID | LAYERS_DEFAULT; /* so that a call starts the recorder, which complains */
        for (size_t i = 0; i < sizeof names / sizeof *names; i++)
            if (strlen(names[i]) == length && strncmp(text, names[i], length) == 0)
                bit = 1u << i;
        layers |= bit;
        if (!text[length])
            return layers;
    }
}

static unsigned chosen_layers(void) {
    static atomic_uint cache;
    unsigned layers = atomic_load_explicit(&cache, memory_order_relaxed);
    if (!layers)
        cache = layers = LAYERS_READ | parse_layers(setting("VERBATIM_LAYERS", NULL));
    return layers;
}

bool recorder_wants_layer(enum layer layer) { return chosen_layers() & (LAYERS_DEFAULT | 1u << layer); }

bool recorder_layer_was_named(enum layer layer) { return chosen_layers() & 1u << layer; }

static void leave_to_parent(void) {
    if (atomic_exchange(&state, STATE_OFF) == STATE_RECORDING)
        journal_detach();
}

static void start(void) {
    const char *folder = setting("VERBATIM_DIR", NULL);
    if (!folder)
        recorder_fail("VERBATIM_DIR is not set");
    const char *level = read_level();
    read_budget();
    if (chosen_layers() & LAYERS_INVALID)
        recorder_fail("VERBATIM_LAYERS is \"%s\"; list some of mpi,ucp,shmem,device",
                      getenv("VERBATIM_LAYERS"));
    recorder_clock();
    journal_open(folder);
    evidence_start();
    state = STATE_RECORDING;
    pthread_atfork(NULL, NULL, leave_to_parent);
    journal_note("level", "%s", level);
    manifest_describe_process();
}

bool recorder_wanted(void) { return atomic_load_explicit(&state, memory_order_relaxed) != STATE_OFF; }

bool recorder_run(void (*step)(void *), void *context) {
    int saved_errno = errno;
    pthread_mutex_lock(&lock);
    if (state != STATE_OFF && sigsetjmp(step_end, 0) == 0) {
        if (state == STATE_UNSTARTED)
            start();
        step(context);
        journal_commit();
    }
    bool recording = state == STATE_RECORDING;
    pthread_mutex_unlock(&lock);
    errno = saved_errno;
    return recording;
}

void recorder_finish(const char *ending) {
    journal_note("ending", "%s", ending);
    journal_close();
    state = STATE_OFF;
    if (!getenv("VERBATIM_PARENT_CONVERTS"))
        converter_run(recorder.folder, journal_name());
}

static void finish_at_exit(void *unused) {
    (void)unused;
    recorder_finish("exited");
}

__attribute__((destructor)) static void on_exit_of_process(void) {
    /* Inside a call, the process may be dying in a signal handler that interrupted a step. */
    if (state == STATE_RECORDING && !recorder_outer_call)
        recorder_run(finish_at_exit, NULL);
}

bool recorder_program_has_threads(void) { return program_has_threads; }

/* A thread of the program can change memory while another is inside the library, which then
 * proves nothing against the library. Threads that the library starts do not count. */
EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
    static _Atomic(__typeof__(&pthread_create)) next;
    if (!next)
        next = dlsym(RTLD_NEXT, "pthread_create");
    if (!recorder_outer_call)
        program_has_threads = true;
    return next(thread, attributes, run, argument);
}
