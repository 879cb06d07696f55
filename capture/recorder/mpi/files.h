/* What the files that record MPI-IO share. docs/trace-format.md says what is recorded. */
#ifndef VERBATIM_MPI_FILES_H
#define VERBATIM_MPI_FILES_H

#include "../file_state.h"
#include "../file_view.h"
#include "mpi.h"

/* One MPI_File handle of this process. */
struct file {
    int64_t id, references;
    char *path; /* NULL if the file system does not show it */
    uint64_t identity;
    enum file_times times;
    struct file_view view;
    int64_t pointer;        /* the individual file pointer, in bytes of the view; or UNKNOWN_OFFSET */
    int64_t size_seen;      /* the size when the file system was last asked */
    int64_t written_to;     /* the end of this process's writes, which the library may still be buffering */
    struct transfer *split; /* the split collective access that has begun, or NULL */
};

/* Returns the file that a call names, or NULL, and makes it the object of the call's event. */
struct file *file_of(struct call *call);
void file_release(struct file *file);

/* Asks the file system for the file's state. The result is not `known` if the path no longer leads to the
 * same file. */
struct file_state file_stat(struct file *file);

/* The same, unless asking has lately taken too much of the job's time. */
struct file_state file_stat_if_cheap(struct file *file);

/* Adds to an event the file's view, and `start`, an offset in bytes of that view. */
void file_describe_view(struct event *event, const struct file *file, int64_t start);

bool file_access_is_pending(const struct transfer *transfer);

/* Records how a transfer ended, if it is an access to a file. The status may be 0. */
void file_access_end(const struct transfer *transfer, word status, bool succeeded);

#endif
