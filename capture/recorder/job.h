/* Tracks the process's rank, and which libraries are initialised, to decide when the recording ends. */
#ifndef VERBATIM_JOB_H
#define VERBATIM_JOB_H

#include "recorder.h"

/* The program has initialised a library. */
void job_join(enum layer layer);

/* The program has finalised a library. The recording ends with the last one, unless the program has used a
 * library that can be initialised again. */
void job_leave(enum layer layer);

bool job_runs(enum layer layer);

/* Notes the rank, if no library has yet, and the software that is loaded by now. */
void job_announce(int rank, int size);

#endif
