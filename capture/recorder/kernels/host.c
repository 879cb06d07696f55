#include "host.h"

#include "atomic_event.h"
#include "log.h"

/* A store is made as an exchange, so that the value that it overwrote is known too. */
#define PERFORM(type)                                                                                        \
    do {                                                                                                     \
        type *word = (type *)atomic->address, operand = atomic->operand, expected = atomic->expected;        \
        switch (atomic->function) {                                                                          \
        case VERBATIM_ADD:                                                                                   \
            return __atomic_fetch_add(word, operand, __ATOMIC_SEQ_CST);                                      \
        case VERBATIM_SUBTRACT:                                                                              \
            return __atomic_fetch_sub(word, operand, __ATOMIC_SEQ_CST);                                      \
        case VERBATIM_AND:                                                                                   \
            return __atomic_fetch_and(word, operand, __ATOMIC_SEQ_CST);                                      \
        case VERBATIM_OR:                                                                                    \
            return __atomic_fetch_or(word, operand, __ATOMIC_SEQ_CST);                                       \
        case VERBATIM_XOR:                                                                                   \
            return __atomic_fetch_xor(word, operand, __ATOMIC_SEQ_CST);                                      \
        case VERBATIM_NAND:                                                                                  \
            return __atomic_fetch_nand(word, operand, __ATOMIC_SEQ_CST);                                     \
        case VERBATIM_COMPARE_SWAP:                                                                          \
            return __sync_val_compare_and_swap(word, expected, operand);                                     \
        case VERBATIM_LOAD:                                                                                  \
            return __atomic_load_n(word, __ATOMIC_SEQ_CST);                                                  \
        default:                                                                                             \
            return __atomic_exchange_n(word, operand, __ATOMIC_SEQ_CST);                                     \
        }                                                                                                    \
    } while (0)

static uint64_t perform(const struct verbatim_atomic *atomic) {
    if (atomic->size == 1)
        PERFORM(uint8_t);
    if (atomic->size == 2)
        PERFORM(uint16_t);
    if (atomic->size == 4)
        PERFORM(uint32_t);
    PERFORM(uint64_t);
}

struct host_atomic {
    const struct verbatim_atomic *atomic;
    const char *file;
};

static void write_step(void *context) {
    struct host_atomic *host_atomic = context;
    atomic_event_write(host_atomic->atomic, host_atomic->file, 0, 0);
}

uint64_t kernels_perform_on_host(struct verbatim_atomic *atomic, const char *file) {
    /* `busy` keeps a signal handler that interrupts this function from recording too. */
    static __thread __attribute__((tls_model("initial-exec"))) struct {
        uint64_t last_read;
        bool busy;
    } thread;
    if (!recorder_wanted() || thread.busy || recorder_outer_call)
        return perform(atomic);
    thread.busy = true;
    atomic->began = kernels_advance_tick();
    atomic->found = perform(atomic);
    atomic->ended = kernels_advance_tick() - 1;

    /* A thread that spins on a word gets one event for each value that it reads. */
    uint64_t read =
        verbatim_is_read(atomic) ? verbatim_mix(verbatim_mix(0, atomic->address), atomic->found) | 1 : 0;
    if (!read || read != thread.last_read)
        recorder_run(write_step, &(struct host_atomic){atomic, file});
    thread.last_read = read;
    thread.busy = false;
    return atomic->found;
}
