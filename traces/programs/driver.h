/* What the test programs share. A program is a list of scenarios, and driver.c is its main:
 *
 *     program [--mistake] [SCENARIO...]
 *
 * runs the named scenarios, or all of them. A rank prints WRONG for each check that fails, or RIGHT
 * at the end, and exits with 0 either way. The driver itself moves no data. */
#ifndef DRIVER_H
#define DRIVER_H

#include <stdbool.h>
#include <stddef.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* This rank, the job's size, and the neighbours on a ring: with two ranks, both are the other one. */
extern int rank, ranks, left, right;

/* Set by --mistake. A scenario that reads it is a program's error with it, and the legal twin without. */
extern bool mistake;

/* Defined once for each interface: by scenario.c, ucp/peers.c and shmem/pes.c. Joining sets rank and ranks.
 */
void join_job(int *argc, char ***argv);
void leave_job(void);

void scenario_add(const char *name, void (*run)(void));

#define SCENARIO(name)                                                                                       \
    static void name(void);                                                                                  \
    __attribute__((constructor)) static void add_##name(void) { scenario_add(#name, name); }                 \
    static void name(void)

/* Test data is positive, small enough to sum, and differs with the key, the index and the scenario. */
int pattern(int key, int index);
void fill(int *values, int count, int key);
/* Changes every pattern, as a new scenario does. All ranks must call it alike. */
void renew_patterns(void);

enum { BLANK = -1 };
void blank(int *values, int count);

void expect(const char *what, bool holds);
void expect_filled(const char *what, const int *values, int count, int key);
void expect_blank(const char *what, const int *values, int count);
void expect_equal(const char *what, const int *got, const int *want, int count);

/* A number from the environment. */
long setting(const char *variable, long otherwise);
void *allocate(size_t bytes);
_Noreturn void give_up(const char *problem, const char *detail);

#endif
