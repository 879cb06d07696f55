/* The path of every MPI call: find the real function, choose the handler, and record around the call. */
#include <string.h>

#include "../loader/wrappers.h"
#include "mpi.h"

static const struct handler *handler_of(enum kind kind) {
    static const struct handler name_only;
    static const struct handler *const handlers[KIND_LIMIT] = {
        [KIND_UNMODELLED] = &mpi_unmodelled_handler,
        [KIND_INIT] = &mpi_init_handler,
        [KIND_FINALIZE] = &mpi_finalize_handler,
        [KIND_MESSAGE] = &mpi_message_handler,
        [KIND_PARTITIONED] = &mpi_message_handler,
        [KIND_PROBE] = &mpi_probe_handler,
        [KIND_CLAIM] = &mpi_probe_handler,
        [KIND_READY] = &mpi_ready_handler,
        [KIND_WAIT] = &mpi_wait_handler,
        [KIND_START] = &mpi_request_handler,
        [KIND_CANCEL] = &mpi_cancel_handler,
        [KIND_FREE_REQUEST] = &mpi_request_handler,
        [KIND_COLLECTIVE] = &mpi_collective_handler,
        [KIND_LOCAL] = &mpi_local_handler,
        [KIND_CREATE_COMM] = &mpi_comm_handler,
        [KIND_FREE_COMM] = &mpi_comm_handler,
        [KIND_CREATE_TYPE] = &mpi_type_handler,
        [KIND_FREE_TYPE] = &mpi_type_handler,
        [KIND_SHARE_TYPE] = &mpi_type_handler,
        [KIND_ALLOCATE] = &mpi_memory_handler,
        [KIND_FREE] = &mpi_memory_handler,
        [KIND_ATTACH] = &mpi_memory_handler,
        [KIND_DETACH] = &mpi_memory_handler,
        [KIND_CREATE_WINDOW] = &mpi_window_handler,
        [KIND_FREE_WINDOW] = &mpi_window_handler,
        [KIND_ACCESS] = &mpi_access_handler,
        [KIND_SET_INFO] = &mpi_info_handler,
        [KIND_SYNC] = &mpi_sync_handler,
        [KIND_OPEN_FILE] = &mpi_file_handler,
        [KIND_FILE_CONTROL] = &mpi_file_handler,
        [KIND_FILE_ACCESS] = &mpi_file_access_handler,
        [KIND_FILE_END] = &mpi_file_end_handler,
        [KIND_CONVERT] = &mpi_convert_handler,
        [KIND_CREATE_OPERATOR] = &mpi_operator_handler,
        [KIND_QUERY] = &mpi_query_handler,
    };
    return handlers[kind] ? handlers[kind] : &name_only;
}

/* How the calls of one operation are recorded. It is worked out at the operation's first call. */
struct plan {
    const struct handler *handler;
    struct signature signature;
};

COLD static struct plan *make_plan(const struct call *call) {
    if (!abi.name && !abi_detect())
        recorder_fail("this MPI is not of the Open MPI, MPICH or standard family");
    enum kind kind = call->operation->kind;
    struct plan *plan = recorder_allocate(1, sizeof *plan);
    plan->handler = handler_of(kind);
    mpi_read_signature(call, &plan->signature);
    /* Descriptors are cached only for the kinds that have a `per_call` step, and for RMA synchronisation. A
     * persistent request keeps its transfer, so no descriptor can reuse that. */
    plan->signature.is_keyed &=
        (plan->handler->per_call || kind == KIND_SYNC) && call->operation->form != FORM_PERSISTENT;
    return plan;
}

FLATTEN static void prepare(struct call *call) {
    static const struct plan *plans[OPERATION_LIMIT];
    const struct plan *plan = plans[call->event.operation];
    if (!plan)
        plan = plans[call->event.operation] = make_plan(call);
    if (call->operation->kind != KIND_INIT)
        mpi_join_world();
    call->handler = plan->handler;
    mpi_decode(call, &plan->signature);
}

static void prepare_if_wrong(struct call *call) {
    call->recording = abi.name && mpi_answer_is_wrong(call);
    if (call->recording)
        prepare(call);
}

/* MPI_X forwards to the next MPI_X, which may be another tool's, and PMPI_X to the next PMPI_X. */
COLD static abi_function find_next_definition(enum operation_id operation, bool profiling_name) {
    char name[64] = "P";
    strcpy(name + 1, operations[operation].name);
    abi_function next = (abi_function)abi_find(name + !profiling_name);
    if (!next)
        wrapper_lacks_target(operations[operation].name);
    return next;
}

static abi_function next_definition(enum operation_id operation, bool profiling_name) {
    static _Atomic abi_function found[OPERATION_LIMIT][2];
    abi_function next = found[operation][profiling_name];
    return next ? next : (found[operation][profiling_name] = find_next_definition(operation, profiling_name));
}

/* Whether to record a call. One that is made inside another is the library's or a tool's own, and is
 * skipped. The exception is a call from one of the program's attribute callbacks, which run when objects
 * are copied or freed, and use the MPI_ names rather than PMPI_. */
static bool is_programs_call(const struct operation *operation, bool profiling_name, const void *frame) {
    const struct call *outer = call_current(frame);
    if (!outer)
        return true;
    if (outer->operation->layer != LAYER_MPI)
        return false;
    enum kind kind = outer->operation->kind;
    bool runs_callbacks = kind == KIND_FINALIZE || kind == KIND_FREE_COMM || kind == KIND_FREE_TYPE ||
                          kind == KIND_FREE_WINDOW || outer->operation->variant == VARIANT_DUPLICATE;
    return runs_callbacks && !profiling_name && operation->kind != KIND_FINALIZE;
}

int mpi_intercept(enum operation_id operation, bool profiling_name, word arguments[ABI_MAX_PARAMS],
                  void *return_address, void *frame) {
    abi_function next = next_definition(operation, profiling_name);
    if (!recorder_wanted() || !recorder_wants_layer(LAYER_MPI) ||
        !is_programs_call(&operations[operation], profiling_name, frame))
        return abi_invoke(next, arguments);
    struct call call;
    clear_memory(&call, offsetof(struct call, event.field));
    call.operation = &operations[operation];
    call.arguments = arguments;
    call.return_address = (uintptr_t)return_address;
    call.frame = frame;
    call.event.operation = operation;
    /* Programs make queries by the million. So a query is made first, and recorded only if its answer is
     * wrong. */
    if (call.operation->kind == KIND_QUERY) {
        /* A nested call would write the query's entry before it has been decoded. */
        clear_memory(call.event.field, sizeof call.event.field);
        call.outer = recorder_outer_call;
        recorder_outer_call = &call;
        call.result = abi_invoke(next, arguments);
        recorder_outer_call = call.outer;
        call_enter(&call, prepare_if_wrong);
    } else {
        call_enter(&call, prepare);
        call.result = abi_invoke(next, arguments);
    }
    call_leave(&call);
    return call.result;
}
