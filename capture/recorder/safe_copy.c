/* A copy is first tried under the fault handler. If the handler cannot be relied on, or the copy faults,
 * the kernel makes the copy with process_vm_writev. If that call is forbidden, the bytes go through a
 * pipe. */
#include "safe_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "fault_handler.h"
#include "memory.h"

enum { KERNEL_RUNS = 1024 }; /* the most that Linux takes at once */

static pid_t this_process;

void safe_copy_start(void) { this_process = getpid(); }

static size_t copy_through_pipe(const int ends[2], char *to, uintptr_t from, size_t length) {
    size_t copied = 0;
    while (copied < length) {
        long count = MIN(length - copied, MEMORY_PAGE - (from + copied) % MEMORY_PAGE);
        if (syscall(SYS_write, ends[1], from + copied, count) != count ||
            read(ends[0], to + copied, count) != count)
            break;
        copied += count;
    }
    return copied;
}

/* The pipe is not kept, since a program may close descriptors that are not its own. */
static size_t gather_through_pipe(char *to, const struct iovec *runs, size_t count) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        recorder_fail("cannot read memory safely without process_vm_writev or a pipe: %s", strerror(errno));
    size_t copied = 0, wanted = 0;
    for (size_t i = 0; i < count && copied == wanted; i++) {
        copied += copy_through_pipe(ends, to + copied, (uintptr_t)runs[i].iov_base, runs[i].iov_len);
        wanted += runs[i].iov_len;
    }
    close(ends[0]);
    close(ends[1]);
    return copied;
}

/* Copies with process_vm_writev, so that the program's memory is the local side of the call. The kernel
 * must pin the remote side, which it cannot do for a driver's mapping, such as XPMEM's or a GPU's pinned
 * memory. */
COLD static size_t kernel_copy(void *to, const struct iovec *runs, size_t count) {
    struct iovec whole = {to, 0};
    for (size_t i = 0; i < count; i++)
        whole.iov_len += runs[i].iov_len;
    long copied = syscall(SYS_process_vm_writev, this_process, runs, count, &whole, 1L, 0L);
    bool forbidden = copied < 0 && errno != EFAULT; /* for example by a container's seccomp filter */
    return forbidden ? gather_through_pipe(to, runs, count) : (size_t)MAX(copied, 0);
}

COLD static bool kernel_gather(char *to, const struct runs *list, size_t count) {
    static struct iovec batch[KERNEL_RUNS];
    size_t batched = 0, bytes = 0;
    for (const struct runs *runs = list; runs < list + count; runs++)
        for (int64_t i = 0; i < runs->count; i++) {
            if (batched == KERNEL_RUNS) {
                if (kernel_copy(to, batch, batched) != bytes)
                    return false;
                to += bytes;
                batched = bytes = 0;
            }
            batch[batched++] = (struct iovec){(void *)(runs->start + i * runs->stride), runs->length};
            bytes += runs->length;
        }
    return kernel_copy(to, batch, batched) == bytes;
}

bool safe_gather(void *to, const struct runs *list, size_t count) {
    return fault_handler_gather(to, list, count) || kernel_gather(to, list, count);
}

size_t safe_copy(void *to, uintptr_t from, size_t length) {
    if (fault_handler_copy(to, from, length))
        return length;
    return kernel_copy(to, &(struct iovec){(void *)from, length}, 1);
}
