/* Queues the addresses of GPU memory that the program frees, until the recorder next holds its lock. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "device.h"

enum { MAX_FREED = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t freed[MAX_FREED];
static atomic_int freed_count; /* MAX_FREED + 1 once some are lost */

void device_freed(uintptr_t start) {
    pthread_mutex_lock(&lock);
    if (freed_count < MAX_FREED)
        freed[freed_count] = start;
    freed_count += freed_count <= MAX_FREED;
    pthread_mutex_unlock(&lock);
}

bool device_each_freed(void (*visit)(uintptr_t start)) {
    if (freed_count == 0)
        return true;
    uintptr_t starts[MAX_FREED];
    pthread_mutex_lock(&lock);
    int count = atomic_exchange(&freed_count, 0);
    memcpy(starts, freed, MIN(count, MAX_FREED) * sizeof *starts);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < MIN(count, MAX_FREED); i++)
        visit(starts[i]);
    return count <= MAX_FREED;
}
