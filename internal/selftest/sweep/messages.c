#include "sweep.h"

enum mode { BLOCKING, SYNCHRONOUS, NONBLOCKING, PERSISTENT, MODES };

/* They lie on either side of the usual limits of inline, eager and pipelined protocols. */
static const int sizes[] = {1, 7, 64, 1000, 4104, 16384, 70001, 300000};
static const int offsets[][2] = {{0, 0}, {1, 3}, {4104, 0}, {0, 264}};
enum { ROOM = 320000 };

struct end {
    char *address;
    int count;
    word type;
    char *start; /* of the bytes that it spans */
    int64_t span;
};

static void send(struct memory memory, enum mode mode, struct end end) {
    word request = 0;
    fill(memory, end.start, end.span);
    if (mode == BLOCKING) {
        MPI(Send, end.address, end.count, end.type, partner, mode, world);
    } else if (mode == SYNCHRONOUS) {
        MPI(Ssend, end.address, end.count, end.type, partner, mode, world);
    } else if (mode == NONBLOCKING) {
        MPI(Isend, end.address, end.count, end.type, partner, mode, world, &request);
        MPI(Wait, &request, abi.status_ignore);
    } else {
        MPI(Send_init, end.address, end.count, end.type, partner, mode, world, &request);
        fill(memory, end.start, end.span);
        MPI(Start, &request);
        MPI(Wait, &request, abi.status_ignore);
        MPI(Request_free, &request);
    }
}

static void receive(struct memory memory, enum mode mode, struct end end) {
    word request = 0;
    fill(memory, end.start, end.span);
    if (mode == NONBLOCKING) {
        MPI(Irecv, end.address, end.count, end.type, partner, mode, world, &request);
        MPI(Wait, &request, abi.status_ignore);
    } else if (mode == PERSISTENT) {
        MPI(Recv_init, end.address, end.count, end.type, partner, mode, world, &request);
        MPI(Start, &request);
        MPI(Wait, &request, abi.status_ignore);
        MPI(Request_free, &request);
    } else {
        MPI(Recv, end.address, end.count, end.type, partner, mode, world, abi.status_ignore);
    }
}

static void move_in_each_mode(struct memory memory, struct end source, struct end destination) {
    for (enum mode mode = 0; mode < MODES; mode++)
        if (is_origin)
            send(memory, mode, source);
        else if (is_target)
            receive(memory, mode, destination);
}

void sweep_messages(struct memory memory) {
    char *room = acquire(memory, ROOM);
    fill(memory, room, ROOM);
    EACH (size, sizes)
        EACH (offset, offsets) {
            char *start = room + (*offset)[is_target];
            struct end bytes = {start, *size, HANDLE(BYTE), start, *size};
            move_in_each_mode(memory, bytes, bytes);
        }
    for (int shape = 0; shape < LAYOUTS; shape++)
        for (int elements = 4; elements <= 4096; elements *= 32) {
            struct layout layout = make_layout(shape, elements);
            char *start = room + 256;
            struct end derived = {start + layout.lead, 1, layout.type, start, layout.span};
            struct end plain = {start, elements, layout.element, start, 4 * elements};
            move_in_each_mode(memory, derived, plain);
            move_in_each_mode(memory, plain, derived);
            MPI(Type_free, &layout.type);
        }
    release(memory, room, ROOM);
}
