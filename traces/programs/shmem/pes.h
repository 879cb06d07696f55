/* What the OpenSHMEM programs share. A rank is a PE. */
#ifndef PES_H
#define PES_H

#include "../driver.h"

#include <shmem.h>
#include <stdint.h>
#include <string.h>

/* In ints. */
enum { SMALL = 24, LARGE = 20000, MARGIN = 16, HERE = 64, FLAG = 32, SYMMETRIC_INTS = 32 * 1024 };
#define BYTES(ints) ((ints) * sizeof(int))

/* A program that needs threads raises this in a constructor. */
extern int thread_level;

/* Private buffers, and symmetric memory that is blank at first. */
extern int out[LARGE], in[LARGE];
extern int *exposed;

/* On shared memory, a PE reaches another's heap by loads and stores, and its statics by messages. */
enum memory_kind { HEAP, STATICS, MEMORY_KINDS };

void open_memory(enum memory_kind kind);
void close_memory(enum memory_kind kind);

/* Once every PE has read what it wanted: new data to send, and blank memory again. */
void next_round(void);

/* Expects the left PE's data at HERE, and nothing around it. */
void expect_put(const char *call, int count);

/* For a loop that polls: lets the library serve other PEs, and lets them run. */
void relax(void);
/* Long enough for the other PEs to get ahead, as a rule. */
void pause_briefly(void);

/* A work array for one collective of an active set. */
long *fresh_sync(void);

/* A scenario that runs on fresh memory of each kind, or of the one that MEMORY numbers. */
#define SYMMETRIC_SCENARIO(name)                                                                             \
    static void name##_body(void);                                                                           \
    SCENARIO(name) {                                                                                         \
        for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++) {                                       \
            if (setting("MEMORY", kind) != kind)                                                             \
                continue;                                                                                    \
            open_memory(kind);                                                                               \
            name##_body();                                                                                   \
            close_memory(kind);                                                                              \
        }                                                                                                    \
    }                                                                                                        \
    static void name##_body(void)

#endif
