/* What a program built with verbatim_atomics.h shares with the recorder. Programs outlive releases, so any
 * change here needs a new VERBATIM_ATOMICS_VERSION. For C, C++ and kernels. */
#ifndef VERBATIM_ATOMICS_LOG_H
#define VERBATIM_ATOMICS_LOG_H

#include <stdint.h>

#if defined(__CUDACC__) || defined(__HIP__)
#define VERBATIM_ANYWHERE __attribute__((host)) __attribute__((device))
#else
#define VERBATIM_ANYWHERE
#endif

enum { VERBATIM_ATOMICS_VERSION = 1, VERBATIM_RANGES = 1024, VERBATIM_FILES = 256, VERBATIM_DEVICES = 64 };

enum verbatim_function {
    VERBATIM_ADD,
    VERBATIM_SUBTRACT,
    VERBATIM_EXCHANGE,
    VERBATIM_COMPARE_SWAP,
    VERBATIM_AND,
    VERBATIM_OR,
    VERBATIM_XOR,
    VERBATIM_NAND,
    VERBATIM_MIN,
    VERBATIM_MAX,
    VERBATIM_INCREMENT,
    VERBATIM_DECREMENT,
    VERBATIM_LOAD,
    VERBATIM_STORE,
    VERBATIM_FUNCTIONS
};
enum verbatim_spelling {
    VERBATIM_PLAIN,
    VERBATIM_SYSTEM,
    VERBATIM_BLOCK,
    VERBATIM_BUILTIN,
    VERBATIM_SPELLINGS
};
enum verbatim_number { VERBATIM_UNSIGNED, VERBATIM_SIGNED, VERBATIM_FLOAT, VERBATIM_NUMBERS };

struct verbatim_atomic {
    uint64_t address; /* the host's */
    uint64_t found, operand, expected;
    uint32_t memory; /* the handle of its range */
    uint32_t line;
    uint8_t function, spelling, number, size;
    uint16_t file; /* in a kernel: an index into the log's files, or VERBATIM_FILES */
    uint16_t thread;
    uint32_t launch, block;
    uint64_t began, ended; /* ticks */
    uint64_t earlier;      /* how many atomics its device had logged when it began */
};

/* Whether it is sure to have left its word as it was. */
VERBATIM_ANYWHERE static inline int verbatim_is_read(const struct verbatim_atomic *atomic) {
    switch (atomic->function) {
    case VERBATIM_ADD:
    case VERBATIM_SUBTRACT:
    case VERBATIM_OR:
    case VERBATIM_XOR:
        return atomic->operand == 0;
    case VERBATIM_EXCHANGE:
        return atomic->operand == atomic->found;
    case VERBATIM_COMPARE_SWAP:
        return atomic->expected != atomic->found || atomic->operand == atomic->found;
    default:
        return atomic->function == VERBATIM_LOAD;
    }
}

VERBATIM_ANYWHERE static inline uint64_t verbatim_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

/* An entry is whole once its seal fits its words and its place. That spares a kernel a fence. */
enum { VERBATIM_WORDS = sizeof(struct verbatim_atomic) / 8 };
struct verbatim_entry {
    uint64_t words[VERBATIM_WORDS], seal;
};

VERBATIM_ANYWHERE static inline uint64_t verbatim_seal(const uint64_t *words, uint64_t ticket) {
    uint64_t seal = ticket + 1;
    for (int i = 0; i < VERBATIM_WORDS; i++)
        seal = verbatim_mix(seal, words[i]);
    return seal | 1;
}

/* One device's ring, in host memory that the device maps. Its entries follow it. No word is written by both
 * sides, since the device's atomics may be what is broken. */
struct verbatim_log {
    uint64_t tick, limit; /* the host's; tickets below the limit have room */
    uint64_t capacity, padding[13];
    unsigned long long dropped[2]; /* reads, and changes */
    struct {
        char whole, name[255];
    } files[VERBATIM_FILES];
};

/* The live pinned and managed allocations. A slot of no bytes is free. */
struct verbatim_range {
    uint64_t on_host, on_device, bytes, handle;
};
struct verbatim_ranges {
    uint64_t count;
    struct verbatim_range slots[VERBATIM_RANGES];
};

/* Any thread may call these. */
struct verbatim_recorder {
    const struct verbatim_ranges *ranges;
    /* Returns NULL if it cannot. */
    struct verbatim_log *(*open_log)(int is_hip, int device, int atomic_when_pinned, int atomic_when_managed);
    void (*report_unattached)(int device, const char *why);
    void (*allocated)(struct verbatim_range range, int managed, int incoherent);
    void (*freed)(uint64_t handle);
    /* Makes a host thread's atomic, logs it, and returns what it found. */
    uint64_t (*perform)(struct verbatim_atomic *atomic, const char *file);
};

/* The recorder exports this. It returns NULL if atomics are not to be recorded. */
typedef const struct verbatim_recorder *verbatim_atomics_connect_function(int version);

#endif
