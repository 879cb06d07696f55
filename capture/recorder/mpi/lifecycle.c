/* Calls that start and end the library, and those that are recorded by name only. */
#include "../job.h"
#include "../manifest.h"
#include "mpi.h"

static void init_exit(struct call *call) {
    if (call->result != 0)
        return;
    if (call->operation->variant == VARIANT_SESSION)
        mpi_join_session(abi_handle_at(call->arguments[2], 0));
    else {
        job_join(LAYER_MPI);
        mpi_join_world();
    }
}

const struct handler mpi_init_handler = {.exit = init_exit};

static void finalize_enter(struct call *call) {
    manifest_describe_software();
    if (call->operation->variant == VARIANT_SESSION) {
        word pointer = call->arguments[0];
        if (memory_readable(pointer, abi.handle_size, TRUST_IN_USE))
            mpi_leave_session(abi_handle_at(pointer, 0));
        return;
    }
    /* A session outlives MPI_Finalize, so the recording must go on until the process exits. */
    bool has_open_session = mpi_leave_world();
    if (has_open_session)
        job_join(LAYER_MPI);
}

const struct handler mpi_finalize_handler = {.describe = finalize_enter};

static void unmodelled_describe(struct call *call) {
    recorder.hidden_writers |= call->operation->variant == VARIANT_BACKGROUND;
    /* The call may write anywhere, so a change to another buffer's guard bytes during it proves nothing. */
    call_add_output(call, 0, UINTPTR_MAX);
}

const struct handler mpi_unmodelled_handler = {.describe = unmodelled_describe};
