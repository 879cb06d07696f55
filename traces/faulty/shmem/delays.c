/* Faults that make a put or a get later than promised. A delayed access is made at a barrier. */
#include "faulty.h"

#include <stdlib.h>

enum { MOST_DELAYED = 256 };

static struct delayed {
    struct access access;
    int barriers_to_miss;
    bool is_fenced;
} queue[MOST_DELAYED];
static int queued;

static void enqueue(struct access access) {
    if (queued == MOST_DELAYED)
        abort();
    if (!access.is_get && !fault_is("shmem-late-source-read"))
        access.from = fault_copy(access.from, access.size);
    queue[queued++] = (struct delayed){access, fault_is("shmem-early-barrier"), false};
}

bool delay(struct access access) {
    /* Under the weak fence, what follows a fence goes ahead of what is queued. */
    bool overtakes = queued > 0 && queue[queued - 1].is_fenced;
    bool is_delayed = fault_is("shmem-early-quiet") || fault_is("shmem-early-barrier") ||
                      (!access.is_get && fault_is("shmem-late-source-read")) ||
                      (!access.is_get && fault_is("shmem-weak-fence") && !overtakes);
    if (is_delayed)
        enqueue(access);
    return is_delayed;
}

static void flush(void) {
    int kept = 0;
    for (int i = 0; i < queued; i++) {
        struct access access = queue[i].access;
        if (queue[i].barriers_to_miss-- > 0)
            queue[kept++] = queue[i];
        else
            (access.is_get ? pshmem_getmem : pshmem_putmem)(access.to, access.from, access.size, access.pe);
    }
    queued = kept;
}

void shmem_fence(void) {
    if (queued > 0)
        queue[queued - 1].is_fenced = true;
    pshmem_fence();
}

void shmem_quiet(void) {
    if (!fault_is("shmem-early-quiet"))
        flush();
    pshmem_quiet();
}

void shmem_barrier_all(void) {
    flush();
    pshmem_barrier_all();
}

#ifdef SHMEM_SIGNAL_SET
void shmem_putmem_signal(void *to, const void *from, size_t size, uint64_t *word, uint64_t signal, int op,
                         int pe) {
    if (fault_is("shmem-signal-first")) {
        enqueue((struct access){false, to, from, size, pe});
        size = 0;
    }
    pshmem_putmem_signal(to, from, size, word, signal, op, pe);
}
#endif
