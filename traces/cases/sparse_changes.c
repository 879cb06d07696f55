// Correct: sixteen large puts, each of which changes every 128th word. Its argument is their size in KiB.
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
int main(int argc, char **argv) {
  int me, words = atoi(argv[1]) * 128;
  long *exposed, *source = calloc(words, 8);
  MPI_Win win;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  MPI_Win_allocate(words * 8L, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &win);
  memset(exposed, 0, words * 8L);
  MPI_Win_fence(0, win);
  for (int round = 1; round <= 16; round++) {
    for (int i = 0; i < words; i += 128) source[i] = 1000L * round + i;
    if (me == 0) MPI_Put(source, words, MPI_LONG, 1, 0, words, MPI_LONG, win);
    MPI_Win_fence(0, win);
  }
  MPI_Win_free(&win);
  return MPI_Finalize();
}
