/* What the planner, the interpreter and its kernel share about atomics. */
#ifndef VERBATIM_INTERPRETER_ATOMICS_H
#define VERBATIM_INTERPRETER_ATOMICS_H

#include "../../capture/atomics/log.h"

struct planned_atomic {
    uint64_t address; /* an offset, until its memory's address is added */
    uint64_t operand, expected;
    uint32_t memory;
    uint8_t function, spelling, number, size;
    /* A compare-and-swap that won in the job tries until it wins again. */
    uint64_t insists;
    uint64_t found, began, ended, done;
};

/* The atomics of one thread. */
struct planned_thread {
    uint32_t first, end;
};

#endif
