/* Puts and gets. */
#include "faulty.h"

static struct object {
    char *base;
    size_t size;
    struct object *earlier;
} * objects;

void *shmem_malloc(size_t size) {
    objects = fault_copy(&(struct object){pshmem_malloc(size), size, objects}, sizeof *objects);
    return objects->base;
}

/* The address on the other PE, as the fault has it. */
static void *remote(const void *address) {
    for (struct object *object = objects; object && fault_is("shmem-remote-base"); object = object->earlier)
        if ((size_t)((const char *)address - object->base) < object->size)
            return object->base;
    return (char *)address - (fault_is("shmem-remote-shift") ? WORD : 0);
}

static void put(void *to, const void *from, size_t size, int pe) {
    if (fault_is("shmem-lose-data") || delay((struct access){false, to, from, size, pe}))
        return;
    if (fault_is("shmem-flip-bit") && size > 0) {
        from = fault_copy(from, size);
        fault_flip_bit((void *)from, size);
    }
    pshmem_putmem(remote(to), from, size, fault_is("shmem-wrong-pe") ? pshmem_my_pe() : pe);
}

static void get(void *to, const void *from, size_t size, int pe) {
    if (fault_is("shmem-lose-data"))
        return;
    pshmem_getmem(to, remote(from), size, fault_is("shmem-wrong-pe") ? pshmem_my_pe() : pe);
    if (fault_is("shmem-flip-bit") && size > 0)
        fault_flip_bit(to, size);
}

void shmem_putmem(void *to, const void *from, size_t size, int pe) { put(to, from, size, pe); }
void shmem_getmem(void *to, const void *from, size_t size, int pe) { get(to, from, size, pe); }
void shmem_int_put(int *to, const int *from, size_t count, int pe) { put(to, from, count * sizeof *to, pe); }
void shmem_int_get(int *to, const int *from, size_t count, int pe) { get(to, from, count * sizeof *to, pe); }

void shmem_int_get_nbi(int *to, const int *from, size_t count, int pe) {
    if (!delay((struct access){true, to, from, count * sizeof *to, pe}))
        pshmem_int_get_nbi(to, from, count, pe);
}

void shmem_int_iput(int *to, const int *from, ptrdiff_t to_stride, ptrdiff_t from_stride, size_t count,
                    int pe) {
    pshmem_int_iput(to, from, to_stride, fault_is("shmem-ignore-stride") ? 1 : from_stride, count, pe);
}
