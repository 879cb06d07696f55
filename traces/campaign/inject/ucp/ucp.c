#define _GNU_SOURCE
#include "../inject.h"

#include <dlfcn.h>
#include <ucp/api/ucp.h>

#define REAL(name)                                                                                           \
    ({                                                                                                       \
        static typeof(&name) real;                                                                           \
        real ?: (real = dlsym(RTLD_NEXT, #name));                                                            \
    })

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h endpoint, const void *source, size_t size, uint64_t address,
                             ucp_rkey_h key, const ucp_request_param_t *param) {
    struct write write = inject_into_write(source, size);
    return write.times
               ? REAL(ucp_put_nbx)(endpoint, write.source, write.size, address + write.shift, key, param)
               : NULL;
}

/* The workload tests each get until it is complete. */
ucs_status_ptr_t ucp_get_nbx(ucp_ep_h endpoint, void *result, size_t size, uint64_t address, ucp_rkey_h key,
                             const ucp_request_param_t *param) {
    inject_before_read(result, size);
    ucs_status_ptr_t request = REAL(ucp_get_nbx)(endpoint, result, size, address, key, param);
    if (!request)
        inject_after_read();
    return request;
}

ucs_status_t ucp_request_check_status(void *request) {
    ucs_status_t status = REAL(ucp_request_check_status)(request);
    if (status == UCS_OK)
        inject_after_read();
    return status;
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h endpoint, ucp_atomic_op_t op, const void *operand, size_t count,
                                   uint64_t address, ucp_rkey_h key, const ucp_request_param_t *param) {
    static long added;
    struct write write = inject_into_write(operand, sizeof added);
    added = *(const long *)write.source * write.times;
    return REAL(ucp_atomic_op_nbx)(endpoint, op, &added, count, address + write.shift, key, param);
}
