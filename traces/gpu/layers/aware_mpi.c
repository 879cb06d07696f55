/* Makes any MPI accept the device pointers of the HIP stand-in, by handing it the host's view of the
 * same bytes. Preload it before the faulty layer. */
#include <dlfcn.h>
#include <stddef.h>

typedef void *word;
typedef int call(word, word, word, word, word, word, word, word, word, word, word, word);

static word view(word pointer) {
    word (*stand_in_view)(word) = dlsym(RTLD_DEFAULT, "standInView");
    return stand_in_view(pointer);
}

/* The numbers say which arguments are buffers. */
#define AWARE(name, first, second)                                                                           \
    int name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k,         \
             word l) {                                                                                       \
        word v[] = {a, b, c, d, e, f, g, h, i, j, k, l};                                                     \
        v[first] = view(v[first]);                                                                           \
        v[second] = view(v[second]);                                                                         \
        call *next = dlsym(RTLD_NEXT, #name);                                                                \
        return next(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8], v[9], v[10], v[11]);               \
    }

AWARE(MPI_Send, 0, 0)
AWARE(MPI_Recv, 0, 0)
AWARE(MPI_Isend, 0, 0)
AWARE(MPI_Irecv, 0, 0)
AWARE(MPI_Sendrecv, 0, 5)
AWARE(MPI_Bcast, 0, 0)
AWARE(MPI_Allreduce, 0, 1)
AWARE(MPI_Allgather, 0, 3)
AWARE(MPI_Win_create, 0, 0)
AWARE(MPI_Put, 0, 0)
AWARE(MPI_Get, 0, 0)
AWARE(MPI_Accumulate, 0, 0)
