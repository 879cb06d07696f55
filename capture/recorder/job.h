/* The process's place in its job, and the libraries that keep the recording going. */
#ifndef VERBATIM_JOB_H
#define VERBATIM_JOB_H

#include "recorder.h"

/* The program has started a library. */
void job_join(enum layer layer);

/* It has ended one. The recording ends with the last, unless the program uses one that can start again. */
void job_leave(enum layer layer);

bool job_runs(enum layer layer);

/* Notes the rank, if no library has yet, and the software that is loaded by now. */
void job_announce(int rank, int size);

#endif
