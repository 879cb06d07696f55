// Correct. Short puts go to one window, and long ones to another.
#include <mpi.h>
enum { SHORT = 4, LONG = 64 };
int main(int argc, char **argv) {
  int me, *memory, values[LONG];
  MPI_Win windows[2];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  MPI_Win_allocate(1024, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &windows[0]);
  MPI_Win_allocate(2048, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &windows[1]);
  for (int round = 0; round < 40; round++) {
    int is_long = round % 4 == 0, count = is_long ? LONG : SHORT;
    for (int i = 0; i < count; i++) values[i] = 7919 * round + 104729 * i + me;
    MPI_Win_fence(0, windows[is_long]);
    MPI_Put(values, count, MPI_INT, !me, 0, count, MPI_INT, windows[is_long]);
    MPI_Win_fence(0, windows[is_long]);
  }
  for (int i = 0; i < 2; i++) MPI_Win_free(&windows[i]);
  return MPI_Finalize();
}
