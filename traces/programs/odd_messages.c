/* Legal messages that a careless checker would take for faults. Two ranks. */
#include "scenario.h"

#include <unistd.h>

enum { COUNT = 24, FAILED_POLLS = 20000 };

static int out[COUNT], in[COUNT];

static MPI_Request post_receive(int tag) {
    MPI_Request request;
    fill(out, COUNT, rank);
    blank(in, COUNT);
    MPI_Irecv(in, COUNT, MPI_INT, left, tag, WORLD, &request);
    return request;
}

static void send_and_finish(MPI_Request receive, int count, int tag) {
    MPI_Send(out, count, MPI_INT, right, tag, WORLD);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    expect_filled("payload", in, count, left);
    expect_blank("rest of the buffer", in + count, COUNT - count);
}

SCENARIO(short_message) { send_and_finish(post_receive(0), COUNT / 3, 0); }
SCENARIO(empty_message) { send_and_finish(post_receive(0), 0, 0); }

SCENARIO(short_message_ends_inside_an_element) {
    MPI_Datatype column = strided_ints(4, 2);
    fill(out, COUNT, rank);
    blank(in, COUNT);
    MPI_Sendrecv(out, 3, MPI_INT, right, 0, in, 2, column, left, 0, WORLD, MPI_STATUS_IGNORE);
    expect("last int", in[4] == pattern(left, 2));
    expect_blank("rest of the buffer", in + 5, COUNT - 5);
    MPI_Type_free(&column);
}

SCENARIO(same_bytes_again) {
    MPI_Request request;
    send_and_finish(post_receive(0), COUNT, 0);
    MPI_Irecv(in, COUNT, MPI_INT, left, 0, WORLD, &request);
    send_and_finish(request, COUNT, 0);
}

SCENARIO(nobody) {
    MPI_Request request;
    MPI_Message message;
    blank(in, COUNT);
    MPI_Send(out, COUNT, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Irecv(in, COUNT, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, COUNT, MPI_INT, &message, MPI_STATUS_IGNORE);
    expect_blank("buffer", in, COUNT);
}

/* The message that the cancelled receive would have matched goes to the next one. */
SCENARIO(cancelled_receive) {
    MPI_Request request = post_receive(1);
    MPI_Status status;
    int cancelled;
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    expect("cancel", cancelled);
    MPI_Barrier(WORLD);
    send_and_finish(post_receive(1), COUNT, 1);
}

SCENARIO(freed_send) {
    MPI_Request send, receive = post_receive(0);
    MPI_Isend(out, COUNT, MPI_INT, right, 0, WORLD, &send);
    MPI_Request_free(&send);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    expect_filled("payload", in, COUNT, left);
    /* The barrier shows that the freed send is over, so its buffer is the program's again. */
    MPI_Barrier(WORLD);
    blank(out, COUNT);
}

/* Open MPI changes the request's handle at each start, since the last message has not left the buffer. */
SCENARIO(restarted_buffered_send) {
    enum { STARTS = 3, LONG = 1 << 14 };
    static int long_out[LONG], long_in[LONG];
    int size = STARTS * (sizeof long_out + MPI_BSEND_OVERHEAD);
    void *space = allocate(size);
    MPI_Request send;
    MPI_Buffer_attach(space, size);
    MPI_Bsend_init(long_out, LONG, MPI_INT, right, 0, WORLD, &send);
    for (int start = 0; start < STARTS; start++) {
        fill(long_out, LONG, start);
        MPI_Start(&send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
    for (int start = 0; start < STARTS; start++) {
        MPI_Recv(long_in, LONG, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
        expect_filled("payload", long_in, LONG, start);
    }
    MPI_Request_free(&send);
    MPI_Buffer_detach(&space, &size);
}

SCENARIO(status_before_completion) {
    MPI_Request request = post_receive(0);
    MPI_Send(out, COUNT, MPI_INT, right, 0, WORLD);
    for (int done = 0; !done;)
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    expect_filled("payload", in, COUNT, left);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Receives match in the order they were posted, or probed, whichever completes first. */
SCENARIO(completed_out_of_order) {
    int sent[3], got[3];
    MPI_Request sends[3], second;
    MPI_Status statuses[3];
    MPI_Message first;
    fill(sent, 3, rank);
    for (int i = 0; i < 3; i++)
        MPI_Isend(&sent[i], 1, MPI_INT, right, 0, WORLD, &sends[i]);
    MPI_Mprobe(left, 0, WORLD, &first, MPI_STATUS_IGNORE);
    MPI_Irecv(&got[1], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &second);
    MPI_Recv(&got[2], 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&second, MPI_STATUS_IGNORE);
    MPI_Mrecv(&got[0], 1, MPI_INT, &first, MPI_STATUS_IGNORE);
    MPI_Waitall(3, sends, statuses);
    expect_filled("order", got, 3, left);
}

/* Nothing is sent before the barrier, so every poll fails. */
SCENARIO(failed_polls) {
    MPI_Request request = post_receive(2);
    int done;
    for (int i = 0; i < FAILED_POLLS; i++) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        if (i == 0)
            sleep(setting("PAUSE", 0));
    }
    for (int i = 0; i < FAILED_POLLS; i++)
        MPI_Iprobe(left, 3, WORLD, &done, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    send_and_finish(request, COUNT, 2);
}

#ifdef HAS_MPI_4
SCENARIO(nonblocking_sendrecv) {
    MPI_Request request;
    fill(out, COUNT, rank);
    MPI_Isendrecv(out, COUNT, MPI_INT, right, 0, in, COUNT, MPI_INT, left, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_filled("payload", in, COUNT, left);
    MPI_Isendrecv_replace(in, COUNT, MPI_INT, left, 0, right, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_filled("returned payload", in, COUNT, rank);
}
#endif
