/* Faults of MPI-IO. */
#include "../fault.h"

#include <fcntl.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *path;
static bool was_written;

int MPI_File_open(MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *file) {
    free(path);
    path = strdup(name);
    was_written = !(mode & MPI_MODE_RDONLY);
    return PMPI_File_open(comm, name, mode, info, file);
}

/* Once all have written, rank 0 flips a bit at FAULTY_BYTE, and again every FAULTY_EVERY bytes. */
static void damage_file(MPI_File file) {
    int rank, descriptor;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_File_sync(file);
    PMPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && (descriptor = open(path, O_RDWR)) >= 0) {
        char byte;
        off_t at = fault_parameter("FAULTY_BYTE", 0), every = fault_parameter("FAULTY_EVERY", 1L << 40);
        for (; pread(descriptor, &byte, 1, at) == 1; at += every) {
            byte ^= FLIPPED_BIT;
            if (pwrite(descriptor, &byte, 1, at) != 1)
                abort();
        }
        close(descriptor);
    }
    PMPI_Barrier(MPI_COMM_WORLD);
    was_written = false;
}

int MPI_File_sync(MPI_File file) {
    if (fault_is("file-flip-bit") && was_written)
        damage_file(file);
    return PMPI_File_sync(file);
}

int MPI_File_close(MPI_File *file) {
    if (fault_is("file-flip-bit") && was_written)
        damage_file(*file);
    return PMPI_File_close(file);
}

int MPI_File_write_at(MPI_File file, MPI_Offset offset, const void *values, int count, MPI_Datatype type,
                      MPI_Status *status) {
    if (!fault_is("file-lose-tail") || count < 2)
        return PMPI_File_write_at(file, offset, values, count, type, status);
    return PMPI_File_write_at(file, offset, values, count - 1, type, MPI_STATUS_IGNORE);
}

/* The fifth record is lost. */
int MPI_File_write_shared(MPI_File file, const void *values, int count, MPI_Datatype type,
                          MPI_Status *status) {
    static int calls;
    if (fault_is("file-lose-record") && ++calls == 5)
        return MPI_SUCCESS;
    return PMPI_File_write_shared(file, values, count, type, status);
}

int MPI_File_read_all(MPI_File file, void *values, int count, MPI_Datatype type, MPI_Status *status) {
    int result = PMPI_File_read_all(file, values, count, type, status);
    if (fault_is("file-flip-read"))
        fault_flip_bit(values, count);
    return result;
}

int MPI_File_read_at(MPI_File file, MPI_Offset offset, void *values, int count, MPI_Datatype type,
                     MPI_Status *status) {
    int result = PMPI_File_read_at(file, offset, values, count, type, status);
    if (fault_is("file-full-count") && status != MPI_STATUS_IGNORE)
        PMPI_Status_set_elements(status, type, count);
    return result;
}

int MPI_File_get_size(MPI_File file, MPI_Offset *size) {
    int result = PMPI_File_get_size(file, size);
    *size -= fault_is("file-wrong-size");
    return result;
}

int MPI_File_set_size(MPI_File file, MPI_Offset size) {
    return fault_is("file-keep-size") ? MPI_SUCCESS : PMPI_File_set_size(file, size);
}

int MPI_File_get_position(MPI_File file, MPI_Offset *position) {
    int result = PMPI_File_get_position(file, position);
    *position += fault_is("file-wrong-position");
    return result;
}

int MPI_File_get_position_shared(MPI_File file, MPI_Offset *position) {
    int result = PMPI_File_get_position_shared(file, position);
    *position += fault_is("file-wrong-position");
    return result;
}
