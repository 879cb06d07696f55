// Each kind of MPI operation, on GPU memory.
#include <algorithm>
#include <cstring>

#include "array.hpp"

// Long enough for the digest kernel, and not a whole number of blocks.
enum { LARGE = (1 << 19) + 77 };

// Mostly blank, so that a recording of it is small.
static Values sparse(int count, int key) {
    Values values(count, BLANK);
    for (int i = 0; i < count; i += 4099)
        values[i] = pattern(key, i);
    values.back() = pattern(key, count);
    return values;
}

static void swap(const void *from, void *to, int count, MPI_Datatype type) {
    MPI_Sendrecv(from, count, type, right, 0, to, count, type, left, 0, WORLD, MPI_STATUS_IGNORE);
}

static void exchange(const int *from, int *to, int count) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(to, count, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Isend(from, count, MPI_INT, right, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
}

SCENARIO(blocking_message) {
    Array data(rank == 0 ? patterned(300, 0) : Values(300, BLANK));
    if (rank == 0)
        MPI_Send(data.data, 200, MPI_INT, 1, 0, WORLD);
    if (rank == 1)
        MPI_Recv(data.data, 200, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    Values want = patterned(200, 0);
    want.resize(300, BLANK);
    expect("message", rank != 1 || data.read() == want);
}

SCENARIO(messages_of_each_size) {
    for (int count : {1, 1000, 30000, (int)LARGE}) {
        Array from(sparse(count, rank)), to(count);
        exchange(from.data, to.data, count);
        expect("message", to.read() == sparse(count, left));
    }
}

// The recorder reads the buffers of one wait together. These are more than fit one batch, of copies and of digests.
SCENARIO(many_in_one_wait) {
    enum { FACES = 80, SHORT = 20000, LONG = 40001, PITCH = LONG + 50 };
    Array from(sparse(FACES * PITCH, rank)), to(FACES * PITCH);
    MPI_Request requests[2 * FACES];
    MPI_Status statuses[2 * FACES];
    Values sent = sparse(FACES * PITCH, left), want(FACES * PITCH, BLANK);
    for (int face = 0; face < FACES; face++) {
        int start = face * PITCH, count = face % 2 ? LONG : SHORT;
        MPI_Irecv(to.data + start, count, MPI_INT, left, face, WORLD, &requests[2 * face]);
        MPI_Isend(from.data + start, count, MPI_INT, right, face, WORLD, &requests[2 * face + 1]);
        std::copy_n(sent.begin() + start, count, want.begin() + start);
    }
    MPI_Waitall(2 * FACES, requests, statuses);
    expect("messages", to.read() == want);
}

// The kernel's digest at one end meets the host's at the other, at each alignment.
SCENARIO(to_the_host) {
    Values sent = sparse(LARGE, left), got(LARGE);
    Array from(sparse(LARGE, rank));
    for (int skew : {0, 1, 4, 8}) {
        int bytes = LARGE * sizeof(int) - 2 * skew - 1;
        swap((char *)from.data + skew, got.data(), bytes, MPI_BYTE);
        expect("message", memcmp(got.data(), (char *)sent.data() + skew, bytes) == 0);
    }
}

// The second stride is so long that the elements are copied one by one.
SCENARIO(strided) {
    for (int stride : {3, 20011}) {
        enum { COUNT = 50 };
        Values sent(COUNT * stride, BLANK), want = sent;
        for (int i = 0; i < COUNT; i++) {
            sent[i * stride] = pattern(rank, i);
            sent[i * stride + 1] = i;
            want[i * stride] = pattern(left, i);
        }
        Array from(sent), to(COUNT * stride);
        swap(from.data, to.data, 1, strided_ints(COUNT, stride));
        expect("column", to.read() == want);
    }
}

SCENARIO(collectives) {
    enum { COUNT = 500 };
    Array own(patterned(COUNT, rank)), sum(COUNT), all(ranks * COUNT), shared(sparse(LARGE, rank));
    MPI_Allreduce(own.data, sum.data, COUNT, MPI_INT, MPI_SUM, WORLD);
    MPI_Allgather(own.data, COUNT, MPI_INT, all.data, COUNT, MPI_INT, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, own.data, COUNT, MPI_INT, MPI_SUM, WORLD);
    MPI_Bcast(shared.data, LARGE, MPI_INT, 0, WORLD);
    Values want_sum(COUNT), want_all;
    for (int i = 0; i < ranks * COUNT; i++) {
        want_all.push_back(pattern(i / COUNT, i % COUNT));
        want_sum[i % COUNT] += want_all.back();
    }
    expect("sum", sum.read() == want_sum && own.read() == want_sum);
    expect("gathered", all.read() == want_all);
    expect("broadcast", shared.read() == sparse(LARGE, 0));
}

SCENARIO(window) {
    enum { SIZE = 3 * LARGE, PUT_AT = LARGE / 2, SHORT = 600, ADD_AT = 2 * LARGE };
    Array exposed(sparse(SIZE, rank)), from(sparse(LARGE, ranks + rank)), to(SHORT);
    MPI_Win window;
    MPI_Win_create(exposed.data, SIZE * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(from.data, LARGE, MPI_INT, right, PUT_AT, LARGE, MPI_INT, window);
    MPI_Get(to.data, SHORT, MPI_INT, right, 0, SHORT, MPI_INT, window);
    MPI_Win_fence(0, window);
    Values addend = sparse(LARGE, ranks + rank); // Open MPI crashes on one in device memory
    MPI_Accumulate(addend.data(), SHORT, MPI_INT, right, ADD_AT, SHORT, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    Values want = sparse(SIZE, rank), put = sparse(LARGE, ranks + left), got = sparse(SIZE, right);
    std::copy(put.begin(), put.end(), want.begin() + PUT_AT);
    for (int i = 0; i < SHORT; i++)
        want[ADD_AT + i] += put[i];
    got.resize(SHORT);
    expect("window", exposed.read() == want);
    expect("get", to.read() == got);
    MPI_Win_free(&window);
}

SCENARIO(offsets) {
    enum { SLICE = 1 << 15, OFFSET = 10 * 4099, TOTAL = OFFSET + SLICE };
    for (int turn = 0; turn < 4; turn++) {
        int send_at = turn % 2 * OFFSET, receive_at = turn / 2 * OFFSET;
        Values want = sparse(TOTAL, ranks + rank), sent = sparse(TOTAL, left);
        Array from(sparse(TOTAL, rank)), to(want);
        exchange(from.data + send_at, to.data + receive_at, SLICE);
        std::copy_n(sent.begin() + send_at, SLICE, want.begin() + receive_at);
        expect("slice", to.read() == want);
    }
}

SCENARIO(address_comes_back) {
    for (int turn = 0; turn < 3; turn++) {
        Array both(patterned(512, turn * ranks + rank));
        swap(both.data, both.data + 256, 256, MPI_INT);
        expect_filled("message", both.read().data() + 256, 256, turn * ranks + left);
    }
}
