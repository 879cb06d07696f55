#include "log.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../event.h"
#include "atomic_event.h"

enum { DEFAULT_CAPACITY = 1 << 22, LARGEST_CAPACITY = 1 << 28 };

/* The host's side of each device's log. Logs are never unmapped, since a kernel may still be writing. */
static struct reader {
    struct reader *next;
    struct verbatim_log *log;
    int64_t handle;
    uint64_t capacity, ticket, dropped[2], collected_at;
} * readers;

static pthread_mutex_t tick_lock = PTHREAD_MUTEX_INITIALIZER; /* guards the list's head too */
static uint64_t tick;

uint64_t kernels_advance_tick(void) {
    pthread_mutex_lock(&tick_lock);
    uint64_t now = ++tick;
    for (struct reader *reader = readers; reader; reader = reader->next)
        __atomic_store_n(&reader->log->tick, now, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&tick_lock);
    return now;
}

static uint64_t read_capacity(void) {
    const char *text = getenv("VERBATIM_ATOMICS_LOG");
    if (!text || !*text)
        return DEFAULT_CAPACITY;
    char *end;
    long long capacity = strtoll(text, &end, 10);
    if (*end || capacity < 2 || capacity > LARGEST_CAPACITY)
        recorder_fail("VERBATIM_ATOMICS_LOG is \"%s\"; use a number of atomics from 2 to %d", text,
                      LARGEST_CAPACITY);
    return capacity;
}

struct verbatim_log *kernels_open_log(int device, bool atomic_when_pinned, bool atomic_when_managed) {
    uint64_t capacity = read_capacity();
    struct verbatim_log *log = mmap(NULL, sizeof *log + capacity * sizeof(struct verbatim_entry),
                                    PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (log == MAP_FAILED)
        recorder_fail("cannot map a log of %llu atomics: %s", (unsigned long long)capacity, strerror(errno));
    log->limit = log->capacity = capacity;

    struct reader *reader = recorder_allocate(1, sizeof *reader);
    *reader =
        (struct reader){.next = readers, .log = log, .handle = event_new_handle(), .capacity = capacity};
    pthread_mutex_lock(&tick_lock);
    reader->collected_at = log->tick = tick;
    readers = reader;
    pthread_mutex_unlock(&tick_lock);

    struct event definition = {.operation = OPERATION_verbatim_atomics_device,
                               .field[FIELD_HANDLE] = reader->handle};
    event_add(&definition, ROLE_DEVICE, device);
    atomic_event_add_pair(&definition, ROLE_OPTIONS, atomic_when_pinned, atomic_when_managed);
    event_define(&definition);
    return log;
}

/* Writes the log's next entry to the journal, if the kernel has finished writing it and its file's name. */
static bool collect_one(struct reader *reader) {
    const volatile struct verbatim_entry *entry =
        (struct verbatim_entry *)(reader->log + 1) + reader->ticket % reader->capacity;
    uint64_t words[VERBATIM_WORDS];
    for (int i = 0; i < VERBATIM_WORDS; i++)
        words[i] = entry->words[i];
    if (entry->seal != verbatim_seal(words, reader->ticket))
        return false;
    struct verbatim_atomic atomic;
    memcpy(&atomic, words, sizeof atomic);
    const char *file = NULL;
    if (atomic.file < VERBATIM_FILES) {
        if (!__atomic_load_n(&reader->log->files[atomic.file].whole, __ATOMIC_ACQUIRE))
            return false;
        file = reader->log->files[atomic.file].name;
    }
    atomic_event_write(&atomic, file, reader->handle, reader->ticket++);
    return true;
}

/* Records how many reads and how many changes found the log full, and between which ticks. */
static void note_dropped(struct reader *reader) {
    uint64_t now = __atomic_load_n(&reader->log->tick, __ATOMIC_RELAXED), more[2];
    for (int i = 0; i < 2; i++) {
        more[i] = __atomic_load_n(&reader->log->dropped[i], __ATOMIC_RELAXED) - reader->dropped[i];
        reader->dropped[i] += more[i];
    }
    if (more[0] || more[1]) {
        struct event definition = {.operation = OPERATION_verbatim_dropped_atomics};
        atomic_event_add_pair(&definition, ROLE_COUNT, more[0], more[1]);
        event_add(&definition, ROLE_FIRST, reader->collected_at);
        event_add(&definition, ROLE_LAST, now);
        event_define(&definition);
    }
    reader->collected_at = now;
}

void kernels_collect(void) {
    for (struct reader *reader = readers; reader; reader = reader->next) {
        while (collect_one(reader))
            ;
        note_dropped(reader);
        __atomic_store_n(&reader->log->limit, reader->ticket + reader->capacity, __ATOMIC_RELEASE);
    }
}
