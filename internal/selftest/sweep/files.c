/* MPI-IO, on a file in the current folder that is deleted as it is closed. All that is written is read back.
 */
#include <stdio.h>
#include <unistd.h>

#include "sweep.h"

/* The bits of schema.FileMode. */
enum { CREATE = 1, READ_WRITE = 8, DELETE_ON_CLOSE = 16 };

/* Errors on files are not fatal unless the program says so. */
#define FILE_CALL(name, ...)                                                                                 \
    do {                                                                                                     \
        int error = CALL("MPI_File_" #name, __VA_ARGS__);                                                    \
        if (error)                                                                                           \
            fail("MPI_File_" #name " returned error code %d", error);                                        \
    } while (0)

enum { MOST = 24000 };

struct work {
    struct memory memory;
    word file, integer;
    char *room;
    word status[ABI_MAX_STATUS / sizeof(word)];
};

static void open_file(struct work *w) {
    int number = getpid();
    char name[64];
    MPI(Bcast, &number, 1, w->integer, 0, world);
    snprintf(name, sizeof name, "verbatim-sweep-%d.tmp", number);
    FILE_CALL(open, world, name, abi_file_mode(CREATE | READ_WRITE | DELETE_ON_CLOSE), HANDLE(INFO_NULL),
              &w->file);
}

static void publish(const struct work *w) {
    FILE_CALL(sync, w->file);
    MPI(Barrier, world);
    FILE_CALL(sync, w->file);
}

static void set_view(const struct work *w, int64_t displacement, word filetype) {
    FILE_CALL(set_view, w->file, displacement, w->integer, filetype, "native", HANDLE(INFO_NULL));
}

/* Every rank has `run` ints in turn, and this one sees those of the owner. */
static void view_share(const struct work *w, int owner, int run) {
    word block = 0, filetype = 0;
    MPI(Type_contiguous, run, w->integer, &block);
    MPI(Type_create_resized, block, 0L, 4L * ranks * run, &filetype);
    MPI(Type_commit, &filetype);
    set_view(w, 12 + 4L * owner * run, filetype);
    MPI(Type_free, &filetype);
    MPI(Type_free, &block);
}

static char *fresh(const struct work *w, int count) {
    fill(w->memory, w->room, 4L * count);
    return w->room;
}

#define IN_EACH_FORM(verb, w, count)                                                                         \
    do {                                                                                                     \
        word request = 0;                                                                                    \
        FILE_CALL(verb, w->file, fresh(w, count), count, w->integer, w->status);                             \
        FILE_CALL(verb##_all, w->file, fresh(w, count), count, w->integer, w->status);                       \
        FILE_CALL(i##verb, w->file, fresh(w, count), count, w->integer, &request);                           \
        MPI(Wait, &request, w->status);                                                                      \
        FILE_CALL(verb##_at, w->file, 3L * count, fresh(w, count), count, w->integer, w->status);            \
        FILE_CALL(verb##_at_all, w->file, 4L * count, fresh(w, count), count, w->integer, w->status);        \
        FILE_CALL(verb##_at_all_begin, w->file, 5L * count, fresh(w, count), count, w->integer);             \
        FILE_CALL(verb##_at_all_end, w->file, w->room, w->status);                                           \
    } while (0)

static void write_and_read(struct work *w, int count, int written_run, int read_run) {
    open_file(w);
    view_share(w, rank, written_run);
    IN_EACH_FORM(write, w, count);
    publish(w);
    view_share(w, (rank + 1) % ranks, read_run);
    IN_EACH_FORM(read, w, count);
    FILE_CALL(close, &w->file);
}

static void use_shared_pointer(struct work *w) {
    int count = 100 + rank;
    int64_t position;
    open_file(w);
    set_view(w, 8, w->integer);
    FILE_CALL(write_ordered, w->file, fresh(w, count), count, w->integer, w->status);
    for (int turn = 0; turn < ranks; turn++) {
        MPI(Barrier, world);
        if (turn == rank)
            FILE_CALL(write_shared, w->file, fresh(w, count), count, w->integer, w->status);
    }
    publish(w);
    FILE_CALL(get_position_shared, w->file, &position);
    MPI(Barrier, world);
    FILE_CALL(seek_shared, w->file, 0L, abi.seek_set);
    for (int pass = 0; pass < 2; pass++)
        FILE_CALL(read_ordered, w->file, fresh(w, count), count, w->integer, w->status);
    FILE_CALL(close, &w->file);
}

/* One rank's range of a collective read lies inside another's. */
static void read_nested_ranges(struct work *w) {
    word some = 0;
    MPI(Type_indexed, 2, ((int[]){1, 1}), ((int[]){1, 3}), w->integer, &some);
    MPI(Type_commit, &some);
    set_view(w, 0, rank == 0 ? w->integer : some);
    FILE_CALL(read_at_all, w->file, 0L, fresh(w, 12),
              rank == 0   ? 12
              : rank == 1 ? 2
                          : 0,
              w->integer, w->status);
    MPI(Type_free, &some);
}

static void meet_the_end(struct work *w) {
    word pair = 0;
    int64_t answer;
    open_file(w);
    if (rank == 0)
        FILE_CALL(write_at, w->file, 0L, fresh(w, 30), 30, w->integer, w->status);
    publish(w);
    read_nested_ranges(w);
    publish(w);
    FILE_CALL(set_size, w->file, 4L * 24);
    publish(w);
    FILE_CALL(get_size, w->file, &answer);
    MPI(Type_contiguous, 2, w->integer, &pair);
    MPI(Type_commit, &pair);
    set_view(w, 0, pair);
    FILE_CALL(read_at, w->file, 20L, fresh(w, 40), 40, w->integer, w->status);
    FILE_CALL(seek, w->file, 0L, abi.seek_end);
    FILE_CALL(get_position, w->file, &answer);
    view_share(w, rank, 2);
    FILE_CALL(get_byte_offset, w->file, 7L, &answer);
    MPI(Type_free, &pair);
    FILE_CALL(read_at, w->file, 0L, fresh(w, 40), 40, w->integer, w->status);
    FILE_CALL(close, &w->file);
}

static void use_nonblocking_collectives(struct work *w) {
    word request = 0;
    open_file(w);
    view_share(w, rank, 5);
    FILE_CALL(iwrite_all, w->file, fresh(w, 1200), 1200, w->integer, &request);
    MPI(Wait, &request, w->status);
    publish(w);
    view_share(w, rank, 600);
    FILE_CALL(iread_at_all, w->file, 0L, fresh(w, 1200), 1200, w->integer, &request);
    MPI(Wait, &request, w->status);
    FILE_CALL(close, &w->file);
}

void sweep_files(struct memory memory) {
    if (memory.from_library)
        return;
    struct work w = {.memory = memory, .integer = HANDLE(INT), .room = acquire(memory, 4 * MOST)};
    write_and_read(&w, 6, 1, 3);
    write_and_read(&w, 1200, 1200, 5);
    write_and_read(&w, MOST, 1000, MOST);
    use_shared_pointer(&w);
    meet_the_end(&w);
    /* These come last because the ROMIO in Open MPI 4 crashes in them. */
    use_nonblocking_collectives(&w);
    release(memory, w.room, 4 * MOST);
}
