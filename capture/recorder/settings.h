/* What the user asked for in VERBATIM_* variables. docs/recording.md lists them. */
#ifndef VERBATIM_SETTINGS_H
#define VERBATIM_SETTINGS_H

#include "recorder.h"

/* Returns a variable's value, or `otherwise` if it is unset or empty. It needs no lock. */
const char *settings_text(const char *name, const char *otherwise);

/* Fills in the recorder's settings. It calls recorder_fail if one is invalid. */
void settings_read(void);

/* Whether this process is among the ranks to record, as far as its launcher tells. */
bool settings_select_this_rank(void);

/* Writes to the journal the settings that a reader must know of. */
void settings_note(void);

#endif
