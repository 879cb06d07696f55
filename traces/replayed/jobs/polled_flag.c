/* PE 0 puts data and then a flag, which is a global variable. PE 1 tests the flag in a loop. */
#include <shmem.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 8 };

static int flag, idle;

int main(void) {
    int values[COUNT] = {11, 12, 13, 14, 15, 16, 17, 18};
    shmem_init();
    int *data = shmem_malloc(sizeof values);
    memset(data, 0, sizeof values);
    shmem_barrier_all();
    if (shmem_my_pe() == 0) {
        shmem_int_put(data, values, COUNT, 1);
        shmem_fence();
        shmem_int_atomic_set(&flag, 1, 1);
        usleep(100000);
        shmem_quiet();
    } else {
        while (!shmem_int_test(&flag, SHMEM_CMP_EQ, 1))
            shmem_int_g(&idle, 0); /* Open MPI takes in a put only while it waits for a call of its own */
        puts(data[0] == values[0] ? "RIGHT" : "WRONG");
    }
    shmem_finalize();
    return 0;
}
