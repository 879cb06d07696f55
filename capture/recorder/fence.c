#include "fence.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

atomic_bool fence_is_left_to_kernel;

static bool ask_kernel(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

void fence_start(void) { fence_is_left_to_kernel = ask_kernel(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED); }

void fence_heavy(void) {
    int saved_errno = errno;
    atomic_thread_fence(memory_order_seq_cst);
    /* membarrier may fail if a seccomp filter was installed after the start. Sleep instead: no processor
     * holds a store back for this long. */
    if (fence_is_left_to_kernel && !ask_kernel(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        nanosleep(&(struct timespec){.tv_nsec = 10 * 1000 * 1000}, NULL);
    errno = saved_errno;
}
