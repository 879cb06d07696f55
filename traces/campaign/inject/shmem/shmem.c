#include "../inject.h"

#include <pshmem.h>

void shmem_putmem(void *target, const void *source, size_t size, int pe) {
    struct write write = inject_into_write(source, size);
    if (write.times)
        pshmem_putmem((char *)target + write.shift, write.source, write.size, pe);
}

void shmem_getmem(void *result, const void *target, size_t size, int pe) {
    inject_before_read(result, size);
    pshmem_getmem(result, target, size, pe);
    inject_after_read();
}

long shmem_long_atomic_fetch_add(long *target, long operand, int pe) {
    struct write write = inject_into_write(&operand, sizeof operand);
    return pshmem_long_atomic_fetch_add((long *)((char *)target + write.shift),
                                        *(const long *)write.source * write.times, pe);
}
