/* Faults that make a put or a get later than promised. A delayed access is made at a flush. */
#include "faulty.h"

#include <stdlib.h>

enum { MOST_DELAYED = 256 };

static struct delayed {
    struct access access;
    int flushes_to_miss;
    bool is_fenced;
} queue[MOST_DELAYED];
static int queued;

static void issue(struct access access) {
    const ucp_request_param_t plain = {0};
    ucp_ep_h endpoint = access.endpoint;
    complete(endpoint, access.is_get ? REAL(ucp_get_nbx)(endpoint, access.buffer, access.size, access.address,
                                                         access.key, &plain)
                                     : REAL(ucp_put_nbx)(endpoint, access.buffer, access.size, access.address,
                                                         access.key, &plain));
}

bool delay(struct access access) {
    /* Under the weak fence, what follows a fence goes ahead of what is queued. */
    bool overtakes = queued > 0 && queue[queued - 1].is_fenced;
    bool is_copied = fault_is("ucp-early-flush") || (fault_is("ucp-weak-fence") && !overtakes);
    if (access.is_get ? !fault_is("ucp-late-get") : !is_copied && !fault_is("ucp-late-source-read"))
        return false;
    if (queued == MOST_DELAYED)
        abort();
    if (is_copied)
        access.buffer = fault_copy(access.buffer, access.size);
    queue[queued++] = (struct delayed){access, fault_is("ucp-early-flush"), false};
    return true;
}

static void flush(void) {
    int kept = 0;
    for (int i = 0; i < queued; i++) {
        if (queue[i].flushes_to_miss-- > 0)
            queue[kept++] = queue[i];
        else
            issue(queue[i].access);
    }
    queued = kept;
}

ucs_status_t ucp_worker_fence(ucp_worker_h worker) {
    if (queued > 0)
        queue[queued - 1].is_fenced = true;
    return REAL(ucp_worker_fence)(worker);
}

ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h endpoint, const ucp_request_param_t *param) {
    flush();
    return REAL(ucp_ep_flush_nbx)(endpoint, param);
}

ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t *param) {
    flush();
    return REAL(ucp_worker_flush_nbx)(worker, param);
}

/* What is still delayed when its key goes is lost. */
void ucp_rkey_destroy(ucp_rkey_h key) {
    int kept = 0;
    for (int i = 0; i < queued; i++)
        if (queue[i].access.key != key)
            queue[kept++] = queue[i];
    queued = kept;
    REAL(ucp_rkey_destroy)(key);
}
