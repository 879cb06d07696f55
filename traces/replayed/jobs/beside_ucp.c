/* Two ranks use UCP beside MPI, or beside OpenSHMEM if WITH_SHMEM is defined. That library allocates
 * the receive buffer. */
#include <stdio.h>
#include <string.h>
#include <ucp/api/ucp.h>

enum { COUNT = 64, ADDRESS_BYTES = 4096 };

static int rank, out[COUNT + 1], other_in[COUNT + 1];
static char own_address[ADDRESS_BYTES], peer_address[ADDRESS_BYTES];
static ucp_worker_h worker;
static const ucp_request_param_t plain;

#ifdef WITH_SHMEM
#include <shmem.h>

static void start(void) { shmem_init(), rank = shmem_my_pe(); }
static void stop(void) { shmem_finalize(); }
static void *allocate(size_t bytes) { return shmem_malloc(bytes); }

static void swap(void *from, void *to, size_t bytes) {
    shmem_barrier_all();
    shmem_putmem(to, from, bytes, !rank);
    shmem_barrier_all();
}
#else
#include <mpi.h>

static void start(void) { MPI_Init(NULL, NULL), MPI_Comm_rank(MPI_COMM_WORLD, &rank); }
static void stop(void) { MPI_Finalize(); }

static void *allocate(size_t bytes) {
    void *memory;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory);
    return memory;
}

static void swap(void *from, void *to, size_t bytes) {
    MPI_Request requests[2];
    MPI_Isend(from, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(to, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &requests[1]);
    for (int done = 0; !done; ucp_worker_progress(worker))
        MPI_Testall(2, requests, &done, (MPI_Status[2]){0});
}
#endif

static void finish(void *request) {
    while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS)
        ucp_worker_progress(worker);
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
}

static ucp_ep_h connect_to_peer(void) {
    ucp_context_h context;
    ucp_address_t *address;
    ucp_ep_h endpoint;
    size_t length;
    ucp_init(&(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG}, NULL,
             &context);
    ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker);
    ucp_worker_get_address(worker, &address, &length);
    memcpy(own_address, address, length);
    swap(own_address, peer_address, ADDRESS_BYTES);
    ucp_ep_create(worker,
                  &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                     .address = (ucp_address_t *)peer_address},
                  &endpoint);
    return endpoint;
}

int main(void) {
    start();
    ucp_ep_h endpoint = connect_to_peer();
    size_t bytes = COUNT * sizeof(int);
    void *in = allocate(bytes);
    for (int i = 0; i < COUNT; i++)
        out[i] = 0x01030507 * i;
    void *receive = ucp_tag_recv_nbx(worker, in, bytes, 1, -1, &plain);
#ifdef WITH_SHMEM
    finish(ucp_tag_send_nbx(endpoint, out, bytes, 1, &plain));
    finish(receive);
    swap(out, other_in, sizeof out);
#else
    /* Rank 0's send ends only if rank 1 makes progress in UCP while it polls MPI. */
    void *send = ucp_tag_send_sync_nbx(endpoint, out, bytes, 1, &plain);
    if (rank == 0)
        finish(send);
    swap(out, other_in, sizeof out);
    if (rank == 1)
        finish(send);
    finish(receive);
#endif
    puts(memcmp(in, out, bytes) == 0 ? "RIGHT" : "WRONG");
    stop();
    return 0;
}
