/* Communicators that MPI's dynamic process calls make. Two ranks. */
#include "scenario.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 8 };

static void exchange(MPI_Comm comm, int peer, int own_key, int peer_key) {
    int out[COUNT], in[COUNT];
    fill(out, COUNT, own_key);
    MPI_Sendrecv(out, COUNT, MPI_INT, peer, 0, in, COUNT, MPI_INT, peer, 0, comm, MPI_STATUS_IGNORE);
    expect_filled("MPI_Sendrecv", in, COUNT, peer_key);
}

SCENARIO(connected) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm bridge;
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    (rank == 0 ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &bridge);
    exchange(bridge, 0, rank, right);
    MPI_Comm_disconnect(&bridge);
    if (rank == 0)
        MPI_Close_port(port);
}

/* The children are a second world with the same rank numbers, and the same calls on it. */
SCENARIO(spawned) {
    char program[PATH_MAX] = "";
    MPI_Comm bridge;
    MPI_Comm_get_parent(&bridge);
    int world = bridge != MPI_COMM_NULL;
    if (world == 0) {
        expect("readlink", readlink("/proc/self/exe", program, sizeof program - 1) > 0);
        /* The info is significant only at the root. */
        MPI_Info info = MPI_INFO_NULL;
        if (rank != 0)
            memset(&info, 0x55, sizeof info);
        MPI_Comm_spawn(program, (char *[]){"spawned", NULL}, ranks, info, 0, WORLD, &bridge,
                       MPI_ERRCODES_IGNORE);
    }
    exchange(WORLD, right, world * ranks + rank, world * ranks + right);
    exchange(bridge, rank, 2 * ranks + world, 2 * ranks + !world);
    MPI_Comm_disconnect(&bridge);
}
