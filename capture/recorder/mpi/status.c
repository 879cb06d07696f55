/* Reads how a request ended. */
#include <string.h>

#include "mpi.h"

void mpi_keep_statuses(struct call *call, int64_t count) {
    enum role role = call_takes(call, ROLE_STATUSES) ? ROLE_STATUSES : ROLE_STATUS;
    if (!call_takes(call, role))
        return;
    word *argument = &call->arguments[call->operation->position[role] - 1];
    if (*argument == abi.status_ignore && (role == ROLE_STATUS || count == 1))
        *argument = (word)memset(call->status_room, 0, sizeof call->status_room);
    else if (*argument == abi.status_ignore)
        *argument = (word)(call->allocated_statuses = cached_calloc(count, abi.status_size));
    call->statuses = *argument;
}

static int status_field(word status, size_t offset) { return *(const int *)(status + offset); }

COLD static enum outcome outcome_of_error(int error) {
    int class = 0;
    ABI_CALL(Error_class, error, (word) & class);
    return class == abi.error_truncate ? OUTCOME_TRUNCATED : OUTCOME_FAILED;
}

bool mpi_status_is_wanted(word status) {
    const struct call *call = recorder_outer_call;
    return status && status != (word)call->status_room && !call->allocated_statuses;
}

int64_t mpi_status_bytes(word status) {
    static word byte;
    static int (*count_elements)(word status, word type, int64_t * count);
    if (!byte) {
        byte = abi_predefined("MPI_BYTE");
        count_elements = abi_find("PMPI_Get_elements_x");
    }
    int64_t bytes = -1;
    if (count_elements)
        count_elements(status, byte, &bytes);
    return bytes;
}

/* The status must have the source MPI_PROC_NULL, the tag MPI_ANY_TAG and a count of 0 (MPI 4.1, section
 * 3.10). */
NOINLINE void mpi_check_null_status(int64_t owner, word status) {
    if (!mpi_status_is_wanted(status))
        return;
    int source = status_field(status, abi.status_source), tag = status_field(status, abi.status_tag);
    int64_t bytes = mpi_status_bytes(status);
    if (source != abi.proc_null)
        mpi_write_answer(owner, QUESTION_SOURCE, source, abi.proc_null);
    if (tag != abi.any_tag)
        mpi_write_answer(owner, QUESTION_TAG, tag, abi.any_tag);
    if (bytes != 0)
        mpi_write_answer(owner, QUESTION_BYTES, bytes, 0);
}

struct journal_completion mpi_read_status(const struct transfer *transfer, word status, int error) {
    struct journal_completion completion = {.outcome = error ? outcome_of_error(error) : OUTCOME_DONE,
                                            .source = transfer->source,
                                            .tag = transfer->source_tag,
                                            .bytes = -1};
    if (!status || completion.outcome == OUTCOME_FAILED)
        return completion;
    int cancelled = 0;
    if (transfer->cancelled && ABI_CALL(Test_cancelled, status, (word)&cancelled) == 0 && cancelled)
        completion.outcome = OUTCOME_CANCELLED;
    if (!transfer->has_status || cancelled)
        return completion;
    bool is_wanted = mpi_status_is_wanted(status);
    if (transfer->vague_status && !is_wanted)
        return completion;
    int64_t bytes = error ? -1 : mpi_status_bytes(status);
    completion.bytes = MAX(bytes, -1);
    /* A status that the program sees is recorded as it is, to be checked. One that it ignores is used only
     * to tell what the receive's wildcards matched. */
    bool is_judged = is_wanted && !error;
    if (is_judged || completion.source == ANY)
        completion.source = mpi_neutral_rank(status_field(status, abi.status_source));
    if (is_judged || completion.tag == ANY)
        completion.tag = MAX(status_field(status, abi.status_tag), ANY);
    return completion;
}
