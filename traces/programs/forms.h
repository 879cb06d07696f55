/* Lets a program write a collective once and run it as blocking, nonblocking and persistent. */
#ifndef FORMS_H
#define FORMS_H

#include "scenario.h"

enum form { BLOCKING, NONBLOCKING, PERSISTENT };

#ifdef HAS_MPI_4
#define LAST_FORM PERSISTENT
#define RUN_PERSISTENT(name, request, ...)                                                                   \
    (MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, &request), MPI_Start(&request),                           \
     MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_Request_free(&request))
#else
#define LAST_FORM NONBLOCKING
#define RUN_PERSISTENT(name, request, ...) MPI_Abort(WORLD, 2)
#endif

static enum form form;
static MPI_Request form_request;

/* Runs the collective to completion in the current form, and yields the name of the call it made. */
#define COLLECTIVE(name, nonblocking, ...)                                                                   \
    (form == BLOCKING      ? (MPI_##name(__VA_ARGS__), "MPI_" #name)                                         \
     : form == NONBLOCKING ? (MPI_##nonblocking(__VA_ARGS__, &form_request),                                 \
                              MPI_Wait(&form_request, MPI_STATUS_IGNORE), "MPI_" #nonblocking)               \
                           : (RUN_PERSISTENT(name, form_request, __VA_ARGS__), "MPI_" #name "_init"))

/* Each step gets new data, and the forms up to LAST_FORM, or up to FORMS from the environment. */
static void in_every_form(void (*const *steps)(void), int count) {
    for (form = BLOCKING; form <= LAST_FORM && form < setting("FORMS", 3); form++) {
        for (int i = 0; i < count; i++) {
            renew_patterns();
            steps[i]();
        }
    }
}

#endif
