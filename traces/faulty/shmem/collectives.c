/* Collectives of active sets. */
#include "faulty.h"

#define SET int start, int log_stride, int size
#define PASS_SET start, log_stride, size

static void damage(void *delivered, size_t count) {
    if (fault_is("shmem-flip-bit") && count > 0)
        fault_flip_bit(delivered, count * sizeof(int32_t));
}

void shmem_broadcast32(void *to, const void *from, size_t count, int root, SET, long *sync) {
    pshmem_broadcast32(to, from, count, root, PASS_SET, sync);
    if (pshmem_my_pe() != start + (root << log_stride))
        damage(to, count);
}

void shmem_collect32(void *to, const void *from, size_t count, SET, long *sync) {
    pshmem_collect32(to, from, count, PASS_SET, sync);
    damage(to, count);
}

void shmem_fcollect32(void *to, const void *from, size_t count, SET, long *sync) {
    pshmem_fcollect32(to, from, count, PASS_SET, sync);
    damage(to, count * size);
}

void shmem_alltoall32(void *to, const void *from, size_t count, SET, long *sync) {
    pshmem_alltoall32(to, from, count, PASS_SET, sync);
    damage(to, count * size);
}

void shmem_alltoalls32(void *to, const void *from, ptrdiff_t to_stride, ptrdiff_t from_stride, size_t count,
                       SET, long *sync) {
    pshmem_alltoalls32(to, from, to_stride, from_stride, count, PASS_SET, sync);
    damage(to, count > 0);
}

void shmem_int_sum_to_all(int *to, const int *from, int count, SET, int *work, long *sync) {
    pshmem_int_sum_to_all(to, from, count, PASS_SET, work, sync);
    damage(to, count);
}
