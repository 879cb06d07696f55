/* Every way to send, receive and complete a message. Two ranks; each scenario fills whole buffers,
 * so damage to any received byte shows. */
#include "scenario.h"

#include <stdlib.h>

enum { COUNT = 24, BATCH = 4, RENDEZVOUS_COUNT = 1 << 17 };

static int out[COUNT], in[COUNT];

static void prepare(void) {
    renew_patterns();
    fill(out, COUNT, rank);
    blank(in, COUNT);
}

static void expect_delivery(const char *call) { expect_filled(call, in, COUNT, left); }

/* The barrier makes ready mode legal. */
static MPI_Request post_receive(void) {
    MPI_Request request;
    prepare();
    MPI_Irecv(in, COUNT, MPI_INT, left, 0, WORLD, &request);
    MPI_Barrier(WORLD);
    return request;
}

static void finish_receive(MPI_Request request) {
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_delivery("MPI_Irecv");
}

static void with_send_buffer(void (*body)(void)) {
    int size = BATCH * (sizeof out + MPI_BSEND_OVERHEAD);
    void *space = allocate(size);
    MPI_Buffer_attach(space, size);
    body();
    MPI_Buffer_detach(&space, &size);
    free(space);
}

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int pending_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static void send_blocking(void) {
    blocking_send *modes[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    for (int mode = 0; mode < LENGTH(modes); mode++) {
        MPI_Request receive = post_receive();
        modes[mode](out, COUNT, MPI_INT, right, 0, WORLD);
        blank(out, COUNT);
        finish_receive(receive);
    }
}

static void send_nonblocking(void) {
    pending_send *modes[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    for (int mode = 0; mode < LENGTH(modes); mode++) {
        MPI_Request send, receive = post_receive();
        modes[mode](out, COUNT, MPI_INT, right, 0, WORLD, &send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        finish_receive(receive);
    }
}

static void send_persistent(void) {
    pending_send *modes[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Recv_init(in, COUNT, MPI_INT, left, 0, WORLD, &requests[0]);
    for (int mode = 0; mode < LENGTH(modes); mode++) {
        modes[mode](out, COUNT, MPI_INT, right, 0, WORLD, &requests[1]);
        for (int start = 0; start < 2; start++) {
            prepare();
            MPI_Start(&requests[0]);
            MPI_Barrier(WORLD);
            MPI_Startall(1, &requests[1]);
            MPI_Waitall(2, requests, statuses);
            expect_delivery("MPI_Recv_init");
        }
        MPI_Request_free(&requests[1]);
    }
    MPI_Request_free(&requests[0]);
}

SCENARIO(blocking_modes) { with_send_buffer(send_blocking); }
SCENARIO(nonblocking_modes) { with_send_buffer(send_nonblocking); }
SCENARIO(persistent_modes) { with_send_buffer(send_persistent); }

SCENARIO(sendrecv) {
    prepare();
    MPI_Sendrecv(out, COUNT, MPI_INT, right, 0, in, COUNT, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    expect_delivery("MPI_Sendrecv");
    prepare();
    MPI_Sendrecv(out, COUNT, MPI_INT, 0, 0, in, COUNT, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    expect_filled("MPI_Sendrecv", in, COUNT, rank);
}

SCENARIO(sendrecv_replace) {
    int *values = allocate(RENDEZVOUS_COUNT * sizeof(int));
    fill(values, RENDEZVOUS_COUNT, rank);
    MPI_Sendrecv_replace(values, RENDEZVOUS_COUNT, MPI_INT, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
    expect_filled("MPI_Sendrecv_replace", values, RENDEZVOUS_COUNT, left);
    free(values);
}

enum completion { WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, COMPLETIONS };

static void complete_some(enum completion how, MPI_Request *requests, int first_pending) {
    int flag, index, done, indices[BATCH];
    MPI_Status statuses[BATCH];
    if (how == WAITALL)
        MPI_Waitall(BATCH, requests, statuses);
    else if (how == WAITANY)
        MPI_Waitany(BATCH, requests, &index, MPI_STATUS_IGNORE);
    else if (how == WAITSOME)
        MPI_Waitsome(BATCH, requests, &done, indices, statuses);
    else if (how == TEST)
        MPI_Test(&requests[first_pending], &flag, MPI_STATUS_IGNORE);
    else if (how == TESTALL)
        MPI_Testall(BATCH, requests, &flag, statuses);
    else if (how == TESTANY)
        MPI_Testany(BATCH, requests, &index, &flag, statuses);
    else
        MPI_Testsome(BATCH, requests, &done, indices, statuses);
}

SCENARIO(waits_and_tests) {
    for (enum completion how = 0; how < COMPLETIONS; how++) {
        int boxes[BATCH][COUNT];
        MPI_Request requests[BATCH];
        renew_patterns();
        for (int tag = 0; tag < BATCH; tag++)
            MPI_Irecv(boxes[tag], COUNT, MPI_INT, MPI_ANY_SOURCE, tag, WORLD, &requests[tag]);
        for (int tag = BATCH - 1; tag >= 0; tag--) {
            fill(out, COUNT, rank * BATCH + tag);
            MPI_Send(out, COUNT, MPI_INT, right, tag, WORLD);
        }
        for (int tag = 0; tag < BATCH; tag++) {
            while (requests[tag] != MPI_REQUEST_NULL)
                complete_some(how, requests, tag);
            expect_filled("MPI_Irecv", boxes[tag], COUNT, left * BATCH + tag);
        }
    }
}

static void with_message_waiting(const char *call, void (*receive)(void)) {
    MPI_Request send;
    prepare();
    MPI_Isend(out, COUNT, MPI_INT, right, 40 + rank, WORLD, &send);
    receive();
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    expect_delivery(call);
}

static void receive_anything(void) {
    MPI_Recv(in, COUNT, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
}

static void probe_and_receive(void) {
    MPI_Status status;
    int count;
    for (int found = 0; !found;)
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
    MPI_Probe(status.MPI_SOURCE, MPI_ANY_TAG, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    MPI_Recv(in, count, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, WORLD, &status);
}

static void match_and_receive(void) {
    MPI_Message message;
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, COUNT, MPI_INT, &message, MPI_STATUS_IGNORE);
}

static void poll_match_and_receive(void) {
    MPI_Message message;
    MPI_Request request;
    for (int found = 0; !found;)
        MPI_Improbe(left, MPI_ANY_TAG, WORLD, &found, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(in, COUNT, MPI_INT, &message, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

SCENARIO(wildcards) { with_message_waiting("MPI_Recv", receive_anything); }
SCENARIO(probes) { with_message_waiting("MPI_Recv", probe_and_receive); }
SCENARIO(matched_probe) { with_message_waiting("MPI_Mrecv", match_and_receive); }
SCENARIO(polled_matched_probe) { with_message_waiting("MPI_Imrecv", poll_match_and_receive); }

#ifdef HAS_MPI_4
SCENARIO(partitioned) {
    enum { PARTS = 4, EACH = COUNT / PARTS };
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Psend_init(out, PARTS, EACH, MPI_INT, right, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, PARTS, EACH, MPI_INT, left, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int start = 0; start < 2; start++) {
        prepare();
        blank(out + EACH, COUNT - EACH);
        MPI_Startall(2, requests);
        MPI_Pready(0, requests[0]);
        /* A partition is the program's to write until it is marked ready. */
        for (int i = EACH; i < COUNT; i++)
            out[i] = pattern(rank, i);
        MPI_Pready_range(1, 2, requests[0]);
        MPI_Pready_list(1, (int[]){3}, requests[0]);
        int arrived;
        MPI_Parrived(requests[1], 0, &arrived);
        MPI_Waitall(2, requests, statuses);
        expect_delivery("MPI_Precv_init");
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}
#endif
