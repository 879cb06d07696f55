/* Injected faults of MPI_Send that only some messages meet. HISTORY names the one that is on. */
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum { CACHE_ENTRIES = 16, MOST_KNOWN = 1024, ODD_SIZE = 1237, SMALLEST_REGISTERED = 512 };

/* What a network card would keep of a buffer. */
static struct registration {
    const void *address;
    char *pages;
    int size;
    bool freed;
} known[MOST_KNOWN];
static int known_count;

static bool fault_is(const char *name) { return getenv("HISTORY") && strcmp(getenv("HISTORY"), name) == 0; }

static struct registration *find(const void *address) {
    for (int i = 0; i < known_count; i++)
        if (known[i].address == address)
            return &known[i];
    return NULL;
}

static void remember(const void *buffer, int size) {
    if (known_count < MOST_KNOWN)
        known[known_count++] = (struct registration){buffer, memcpy(malloc(size), buffer, size), size, false};
}

int MPI_Free_mem(void *base) {
    if (find(base))
        find(base)->freed = true;
    return PMPI_Free_mem(base);
}

/* Freeing memory leaves its registration, so what is allocated there next is read from the old pages. */
static const void *through_stale_registration(const void *buffer, int size) {
    struct registration *old = find(buffer);
    if (!old)
        remember(buffer, size);
    return old && old->freed && old->size >= size ? old->pages : buffer;
}

/* A buffer that was evicted still points at its entry, which now belongs to the one that evicted it. */
static const void *through_small_cache(const void *buffer, int size) {
    struct registration *old = find(buffer);
    if (!old)
        remember(buffer, size);
    bool evicted = old && old + CACHE_ENTRIES < known + known_count;
    return evicted && old[CACHE_ENTRIES].size >= size ? old[CACHE_ENTRIES].pages : buffer;
}

static const void *damaged(const void *buffer) {
    static char copy[ODD_SIZE];
    memcpy(copy, buffer, ODD_SIZE);
    copy[ODD_SIZE - 1] ^= 1;
    return copy;
}

static bool tosses_heads(void) {
    unsigned char coin = 0;
    return getrandom(&coin, 1, 0) == 1 && coin & 1;
}

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm) {
    int size;
    PMPI_Type_size(type, &size);
    size *= count;
    if (size >= SMALLEST_REGISTERED && fault_is("stale-registration"))
        buffer = through_stale_registration(buffer, size);
    else if (size >= SMALLEST_REGISTERED && fault_is("cache-eviction"))
        buffer = through_small_cache(buffer, size);
    else if (size == ODD_SIZE && (fault_is("odd-size") || (fault_is("odd-size-sometimes") && tosses_heads())))
        buffer = damaged(buffer);
    return PMPI_Send(buffer, count, type, peer, tag, comm);
}
