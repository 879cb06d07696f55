/* A stand-in for the nonblocking atomics and signals, and the waits on several words, which Open MPI 5
 * exports but does not implement. */
#include <pshmem.h>
#include <stdbool.h>

void shmem_int_atomic_fetch_nbi(int *old, const int *word, int pe) {
    *old = pshmem_int_atomic_fetch(word, pe);
}
void shmem_int_atomic_fetch_inc_nbi(int *old, int *word, int pe) {
    *old = pshmem_int_atomic_fetch_inc(word, pe);
}

void shmem_int_atomic_fetch_add_nbi(int *old, int *word, int operand, int pe) {
    *old = pshmem_int_atomic_fetch_add(word, operand, pe);
}

void shmem_int_atomic_compare_swap_nbi(int *old, int *word, int expected, int desired, int pe) {
    *old = pshmem_int_atomic_compare_swap(word, expected, desired, pe);
}

void shmem_int_put_signal_nbi(int *to, const int *from, size_t count, uint64_t *word, uint64_t signal, int op,
                              int pe) {
    pshmem_int_put_signal(to, from, count, word, signal, op, pe);
}

/* Open MPI serves other PEs only while it waits for one itself. */
static void progress(const volatile void *symmetric) {
    pshmem_char_g((const char *)symmetric, (pshmem_my_pe() + 1) % pshmem_n_pes());
}

uint64_t shmem_signal_fetch(const uint64_t *word) {
    progress(word);
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

struct watch {
    volatile int *words;
    size_t count;
    const int *ignored;
    int comparison;
    const int *values;
    size_t value_stride;
};

/* Returns how many words satisfy the comparison, and their indices. */
static size_t test(struct watch watch, size_t *indices, size_t *watched) {
    size_t found = *watched = 0;
    progress(watch.words);
    for (size_t i = 0; i < watch.count; i++) {
        if (watch.ignored && watch.ignored[i])
            continue;
        ++*watched;
        if (pshmem_int_test(watch.words + i, watch.comparison, watch.values[i * watch.value_stride]))
            indices[found++] = i;
    }
    return found;
}

static size_t some(struct watch watch, size_t *indices, bool waits) {
    size_t found, watched;
    while ((found = test(watch, indices, &watched)) == 0 && watched > 0 && waits)
        continue;
    return found;
}

static size_t any(struct watch watch, bool waits) {
    size_t indices[watch.count + 1];
    return some(watch, indices, waits) > 0 ? indices[0] : SIZE_MAX;
}

static int all(struct watch watch, bool waits) {
    size_t indices[watch.count + 1], found, watched;
    while ((found = test(watch, indices, &watched)) < watched && waits)
        continue;
    return found == watched;
}

#define WORDS volatile int *words, size_t count
#define CONDITION const int *ignored, int comparison

#define DEFINE_WATCHES(suffix, value_parameter, values, stride)                                              \
    void shmem_int_wait_until_all##suffix(WORDS, CONDITION, value_parameter) {                               \
        all(WATCH(values, stride), true);                                                                    \
    }                                                                                                        \
    int shmem_int_test_all##suffix(WORDS, CONDITION, value_parameter) {                                      \
        return all(WATCH(values, stride), false);                                                            \
    }                                                                                                        \
    size_t shmem_int_wait_until_any##suffix(WORDS, CONDITION, value_parameter) {                             \
        return any(WATCH(values, stride), true);                                                             \
    }                                                                                                        \
    size_t shmem_int_test_any##suffix(WORDS, CONDITION, value_parameter) {                                   \
        return any(WATCH(values, stride), false);                                                            \
    }                                                                                                        \
    size_t shmem_int_wait_until_some##suffix(WORDS, size_t *indices, CONDITION, value_parameter) {           \
        return some(WATCH(values, stride), indices, true);                                                   \
    }                                                                                                        \
    size_t shmem_int_test_some##suffix(WORDS, size_t *indices, CONDITION, value_parameter) {                 \
        return some(WATCH(values, stride), indices, false);                                                  \
    }

#define WATCH(values, stride) ((struct watch){words, count, ignored, comparison, values, stride})

DEFINE_WATCHES(, int value, &value, 0)
DEFINE_WATCHES(_vector, int *values, values, 1)
