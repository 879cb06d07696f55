/* MPI-IO in every form. Each scenario works on a file of its own name, in the current folder. */
#include "scenario.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IGNORE MPI_STATUS_IGNORE

/* Each rank has COUNT ints of a step, which is more than the recorder keeps once its budget is spent. */
enum { COUNT = 6000, RUN = 3 };

static int mine[COUNT], got[COUNT];

static MPI_File open_on(MPI_Comm comm, const char *name, int mode) {
    MPI_File file;
    if (MPI_File_open(comm, name, mode, MPI_INFO_NULL, &file) != MPI_SUCCESS)
        give_up("cannot open", name);
    return file;
}

static MPI_File create(const char *name) { return open_on(WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR); }

static void publish(MPI_File file) {
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
}

static void view(MPI_File file, MPI_Offset ints, MPI_Datatype filetype) {
    MPI_File_set_view(file, ints * sizeof(int), MPI_INT, filetype, "native", MPI_INFO_NULL);
}

/* Every rank has `run` ints in turn, and this one sees those of the owner. */
static void view_share(MPI_File file, int owner, int run) {
    MPI_Datatype block, filetype;
    MPI_Type_contiguous(run, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, ranks * run * sizeof(int), &filetype);
    MPI_Type_commit(&filetype);
    view(file, owner * run, filetype);
    MPI_Type_free(&filetype);
    MPI_Type_free(&block);
}

static void expect_count(MPI_Status *status, int want) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    expect("count", count == want);
}

enum form { AT, AT_ALL, I_AT, I_AT_ALL, SPLIT_AT, OWN, ALL, I_OWN, I_ALL, SPLIT, FORMS };

/* The ROMIO in Open MPI 4 crashes in nonblocking collectives. */
static enum form supported(enum form form) {
    bool is_missing = (form == I_AT_ALL || form == I_ALL) && setting("OLD_ROMIO", 0);
    return is_missing ? form - 2 : form;
}

#define ACCESS(verb, file, form, at, values, status)                                                         \
    do {                                                                                                     \
        MPI_Request request = MPI_REQUEST_NULL;                                                              \
        switch (supported(form)) {                                                                           \
        case AT:                                                                                             \
            MPI_File_##verb##_at(file, at, values, COUNT, MPI_INT, status);                                  \
            break;                                                                                           \
        case AT_ALL:                                                                                         \
            MPI_File_##verb##_at_all(file, at, values, COUNT, MPI_INT, status);                              \
            break;                                                                                           \
        case I_AT:                                                                                           \
            MPI_File_i##verb##_at(file, at, values, COUNT, MPI_INT, &request);                               \
            break;                                                                                           \
        case I_AT_ALL:                                                                                       \
            MPI_File_i##verb##_at_all(file, at, values, COUNT, MPI_INT, &request);                           \
            break;                                                                                           \
        case SPLIT_AT:                                                                                       \
            MPI_File_##verb##_at_all_begin(file, at, values, COUNT, MPI_INT);                                \
            MPI_File_##verb##_at_all_end(file, values, status);                                              \
            break;                                                                                           \
        case OWN:                                                                                            \
            MPI_File_##verb(file, values, COUNT, MPI_INT, status);                                           \
            break;                                                                                           \
        case ALL:                                                                                            \
            MPI_File_##verb##_all(file, values, COUNT, MPI_INT, status);                                     \
            break;                                                                                           \
        case I_OWN:                                                                                          \
            MPI_File_i##verb(file, values, COUNT, MPI_INT, &request);                                        \
            break;                                                                                           \
        case I_ALL:                                                                                          \
            MPI_File_i##verb##_all(file, values, COUNT, MPI_INT, &request);                                  \
            break;                                                                                           \
        default:                                                                                             \
            MPI_File_##verb##_all_begin(file, values, COUNT, MPI_INT);                                       \
            MPI_File_##verb##_all_end(file, values, status);                                                 \
        }                                                                                                    \
        if (request != MPI_REQUEST_NULL)                                                                     \
            MPI_Wait(&request, status);                                                                      \
    } while (0)

/* Each rank reads what its neighbour wrote. */
SCENARIO(forms) {
    MPI_File file = create("forms");
    MPI_Status status;
    view_share(file, rank, 500);
    for (int form = 0; form < FORMS; form++) {
        fill(mine, COUNT, form * ranks + rank);
        if (form == OWN)
            MPI_File_seek(file, form * COUNT, MPI_SEEK_SET);
        ACCESS(write, file, form, form * COUNT, mine, setting("STATUSES", 1) ? &status : IGNORE);
    }
    publish(file);
    view_share(file, right, 500);
    for (int form = 0; form < FORMS; form++) {
        blank(got, COUNT);
        if (form == OWN)
            MPI_File_seek(file, form * COUNT, MPI_SEEK_CUR);
        ACCESS(read, file, form, form * COUNT, got, setting("STATUSES", 1) ? &status : IGNORE);
        expect_filled("read", got, COUNT, form * ranks + right);
    }
    MPI_File_close(&file);
}

/* It is written in fine stripes from a strided buffer, and read back in blocks after another open. */
SCENARIO(transposed) {
    static int spread[2 * COUNT];
    MPI_File file = create("transposed");
    MPI_Datatype strided = strided_ints(COUNT, 2);
    for (int i = 0; i < COUNT; i++)
        spread[2 * i] = pattern(0, (i / RUN * ranks + rank) * RUN + i % RUN);
    view_share(file, rank, RUN);
    MPI_File_write_all(file, spread, 1, strided, IGNORE);
    MPI_File_close(&file);
    file = open_on(WORLD, "transposed", MPI_MODE_RDONLY);
    MPI_File_read_at_all(file, rank * sizeof got, got, COUNT, MPI_INT, IGNORE);
    for (int i = 0; i < COUNT; i++)
        mine[i] = pattern(0, rank * COUNT + i);
    expect_equal("block", got, mine, COUNT);
    MPI_File_close(&file);
    MPI_Type_free(&strided);
}

SCENARIO(ordered) {
    MPI_File file = create("ordered");
    MPI_Status status;
    MPI_Offset position;
    int count = COUNT - 7 * rank;
    view(file, 5, MPI_INT);
    fill(mine, COUNT, rank);
    MPI_File_write_ordered(file, mine, count, MPI_INT, &status);
    MPI_File_write_ordered_begin(file, mine, count, MPI_INT);
    MPI_File_write_ordered_end(file, mine, &status);
    publish(file);
    MPI_File_get_position_shared(file, &position);
    expect("position", position == 2 * ranks * COUNT - 7 * ranks * (ranks - 1));
    MPI_Barrier(WORLD);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    MPI_File_read_ordered(file, got, count, MPI_INT, &status);
    expect_filled("first", got, count, rank);
    blank(got, COUNT);
    MPI_File_read_ordered_begin(file, got, count, MPI_INT);
    MPI_File_read_ordered_end(file, got, &status);
    expect_filled("second", got, count, rank);
    MPI_File_close(&file);
}

/* The ranks take turns with the shared pointer. */
SCENARIO(turns) {
    MPI_File file = create("turns");
    MPI_Request request;
    fill(mine, COUNT, rank);
    for (int turn = 0; turn < 2 * ranks; turn++) {
        if (turn == rank)
            MPI_File_write_shared(file, mine, COUNT, MPI_INT, IGNORE);
        if (turn == ranks + rank) {
            MPI_File_iwrite_shared(file, mine, COUNT, MPI_INT, &request);
            MPI_Wait(&request, IGNORE);
        }
        MPI_Barrier(WORLD);
    }
    publish(file);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    for (int turn = 0; turn < 2 * ranks; turn++) {
        if (turn == rank)
            MPI_File_read_shared(file, got, COUNT, MPI_INT, IGNORE);
        if (turn == ranks + rank) {
            MPI_File_iread_shared(file, got, COUNT, MPI_INT, &request);
            MPI_Wait(&request, IGNORE);
        }
        if (turn % ranks == rank)
            expect_filled("turn", got, COUNT, rank);
        MPI_Barrier(WORLD);
    }
    MPI_File_close(&file);
}

/* All append records at once, and then all take records at once. */
SCENARIO(journal) {
    enum { RECORDS = 20, INTS = 10 };
    MPI_File file = create("journal");
    MPI_Barrier(WORLD);
    for (int i = 0; i < RECORDS; i++) {
        fill(mine + 1, INTS - 1, mine[0] = i * ranks + rank);
        MPI_File_write_shared(file, mine, INTS, MPI_INT, IGNORE);
    }
    publish(file);
    if (rank == 0)
        MPI_File_read_at(file, 0, got, ranks * RECORDS * INTS, MPI_INT, IGNORE);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    for (int i = 0; i < RECORDS; i++) {
        MPI_File_read_shared(file, got, INTS, MPI_INT, IGNORE);
        expect_filled("record", got + 1, INTS - 1, got[0]);
    }
    MPI_File_close(&file);
}

SCENARIO(sizes) {
    MPI_File file = create("sizes");
    MPI_Offset size, position;
    MPI_Status status;
    fill(mine, COUNT, rank);
    MPI_File_set_size(file, 0);
    MPI_File_write_at(file, rank * sizeof mine, mine, COUNT, MPI_INT, IGNORE);
    publish(file);
    MPI_File_get_size(file, &size);
    expect("size", size == ranks * (MPI_Offset)sizeof mine);
    MPI_File_read_at(file, right * sizeof got, got, COUNT, MPI_INT, IGNORE);
    expect_filled("whole", got, COUNT, right);
    publish(file);
    MPI_File_set_size(file, 2048 * sizeof(int));
    publish(file);
    MPI_File_get_size(file, &size);
    expect("cut", size == 2048 * sizeof(int));
    MPI_File_read_at(file, 0, got, COUNT, MPI_INT, &status);
    expect_count(&status, 2048);
    expect_filled("rest", got, 2048, 0);
    view(file, 2, MPI_INT);
    MPI_File_seek(file, 9, MPI_SEEK_SET);
    MPI_File_get_position(file, &position);
    MPI_File_get_byte_offset(file, position, &position);
    expect("offset", position == 11 * sizeof(int));
    MPI_File_close(&file);
}

/* It is written big-endian, and read back as it is. */
SCENARIO(portable) {
    MPI_File file = create("portable");
    fill(mine, COUNT, rank);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL);
    MPI_File_write_at(file, rank * COUNT, mine, COUNT, MPI_INT, IGNORE);
    publish(file);
    MPI_File_read_at(file, right * COUNT, got, COUNT, MPI_INT, IGNORE);
    expect_filled("converted", got, COUNT, right);
    view(file, 0, MPI_INT);
    MPI_File_read_at(file, rank * COUNT, got, COUNT, MPI_INT, IGNORE);
    expect("big-endian", got[1] == (int)__builtin_bswap32(mine[1]));
    MPI_File_close(&file);
}

/* Each rank appends to a file of its own, which it then deletes. */
SCENARIO(appended) {
    char name[32];
    snprintf(name, sizeof name, "appended-%d", rank);
    for (int step = 0; step < 2; step++) {
        MPI_File file = open_on(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_APPEND);
        fill(mine, COUNT, step);
        MPI_File_write(file, mine, COUNT, MPI_INT, IGNORE);
        MPI_File_seek(file, -(MPI_Offset)sizeof got, MPI_SEEK_END);
        MPI_File_read(file, got, COUNT, MPI_INT, IGNORE);
        expect_filled("appended", got, COUNT, step);
        MPI_File_close(&file);
    }
    MPI_File_delete(name, MPI_INFO_NULL);
}

/* A barrier is enough in atomic mode. Without one, a read gets the old or the new. */
SCENARIO(atomic) {
    MPI_File file = create("atomic");
    MPI_File_set_atomicity(file, 1);
    for (int step = 0; step < 10; step++) {
        fill(mine, COUNT, step * ranks + rank);
        MPI_File_write_at(file, rank * sizeof mine, mine, COUNT, MPI_INT, IGNORE);
        MPI_Barrier(WORLD);
        MPI_File_read_at(file, right * sizeof got, got, COUNT, MPI_INT, IGNORE);
        if (setting("RACING", 0))
            continue;
        expect_filled("atomic", got, COUNT, step * ranks + right);
        MPI_Barrier(WORLD);
    }
    MPI_File_close(&file);
}

/* All ranks write the same bytes, which by mistake nothing orders. */
SCENARIO(conflict) {
    MPI_File file = create("conflict");
    fill(mine, COUNT, rank);
    MPI_Barrier(WORLD);
    for (int turn = 0; turn < ranks; turn++) {
        if (turn == rank)
            MPI_File_write_at(file, 0, mine, COUNT, MPI_INT, IGNORE);
        if (!mistake)
            publish(file);
    }
    publish(file);
    MPI_File_read_at(file, 0, got, COUNT, MPI_INT, IGNORE);
    MPI_File_close(&file);
}

static void patch_header(const char *name, int key) {
    int header[16], descriptor = open(name, O_WRONLY);
    fill(header, LENGTH(header), key);
    expect("patch", pwrite(descriptor, header, sizeof header, 0) == sizeof header && close(descriptor) == 0);
}

/* The program changes the file straight after its own write, and no sync comes between. */
SCENARIO(patched_at_once) {
    for (int step = 0; step < 20; step++) {
        MPI_File file = create("patched_at_once");
        fill(mine, COUNT, rank);
        MPI_File_write_at_all(file, rank * sizeof mine, mine, COUNT, MPI_INT, IGNORE);
        if (step % 2 == 1)
            MPI_Barrier(WORLD);
        if (rank == 0)
            patch_header("patched_at_once", 90 + step);
        MPI_File_read_at(file, rank * sizeof got, got, COUNT, MPI_INT, IGNORE);
        expect_filled("patched", got, 16, rank == 0 ? 90 + step : rank);
        MPI_File_close(&file);
    }
}

/* The program changes the file behind the library's back: while it is closed, and while it is open. */
SCENARIO(patched) {
    for (int step = 0; step < 4; step++) {
        MPI_File file = create("patched");
        fill(mine, COUNT, rank);
        MPI_File_write_at_all(file, rank * sizeof mine, mine, COUNT, MPI_INT, IGNORE);
        MPI_File_close(&file);
        if (step % 2 == 1)
            file = create("patched");
        MPI_Barrier(WORLD);
        if (rank == 0)
            patch_header("patched", 90 + step);
        MPI_Barrier(WORLD);
        if (step % 2 == 0)
            file = create("patched");
        MPI_File_read_at(file, rank * sizeof got, got, COUNT, MPI_INT, IGNORE);
        expect_filled("patched", got, 16, rank == 0 ? 90 + step : rank);
        MPI_File_close(&file);
    }
}

/* Nothing reads it back. Once it is whole, it is renamed over the last one. */
SCENARIO(checkpoint) {
    for (int version = 0; version < setting("VERSIONS", 1); version++) {
        MPI_File file = create("checkpoint.new");
        view_share(file, rank, RUN);
        for (int step = 0; step < 3; step++) {
            fill(mine, COUNT, (3 * version + step) * ranks + rank);
            MPI_File_write_all(file, mine, COUNT, MPI_INT, IGNORE);
        }
        MPI_File_close(&file);
        MPI_Barrier(WORLD);
        if (rank == 0)
            expect("rename", rename("checkpoint.new", "checkpoint") == 0);
        MPI_Barrier(WORLD);
    }
}

/* It reads what an earlier job's scenario "checkpoint" left. */
SCENARIO(restart) {
    MPI_File file = open_on(WORLD, "checkpoint", MPI_MODE_RDONLY);
    view_share(file, rank, RUN);
    for (int step = 0; step < 3; step++)
        MPI_File_read_all(file, got, COUNT, MPI_INT, IGNORE);
    expect("restart", got[0] != got[1]);
    MPI_File_close(&file);
}

/* Calls on files return their errors, and the recorder must survive whatever the library does. */
SCENARIO(refused) {
    MPI_File file;
    expect("missing",
           MPI_File_open(WORLD, "no/such/file", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) != MPI_SUCCESS);
    expect("null file", MPI_File_write_at(MPI_FILE_NULL, 0, mine, 1, MPI_INT, IGNORE) != MPI_SUCCESS);
    expect("null sync", MPI_File_sync(MPI_FILE_NULL) != MPI_SUCCESS);
    file = create("refused");
    expect("count", MPI_File_write_at(file, 0, mine, -1, MPI_INT, IGNORE) != MPI_SUCCESS);
    expect("type", MPI_File_read_at(file, 0, got, 1, MPI_DATATYPE_NULL, IGNORE) != MPI_SUCCESS);
    expect("seek", MPI_File_seek(file, -5, MPI_SEEK_SET) != MPI_SUCCESS);
    expect("whence", MPI_File_seek(file, 0, 12345) != MPI_SUCCESS);
    MPI_File_write_at(file, 0, NULL, 0, MPI_INT, IGNORE);
    MPI_File_close(&file);
    file = create("refused");
    fill(mine, COUNT, rank);
    MPI_File_write_at(file, rank * sizeof mine, mine, COUNT, MPI_INT, IGNORE);
    MPI_File_read_at(file, rank * sizeof mine, got, COUNT, MPI_INT, IGNORE);
    MPI_File_close(&file);
}
