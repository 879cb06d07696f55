/* ofi-socket-bit changes one bit in each piece of at least FAULTY_SIZE bytes that a provider writes to a
 * socket. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "../fault.h"

static bool is_damaged(size_t size) {
    return fault_is("ofi-socket-bit") && (long)size >= fault_parameter("FAULTY_SIZE", 1);
}

ssize_t sendmsg(int socket, const struct msghdr *message, int flags) {
    __typeof__(&sendmsg) next = dlsym(RTLD_NEXT, "sendmsg");
    if (message->msg_iovlen == 0 || !is_damaged(message->msg_iov[message->msg_iovlen - 1].iov_len))
        return next(socket, message, flags);
    struct msghdr damaged = *message;
    damaged.msg_iov = fault_copy(message->msg_iov, message->msg_iovlen * sizeof *message->msg_iov);
    struct iovec *last = &damaged.msg_iov[message->msg_iovlen - 1];
    last->iov_base = fault_copy(last->iov_base, last->iov_len);
    fault_flip_bit(last->iov_base, last->iov_len);
    ssize_t sent = next(socket, &damaged, flags);
    free(last->iov_base);
    free(damaged.msg_iov);
    return sent;
}
