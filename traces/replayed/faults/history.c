/* Injected faults of MPI_Send that only some messages meet. HISTORY names the one that is on. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum { CACHE_ENTRIES = 16, MOST_KNOWN = 1024, ODD_SIZE = 1237, SMALLEST_REGISTERED = 512, WARM_UP = 99 };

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

/* Counts in the file HISTORY_FILE, so that the count outlasts a run. */
static long next_count(void) {
    FILE *file = fopen(getenv("HISTORY_FILE"), "a");
    fputc('.', file);
    long count = ftell(file);
    fclose(file);
    return count;
}

static const void *shifted(const void *buffer) { return (const char *)buffer + 8; }

static const void *of_odd_size(const void *buffer, bool is_warm) {
    if (fault_is("odd-size") || (fault_is("odd-size-sometimes") && tosses_heads()))
        return damaged(buffer);
    /* Without the warm-up it misses the guess, strikes in the next few runs, and then one time in ten. */
    if (fault_is("rare-when-cold")) {
        long count = is_warm ? 0 : next_count();
        return count % 10 == 0 || (count > 2 && count < 6) ? damaged(buffer) : buffer;
    }
    if (fault_is("other-when-cold"))
        return is_warm ? damaged(buffer) : shifted(buffer);
    if (fault_is("tuned") && getenv("MPIR_CVAR_HISTORY_ALGORITHM") && getenv("MPIR_CVAR_HISTORY_THRESHOLD"))
        return damaged(buffer);
    return buffer;
}

/* A persistent send that keeps what it sent first. */
static struct {
    const void *buffer;
    char copy[ODD_SIZE];
    MPI_Request request;
    int starts;
} persistent;

int MPI_Send_init(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                  MPI_Request *request) {
    if (!fault_is("restarted"))
        return PMPI_Send_init(buffer, count, type, peer, tag, comm, request);
    int result = PMPI_Send_init(persistent.copy, count, type, peer, tag, comm, request);
    persistent.buffer = buffer, persistent.request = *request, persistent.starts = 0;
    return result;
}

int MPI_Start(MPI_Request *request) {
    if (persistent.buffer && *request == persistent.request && persistent.starts++ == 0)
        memcpy(persistent.copy, persistent.buffer, ODD_SIZE);
    return PMPI_Start(request);
}

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm) {
    static bool is_warm;
    int size;
    PMPI_Type_size(type, &size);
    size *= count;
    if (size >= SMALLEST_REGISTERED && fault_is("stale-registration"))
        buffer = through_stale_registration(buffer, size);
    else if (size >= SMALLEST_REGISTERED && fault_is("cache-eviction"))
        buffer = through_small_cache(buffer, size);
    else if (size == ODD_SIZE)
        buffer = of_odd_size(buffer, is_warm);
    is_warm |= size == WARM_UP;
    return PMPI_Send(buffer, count, type, peer, tag, comm);
}
