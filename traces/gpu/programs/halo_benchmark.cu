// What recording adds to a halo exchange in device memory, once the budgets are spent. Run it under MPS, with LIBRARY
// set to the MPI's file. Each loop takes turns with one that calls straight into that, which the recorder does not see.
#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr size_t LARGEST = 8 << 20, PITCH = LARGEST + 4096;
constexpr long OVERLAPPING_CYCLES = 1500000;

struct Calls {
    decltype(&MPI_Irecv) receive;
    decltype(&MPI_Isend) send;
    decltype(&MPI_Waitall) wait;
};

static char *sent, *received;
static cudaStream_t stream;
static int peer;

__global__ void change(char *bytes) { bytes[threadIdx.x * PITCH]++; }

__global__ void compute(long cycles) {
    for (long start = clock64(); clock64() - start < cycles;)
        ;
}

static void step(const Calls &mpi, int bytes, int faces, bool overlaps) {
    MPI_Request requests[4];
    change<<<1, faces, 0, stream>>>(sent);
    cudaStreamSynchronize(stream);
    if (overlaps)
        compute<<<16, 128, 0, stream>>>(OVERLAPPING_CYCLES);
    for (int face = 0; face < faces; face++)
        mpi.receive(received + face * PITCH, bytes, MPI_BYTE, peer, face, MPI_COMM_WORLD, &requests[face]);
    for (int face = 0; face < faces; face++)
        mpi.send(sent + face * PITCH, bytes, MPI_BYTE, peer, face, MPI_COMM_WORLD, &requests[faces + face]);
    mpi.wait(2 * faces, requests, MPI_STATUSES_IGNORE);
    cudaStreamSynchronize(stream);
}

static double microseconds(const Calls &mpi, int steps, int bytes, int faces, bool overlaps) {
    double start = MPI_Wtime();
    for (int i = 0; i < steps; i++)
        step(mpi, bytes, faces, overlaps);
    return (MPI_Wtime() - start) * 1e6 / steps;
}

static double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

int main() {
    int rank;
    cudaMalloc(&sent, 2 * PITCH);
    cudaMalloc(&received, 2 * PITCH);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    void *library = dlopen(getenv("LIBRARY"), RTLD_LAZY | RTLD_NOLOAD);
    Calls seen = {MPI_Irecv, MPI_Isend, MPI_Waitall};
    Calls unseen = {(decltype(&MPI_Irecv))dlsym(library, "PMPI_Irecv"), (decltype(&MPI_Isend))dlsym(library, "PMPI_Isend"),
                    (decltype(&MPI_Waitall))dlsym(library, "PMPI_Waitall")};
    microseconds(seen, 2000, 512 << 10, 1, false);
    for (bool overlaps : {false, true})
        for (int faces : {1, 2})
            for (size_t bytes : {8ul << 10, 64ul << 10, 512ul << 10, 1ul << 20, LARGEST}) {
                std::vector<double> recorded, plain;
                for (int turn = 0; turn < 9; turn++) {
                    recorded.push_back(microseconds(seen, overlaps ? 10 : 50, bytes, faces, overlaps));
                    plain.push_back(microseconds(unseen, overlaps ? 10 : 50, bytes, faces, overlaps));
                }
                if (rank == 0)
                    printf("%d x %4zu KiB%s: %5.0f us a step, and %4.0f more recorded\n", faces, bytes >> 10,
                           overlaps ? " beside a kernel" : "", median(plain), median(recorded) - median(plain));
            }
    MPI_Finalize();
}
