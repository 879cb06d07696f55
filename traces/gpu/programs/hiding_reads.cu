// Which reads by a recorder would hide the fault of real-bugs/gpu_put_completes_late.cu? This runs its
// rounds once with each, and prints how many went wrong for each kind of synchronisation and size.
#include <mpi.h>
#include <unistd.h>

#include <cstdio>
#include <functional>

enum { FLUSH, UNLOCK, FENCE, ROUNDS = 10, WINDOW = 1 << 24, TRACT = 1 << 16 };
enum Moment { NEVER, OWNERS_BEFORE_EPOCH, ORIGIN_BEFORE_PUT, ORIGIN_AFTER_COMPLETION, TARGET_BEFORE_LOAD };

static int rank;
static long *window, *source, *pinned, round_number;
static cudaStream_t own;
static MPI_Win win;

__global__ void read_all(const long *words, long count, long *unlikely) {
    long sum = 0;
    for (long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        sum ^= words[i];
    if (sum == -12345)
        *unlikely = sum;
}

using Read = std::function<void(const long *, long)>;

static void by_copy(const long *words, long bytes) {
    cudaMemcpyAsync(pinned, words, bytes, cudaMemcpyDeviceToHost, own);
    cudaStreamSynchronize(own);
}

static void by_kernel(const long *words, long bytes) {
    read_all<<<1024, 256, 0, own>>>(words, bytes / 8, pinned);
    cudaStreamSynchronize(own);
}

static Read pause_us(int microseconds) {
    return [=](const long *, long) {
        for (double end = MPI_Wtime() + microseconds * 1e-6; MPI_Wtime() < end;)
            ;
    };
}

static bool goes_wrong(int how, int count, Moment moment, const Read &read) {
    auto at = [&](Moment now, bool here, const long *words, long bytes) {
        if (now == moment && here)
            read(words, bytes);
    };
    long seen = ++round_number;
    cudaMemcpy(source + count - 1, &round_number, 8, cudaMemcpyHostToDevice);
    cudaDeviceSynchronize();
    MPI_Barrier(MPI_COMM_WORLD);
    at(OWNERS_BEFORE_EPOCH, how != UNLOCK, window, WINDOW);
    if (how == FLUSH)
        MPI_Win_lock_all(0, win);
    if (how == UNLOCK && rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    if (how == FENCE)
        MPI_Win_fence(0, win);
    at(ORIGIN_BEFORE_PUT, rank == 0, source, 8L * count);
    if (rank == 0)
        MPI_Put(source, count, MPI_LONG, 1, 8, count, MPI_LONG, win);
    if (how == FLUSH && rank == 0)
        MPI_Win_flush(1, win);
    if (how == UNLOCK && rank == 0)
        MPI_Win_unlock(1, win);
    if (how == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    at(ORIGIN_AFTER_COMPLETION, rank == 0, source, 8L * count);
    if (how != FENCE)
        MPI_Barrier(MPI_COMM_WORLD);
    if (how == FLUSH)
        MPI_Win_sync(win);
    if (how == UNLOCK && rank == 1)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    at(TARGET_BEFORE_LOAD, rank == 1, window, WINDOW);
    if (rank == 1)
        cudaMemcpy(&seen, window + 8 + count - 1, 8, cudaMemcpyDeviceToHost);
    if (seen != round_number)
        usleep(5000);
    if (how == FLUSH)
        MPI_Win_unlock_all(win);
    if (how == UNLOCK && rank == 1)
        MPI_Win_unlock(1, win);
    return seen != round_number;
}

static void measure(const char *name, Moment moment, const Read &read) {
    if (rank == 1)
        printf("%-44s", name);
    for (int how = FLUSH; how <= FENCE; how++)
        for (int count = 4; count <= 1 << 20; count *= 512) {
            int wrong = 0;
            for (int i = 0; i < ROUNDS; i++)
                wrong += goes_wrong(how, count, moment, read);
            if (rank == 1)
                printf(count == 4 ? " | %2d" : " %2d", wrong);
        }
    if (rank == 1)
        puts("");
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    cudaMalloc(&window, WINDOW);
    cudaMalloc(&source, WINDOW);
    cudaMallocHost(&pinned, WINDOW);
    cudaMemset(window, 0, WINDOW);
    cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
    by_kernel(window, WINDOW);
    cudaDeviceSynchronize();
    MPI_Win_create(window, WINDOW, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    if (rank == 1)
        printf("wrong rounds of %d: flush | unlock | fence, each with 32 B, 16 KiB and 8 MiB\n", ROUNDS);
    measure("no read", NEVER, nullptr);
    measure("origin copies the source before", ORIGIN_BEFORE_PUT, by_copy);
    measure("origin's kernel reads the source before", ORIGIN_BEFORE_PUT, by_kernel);
    measure("origin copies the source after", ORIGIN_AFTER_COMPLETION, by_copy);
    measure("origin's kernel reads the source after", ORIGIN_AFTER_COMPLETION, by_kernel);
    measure("owners copy their windows before", OWNERS_BEFORE_EPOCH, by_copy);
    measure("owners' kernels read their windows before", OWNERS_BEFORE_EPOCH, by_kernel);
    measure("target copies 64 KiB", TARGET_BEFORE_LOAD,
            [](const long *words, long) { by_copy(words, TRACT); });
    measure("target copies its window", TARGET_BEFORE_LOAD, by_copy);
    measure("target's kernel reads its window", TARGET_BEFORE_LOAD, by_kernel);
    for (int microseconds : {25, 50, 100, 200, 400, 1000, 3000}) {
        char name[44];
        snprintf(name, sizeof name, "target pauses for %d us", microseconds);
        measure(name, TARGET_BEFORE_LOAD, pause_us(microseconds));
    }
    MPI_Win_free(&win);
    MPI_Finalize();
}
