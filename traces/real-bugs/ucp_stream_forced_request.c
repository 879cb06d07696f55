/* A stream send with UCP_OP_ATTR_FLAG_NO_IMM_CMPL succeeds but sends nothing, on UCX 1.22.
 *   WRONG rank 0 first piece: 4 of 4 differ; from [0] want 1 2 3 4 got 5 6 7 8
 */
#include <ucp/api/ucp.h>
#include "verdict.h"
#define OK(call) do { if ((call) != UCS_OK) { fprintf(stderr, "failed: %s\n", #call); exit(2); } } while (0)
static ucp_worker_h worker;
static ucs_status_t finish(void *req) {
    if (!UCS_PTR_IS_PTR(req)) return UCS_PTR_STATUS(req);
    ucs_status_t s;
    while ((s = ucp_request_check_status(req)) == UCS_INPROGRESS) ucp_worker_progress(worker);
    ucp_request_free(req);
    return s;
}
int main(void) {
    ucp_context_h ctx; ucp_address_t *addr; ucp_ep_h ep; size_t len;
    ucp_request_param_t none = {0}, forced = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL},
                        whole = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    OK(ucp_init(&(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_STREAM}, NULL, &ctx));
    OK(ucp_worker_create(ctx, &(ucp_worker_params_t){0}, &worker));
    OK(ucp_worker_get_address(worker, &addr, &len));
    OK(ucp_ep_create(worker, &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = addr}, &ep));
    int first[4] = {1, 2, 3, 4}, second[4] = {5, 6, 7, 8}, got[4] = {0};
    OK(finish(ucp_stream_send_nbx(ep, first, sizeof first, &forced)));
    OK(finish(ucp_stream_send_nbx(ep, second, sizeof second, &none)));
    OK(finish(ucp_stream_recv_nbx(ep, got, sizeof got, &len, &whole)));
    expect_ints(0, "first piece", got, first, 4);
    OK(finish(ucp_ep_close_nbx(ep, &none)));
    ucp_worker_release_address(worker, addr); ucp_worker_destroy(worker); ucp_cleanup(ctx);
    return failed;
}
