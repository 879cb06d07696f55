/* Damages the destination of a nonblocking or persistent operation in the call that completes it. */
#include "faulty.h"

#include <stdlib.h>
#include <string.h>

static struct watched {
    MPI_Request request;
    struct region destination;
    struct watched *next;
} * watched;

void damage_on_completion(MPI_Request request, struct region destination) {
    if (destination.count == 0 || !(damage_is_on() || fault_is("overrun")))
        return;
    /* The program may free its datatype before the operation completes. */
    PMPI_Type_dup(destination.type, &destination.type);
    struct watched *entry = fault_allocate(sizeof *entry);
    *entry = (struct watched){request, destination, watched};
    watched = entry;
}

static struct watched **find(MPI_Request request) {
    struct watched **link = &watched;
    while (*link && (*link)->request != request)
        link = &(*link)->next;
    return link;
}

static void forget(MPI_Request request) {
    struct watched **link = find(request), *entry = *link;
    if (!entry)
        return;
    *link = entry->next;
    PMPI_Type_free(&entry->destination.type);
    free(entry);
}

/* Completion overwrites the handles, so they are copied first. */
static MPI_Request *copy_handles(int count, const MPI_Request *requests) {
    return memcpy(fault_allocate(count * sizeof *requests), requests, count * sizeof *requests);
}

/* With no indices, the first `done` requests are the completed ones. */
static int finish(int error, MPI_Request *before, const MPI_Request *after, int done, const int *indices) {
    for (int i = 0; i < done; i++) {
        int index = indices ? indices[i] : i;
        struct watched *entry = *find(before[index]);
        if (entry) {
            damage(entry->destination);
            overrun(entry->destination);
        }
        if (after[index] == MPI_REQUEST_NULL)
            forget(before[index]);
    }
    free(before);
    return error;
}

#define COMPLETION(name, count, done, indices, parameters, arguments)                                        \
    int MPI_##name parameters {                                                                              \
        MPI_Request *before = copy_handles(count, requests);                                                 \
        int error = PMPI_##name arguments;                                                                   \
        return finish(error, before, requests, done, indices);                                               \
    }

// clang-format off
COMPLETION(Wait, 1, 1, NULL, (MPI_Request *requests, MPI_Status *status), (requests, status))
COMPLETION(Test, 1, *flag != 0, NULL,
           (MPI_Request *requests, int *flag, MPI_Status *status), (requests, flag, status))
COMPLETION(Waitall, n, n, NULL, (int n, MPI_Request *requests, MPI_Status *statuses), (n, requests, statuses))
COMPLETION(Testall, n, *flag ? n : 0, NULL,
           (int n, MPI_Request *requests, int *flag, MPI_Status *statuses), (n, requests, flag, statuses))
COMPLETION(Waitany, n, *index != MPI_UNDEFINED, index,
           (int n, MPI_Request *requests, int *index, MPI_Status *status), (n, requests, index, status))
COMPLETION(Testany, n, *flag && *index != MPI_UNDEFINED, index,
           (int n, MPI_Request *requests, int *index, int *flag, MPI_Status *status),
           (n, requests, index, flag, status))
#define SOME(name) COMPLETION(name, n, *done, indices,                                                       \
           (int n, MPI_Request *requests, int *done, int *indices, MPI_Status *statuses),                    \
           (n, requests, done, indices, statuses))
SOME(Waitsome)
SOME(Testsome)

int MPI_Request_free(MPI_Request *request) {
    forget(*request);
    return PMPI_Request_free(request);
}
// clang-format on
