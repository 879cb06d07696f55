/* Programs whose windows and buffers have pages that cannot be read, and which the library never touches. */
#include "scenario.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, COUNT = 8, ROUNDS = 4, LARGE = 300 };

__attribute__((constructor)) static void ask_for_threads(void) { thread_level = MPI_THREAD_FUNNELED; }

static char *map(size_t pages) {
    char *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memset(memory, 1, pages * PAGE);
}

static void protect(char *page) { expect("mprotect", mprotect(page, PAGE, PROT_NONE) == 0); }
static void unprotect(char *page) { expect("mprotect", mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0); }

static void unmap(char *page) { expect("munmap", munmap(page, PAGE) == 0); }

/* Puts to the first page and to `last`, with `spoil` applied to the second page after the first round. */
static void put_around(char *memory, size_t pages, size_t last, void (*spoil)(char *), int rounds) {
    MPI_Win window;
    MPI_Win_create(memory, pages * PAGE, 1, MPI_INFO_NULL, WORLD, &window);
    for (int round = 0; round < rounds; round++) {
        int values[COUNT];
        fill(values, COUNT, round + rank);
        MPI_Win_fence(0, window);
        if (round == 1 && spoil)
            spoil(memory + PAGE);
        MPI_Put(values, COUNT, MPI_INT, right, 64, COUNT, MPI_INT, window);
        MPI_Put(values, COUNT, MPI_INT, right, last * PAGE + 1024, COUNT, MPI_INT, window);
        MPI_Win_fence(0, window);
        expect_filled("first page", (int *)(memory + 64), COUNT, round + left);
        expect_filled("last page", (int *)(memory + last * PAGE + 1024), COUNT, round + left);
    }
    MPI_Win_free(&window);
}

SCENARIO(guard_page) {
    char *memory = map(4);
    protect(memory + PAGE);
    put_around(memory, 4, 2, NULL, ROUNDS);
}

SCENARIO(protected_later) { put_around(map(4), 4, 2, protect, ROUNDS); }

SCENARIO(in_a_large_window) { put_around(map(LARGE), LARGE, LARGE - 1, protect, ROUNDS); }

SCENARIO(unmapped_later) { put_around(map(4), 4, 3, unmap, ROUNDS); }

SCENARIO(on_the_heap) {
    char *memory = memset(aligned_alloc(PAGE, 4 * PAGE), 1, 4 * PAGE);
    put_around(memory, 4, 2, protect, ROUNDS);
    unprotect(memory + PAGE);
    free(memory);
}

SCENARIO(among_static_variables) {
    static _Alignas(PAGE) char memory[4 * PAGE];
    put_around(memory, 4, 2, protect, ROUNDS);
    unprotect(memory + PAGE);
}

static FILE *file;

static void truncate_file(char *page) {
    (void)page;
    expect("ftruncate", ftruncate(fileno(file), 0) == 0);
}

/* Only the second page is the file's, so that both ends of the window stay readable. */
SCENARIO(file_truncated_later) {
    char *memory = map(4);
    file = tmpfile();
    expect("a mapped file", ftruncate(fileno(file), PAGE) == 0 &&
                                mmap(memory + PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                                     fileno(file), 0) != MAP_FAILED);
    put_around(memory, 4, 2, truncate_file, ROUNDS);
}

static atomic_bool done;

static void *protect_again_and_again(void *page) {
    while (!done) {
        protect(page);
        unprotect(page);
    }
    return NULL;
}

SCENARIO(protected_by_a_thread) {
    char *memory = map(16);
    pthread_t thread;
    pthread_create(&thread, NULL, protect_again_and_again, memory + 13 * PAGE);
    put_around(memory, 16, 15, NULL, 300);
    done = true;
    pthread_join(thread, NULL);
}

/* The receive's room goes on into a guard page, on the heap, where its end and its margin lie. */
SCENARIO(room_ends_in_a_guard_page) {
    char *memory = aligned_alloc(PAGE, 2 * PAGE);
    int sent[COUNT], *room = (int *)(memory + PAGE) - COUNT;
    MPI_Datatype every_other = strided_ints(4 * COUNT, 2);
    protect(memory + PAGE);
    fill(sent, COUNT, rank);
    MPI_Sendrecv(sent, COUNT, MPI_INT, right, 0, room, 4 * COUNT, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    expect_filled("message", room, COUNT, left);
    MPI_Sendrecv(sent, COUNT, MPI_INT, right, 0, room - COUNT, 1, every_other, left, 0, WORLD, MPI_STATUS_IGNORE);
    unprotect(memory + PAGE);
    MPI_Type_free(&every_other);
}

/* Once a get has completed, its buffer is the program's again. */
SCENARIO(protected_after_completion) {
    char *memory = map(1), *got = aligned_alloc(PAGE, PAGE);
    MPI_Win window;
    MPI_Win_create(memory, PAGE, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Get(got, COUNT, MPI_INT, right, 0, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    protect(got);
    MPI_Win_free(&window);
    unprotect(got);
}
