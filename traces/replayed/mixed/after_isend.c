/* A fault of UCP that needs MPI: a synchronous send reads 4 bytes too far on, once MPI_Isend was called. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <ucp/api/ucp.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static int shift;

int PMPI_Isend(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
               MPI_Request *request) {
    if (tag == 0)
        shift = 4;
    return REAL(PMPI_Isend)(buffer, count, type, peer, tag, comm, request);
}

__typeof__(MPI_Isend) MPI_Isend __attribute__((alias("PMPI_Isend")));

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h endpoint, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param) {
    return REAL(ucp_tag_send_sync_nbx)(endpoint, (const char *)buffer + shift, count, tag, param);
}
