/* The OpenSHMEM workload of ../../campaign. */
#include "../patches.h"

#include <shmem.h>

static unsigned char *memory;

static void put_patch(const void *source, size_t size, size_t offset) {
    shmem_putmem(memory + offset, source, size, right);
}

static void get_patch(void *result, size_t size, size_t offset) {
    shmem_getmem(result, memory + offset, size, right);
}

static void fetch_and_add(const void *operand, void *result, size_t offset) {
    *(long *)result = shmem_long_atomic_fetch_add((long *)(memory + offset), *(const long *)operand, right);
}

static void add_patch(const void *operand, size_t size, size_t offset) {
    (void)operand, (void)size, (void)offset;
    give_up("OpenSHMEM has no", "accumulate");
}

static void end_epoch(void) { shmem_barrier_all(); }

SCENARIO(patches) {
    memory = shmem_malloc(WINDOW_BYTES);
    fill_window(memory);
    run_patches(memory);
    shmem_free(memory);
}
