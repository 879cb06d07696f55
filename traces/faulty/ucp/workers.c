/* Which worker to progress for an endpoint. */
#include "faulty.h"

#include <sched.h>

static struct connection {
    ucp_ep_h endpoint;
    ucp_worker_h worker;
    struct connection *earlier;
} * connections;

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *endpoint) {
    ucs_status_t status = REAL(ucp_ep_create)(worker, params, endpoint);
    if (status == UCS_OK)
        connections = fault_copy(&(struct connection){*endpoint, worker, connections}, sizeof *connections);
    return status;
}

void complete(ucp_ep_h endpoint, ucs_status_ptr_t returned) {
    if (!UCS_PTR_IS_PTR(returned))
        return;
    struct connection *connection = connections;
    while (connection->endpoint != endpoint)
        connection = connection->earlier;
    while (REAL(ucp_request_check_status)(returned) == UCS_INPROGRESS)
        if (REAL(ucp_worker_progress)(connection->worker) == 0)
            sched_yield();
    REAL(ucp_request_free)(returned);
}
