/* What the file system says about an MPI-IO file. It gives the size without asking the library, and shows
 * changes that others made. The file is never opened, since closing a descriptor would drop the process's
 * locks on it. */
#ifndef VERBATIM_FILE_STATE_H
#define VERBATIM_FILE_STATE_H

#include "recorder.h"

struct file_state {
    bool known;
    bool is_local;   /* its times are by this host's clock */
    bool is_settled; /* a change from now on would show in `modified` */
    int64_t size;    /* -1 if there is no such file */
    int64_t modified;
    uint64_t identity;
};

/* How a file system keeps modification times: by another host's clock, by the ticks of this host's clock,
 * or so that every change shows. */
enum file_times { TIMES_REMOTE, TIMES_LOCAL, TIMES_EXACT };

/* The path may be NULL in both. */
enum file_times file_times_of(const char *path);
struct file_state file_state_of(const char *path, enum file_times times);

/* Whether the time budget allows another call of file_state_of. */
bool file_state_is_cheap(void);

/* Modification times advance in ticks of some milliseconds, so a second change within a tick would not
 * show. If the file was changed in the current tick, this waits for the next, as far as the time budget
 * allows. */
void file_state_settle(struct file_state *state);

/* Writes a snapshot, if the state is known. */
void file_state_write(const struct file_state *state, int64_t owner, enum mark when);

#endif
