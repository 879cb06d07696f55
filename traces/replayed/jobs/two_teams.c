/* Every PE synchronises a team of all PEs, and PEs 0 and 1 a team of their own. With an argument, PE 1 takes
 * the two in the other order, as it may if each has a thread. The stand-in for teams lets one thread do that.
 */
#include <shmem.h>
#include <stdio.h>

int main(int argc, char **argv) {
    shmem_team_t pair;
    (void)argv;
    shmem_init();
    int swaps = argc > 1 && shmem_my_pe() == 1;
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 2, NULL, 0, &pair);
    shmem_team_t teams[] = {SHMEM_TEAM_WORLD, pair};
    for (int turn = 0; turn < 2; turn++)
        if (teams[turn ^ swaps] != SHMEM_TEAM_INVALID)
            shmem_team_sync(teams[turn ^ swaps]);
    puts("RIGHT");
    shmem_finalize();
    return 0;
}
