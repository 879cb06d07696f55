/* A correct program that gives a software stack's corners some work. It checks nothing itself: it runs
 * under the recorder, and the checker judges. It links to no library, so one build serves them all. */
#ifndef VERBATIM_SWEEP_H
#define VERBATIM_SWEEP_H

#include <stdbool.h>
#include <stdint.h>

#include "abi/abi.h"
#include "fail.h"
#include "library.h"
#include "memory.h"

/* Calls a function by its name. Each use is a call site of its own, which is what findings name. The
 * function has no prototype, so an argument of 64 bits must be given as one. */
#define CALL(name, ...)                                                                                      \
    ({                                                                                                       \
        static word (*function)();                                                                           \
        if (!function)                                                                                       \
            function = require_function(name);                                                               \
        volatile word returned = function(__VA_ARGS__);                                                      \
        returned;                                                                                            \
    })

/* MPI's errors are fatal. */
#define MPI(name, ...) ((void)CALL("MPI_" #name, __VA_ARGS__))
#define HANDLE(name) abi_predefined("MPI_" #name)

#define EACH(item, array)                                                                                    \
    for (const __typeof__(*(array)) *item = (array); item < (array) + LENGTH(array); item++)

void *require_function(const char *name);

/* The first half of the ranks work on the second, which launchers tend to put on other nodes. With an
 * odd number, the last is neither an origin nor a target. */
extern int rank, ranks, partner;
extern bool is_origin, is_target;
extern word world;

void join_job(int own_rank, int size);

struct memory {
    enum memory_kind kind;
    bool from_library; /* MPI_Alloc_mem, or what the layer has for it */
};

char *acquire(struct memory memory, int64_t size);
void release(struct memory memory, char *start, int64_t size);

/* Each rank has its own sequence, which is the same in every run. */
uint64_t next_random(void);

/* Writes bytes that no other call has written, on this rank or another. */
void fill(struct memory memory, char *start, int64_t size);

/* A predefined type that can be reduced. */
struct number {
    const char *name;
    int size;
    enum { SIGNED, UNSIGNED, FLOATING } class;
};

bool is_defined_for(const struct number *type, const char *op);

/* Writes operands for which the operator has one right result. */
void fill_numbers(struct memory memory, char *start, int count, const struct number *type, const char *op);

/* A datatype, and the same elements side by side. It lies within `span` bytes, `lead` of them before
 * its address. */
struct layout {
    word type, element;
    int elements;
    int64_t lead, span;
};

/* The last shape is of bytes, and the others are of ints. */
enum { INT_LAYOUTS = 6, LAYOUTS };

/* The number of elements is a multiple of 4. */
struct layout make_layout(int shape, int elements);

void sweep_messages(struct memory memory);
void sweep_collectives(struct memory memory);
void sweep_reductions(struct memory memory);
void sweep_windows(struct memory memory);
void sweep_atomics(struct memory memory);
void sweep_operators(struct memory memory);
void sweep_answers(struct memory memory);
void sweep_files(struct memory memory);
void sweep_ucp(struct memory memory);
void sweep_shmem(void);

#endif
