/* Injects a fault beneath the real library: preloaded, it flips one bit of what its socket transport
 * receives. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/socket.h>

enum { UNARMED = -1, LEAST_PAYLOAD = 16 << 10 /* longer than any message of the library's own */ };

static atomic_int armed = UNARMED;

/* The program calls it. The bit is one of a 32-bit word in the next payload. */
void flip_next(int bit) { armed = bit; }

ssize_t recv(int socket, void *buffer, size_t length, int flags) {
    static __typeof__(&recv) next;
    if (!next)
        next = dlsym(RTLD_NEXT, "recv");
    ssize_t got = next(socket, buffer, length, flags);
    int bit = got >= LEAST_PAYLOAD ? atomic_exchange(&armed, UNARMED) : UNARMED;
    if (bit != UNARMED)
        *(uint32_t *)(((uintptr_t)buffer + got / 2 + 4 * bit) & -4) ^= 1u << bit;
    return got;
}
