/* What the workloads of ../campaign share. Each makes ROUNDS rounds of one kind of operation on two ranks,
 * has a fault injected in one of the last, and says whether that changed its data. The environment has the
 * rest. */
#ifndef CAMPAIGN_H
#define CAMPAIGN_H

#include "../campaign/inject/inject.h"
#include "driver.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LATE = 5, TRAILING = 64 }; /* rounds after the fault; bytes that follow each destination */

static enum number type;
static long rounds, seed;

static inline bool chosen(const char *variable, const char *value) {
    return strcmp(getenv(variable) ?: "", value) == 0;
}

static inline uint64_t scrambled(uint64_t a, uint64_t b) {
    uint64_t x = (a + seed * 1000003) * 0x9e3779b97f4a7c15 + b;
    x = (x ^ x >> 31) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 29) * 0x94d049bb133111eb;
    return x ^ x >> 32;
}

#define FOR_EACH_NUMBER(size, statement)                                                                     \
    for (size_t i = 0; i < (size) / number_size(type); i++)                                                  \
        switch (type) {                                                                                      \
        case DOUBLES: {                                                                                      \
            typedef double number;                                                                           \
            statement;                                                                                       \
        } break;                                                                                             \
        case FLOATS: {                                                                                       \
            typedef float number;                                                                            \
            statement;                                                                                       \
        } break;                                                                                             \
        case LONGS: {                                                                                        \
            typedef long number;                                                                             \
            statement;                                                                                       \
        } break;                                                                                             \
        case INTS: {                                                                                         \
            typedef int number;                                                                              \
            statement;                                                                                       \
        } break;                                                                                             \
        }

/* Floating-point numbers use all of their digits, and integers are small enough to add up. */
static inline void fill_numbers(void *bytes, size_t size, uint64_t key) {
    double scale = type == DOUBLES || type == FLOATS ? 0x1p-52 : 0x1p-36;
    FOR_EACH_NUMBER(size, ((number *)bytes)[i] = (scrambled(key, i) >> 11) * scale)
}

static inline void add_numbers(void *to, const void *operand, size_t size) {
    FOR_EACH_NUMBER(size, ((number *)to)[i] += ((const number *)operand)[i])
}

static inline void *idle(void *has_started) {
    sem_post(has_started);
    for (;;)
        pause();
    return NULL;
}

static inline void begin_workload(void) {
    type = setting("TYPE", DOUBLES);
    rounds = setting("ROUNDS", 100);
    seed = setting("SEED", 1);
    if (!setting("THREAD", 0))
        return;
    /* A short job could be over before the thread has come to rest. */
    static sem_t has_started;
    pthread_t thread;
    sem_init(&has_started, 0, 0);
    pthread_create(&thread, NULL, idle, &has_started);
    sem_wait(&has_started);
    usleep(20 * 1000);
}

/* With ABORT, a rank that notices bad data ends the job. */
static inline void confirm(const char *what, bool is_right) {
    expect(what, is_right);
    if (!is_right && setting("ABORT", 0))
        abort();
}

static inline bool is_faulty(long round) { return round == rounds - LATE; }

static inline void strike(void) { inject_next(type, scrambled(0, 0)); }

#endif
