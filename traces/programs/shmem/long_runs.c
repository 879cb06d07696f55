/* PE 0 uses PE 1's memory for a long time, with no barrier. Its own buffers are not static, and so not symmetric. */
#include "pes.h"

enum { SLOTS = 16 };

static int *slot(int round) { return exposed + HERE + round % SLOTS * 2 * SMALL; }

static void put(int round) {
    int source[SMALL];
    fill(source, SMALL, round);
    shmem_int_put(slot(round), source, SMALL, 1);
}

#define EACH_ROUND for (int round = 0, rounds = setting("ROUNDS", 40000); rank == 0 && round < rounds; round++)

SYMMETRIC_SCENARIO(overwriting) {
    EACH_ROUND {
        put(round);
        shmem_quiet();
    }
}

SYMMETRIC_SCENARIO(reading_back) {
    int result[SMALL];
    EACH_ROUND {
        put(round);
        shmem_quiet();
        shmem_int_get(result, slot(round), SMALL, 1);
    }
}

SYMMETRIC_SCENARIO(flagging) {
    EACH_ROUND {
        put(round);
        shmem_fence();
        shmem_int_p(exposed + FLAG, round, 1);
        shmem_quiet();
    }
}
