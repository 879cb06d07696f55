#include "scenario.h"

int thread_level = MPI_THREAD_SINGLE;

void join_job(int *argc, char ***argv) {
    int provided = MPI_THREAD_SINGLE;
    if (thread_level == MPI_THREAD_SINGLE)
        MPI_Init(argc, argv);
    else
        MPI_Init_thread(argc, argv, thread_level, &provided);
    if (provided < thread_level)
        give_up("this MPI lacks the thread support for", **argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
}

void leave_job(void) { MPI_Finalize(); }

MPI_Datatype strided_ints(int count, int stride) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}
