/* Faults in what a Put or an Accumulate writes, and where. */
#include "faulty.h"

enum { PUT_SHIFT_BYTES = -8 };

int update_issue(struct update update) {
    struct region from = update.origin;
    if (update.op == MPI_OP_NULL)
        return PMPI_Put(from.buffer, from.count, from.type, update.target, update.displacement,
                        update.target_count, update.target_type, update.window);
    return PMPI_Accumulate(from.buffer, from.count, from.type, update.target, update.displacement,
                           update.target_count, update.target_type, update.op, update.window);
}

/* Through the datatype, because libraries reject a negative displacement. */
static int issue_shifted(struct update update, MPI_Aint bytes) {
    PMPI_Type_create_hindexed_block(1, update.target_count, &bytes, update.target_type, &update.target_type);
    PMPI_Type_commit(&update.target_type);
    update.target_count = 1;
    int error = update_issue(update);
    PMPI_Type_free(&update.target_type);
    return error;
}

static int issue_with_fault(struct update update) {
    static long issued;
    if (issued++ < fault_parameter("FAULTY_AFTER", 0))
        return update_issue(update);
    if (fault_is("update-lost") || epoch_holds_back(update))
        return MPI_SUCCESS;
    if (damage_is_on()) {
        /* The library may read the copy until the epoch ends, so it is never freed. */
        update.origin = region_clone(update.origin);
        damage(update.origin);
    }
    if (update.op == MPI_OP_NULL && fault_is("put-overrun")) {
        struct update beyond = update;
        beyond.displacement += update.target_count;
        beyond.origin.count = beyond.target_count = 1;
        update_issue(beyond);
    }
    if (update.op == MPI_OP_NULL)
        return fault_is("put-shift") ? issue_shifted(update, PUT_SHIFT_BYTES) : update_issue(update);
    if (fault_is("accumulate-from-base"))
        update.origin.buffer = (char *)update.origin.buffer - type_offset(update.origin.type);
    if (fault_is("accumulate-to-base")) {
        update.displacement = 0;
        return issue_shifted(update, -type_offset(update.target_type));
    }
    return update_issue(update);
}

static struct update deferred[MOST_HELD];
static int deferred_count;

static bool updates_wait_for_the_fence(void) { return fault_parameter("FAULTY_IN_FENCE", 0); }

static int issue_or_defer(struct update update) {
    if (!updates_wait_for_the_fence() || deferred_count == MOST_HELD)
        return issue_with_fault(update);
    deferred[deferred_count++] = update;
    return MPI_SUCCESS;
}

/* Bytes that land while their target runs its own code could be its own store. Behind a barrier that the
 * recorder does not see, every target is inside the program's fence. */
void updates_enter_fence(void) {
    if (!updates_wait_for_the_fence())
        return;
    PMPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < deferred_count; i++)
        issue_with_fault(deferred[i]);
    deferred_count = 0;
}

#define UPDATE(op)                                                                                           \
    (struct update) {                                                                                        \
        region_of(source, count, type), target, displacement, target_count, target_type, op, window          \
    }

int MPI_Put(const void *source, int count, MPI_Datatype type, int target, MPI_Aint displacement,
            int target_count, MPI_Datatype target_type, MPI_Win window) {
    return issue_or_defer(UPDATE(MPI_OP_NULL));
}

int MPI_Accumulate(const void *source, int count, MPI_Datatype type, int target, MPI_Aint displacement,
                   int target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win window) {
    return issue_or_defer(UPDATE(op));
}

static bool fault_is_in_accumulates(void) {
    return fault_is("early-flush") || fault_is("late-source-read") || fault_is("accumulate-from-base") ||
           fault_is("accumulate-to-base");
}

/* Under those faults the fetch stays right, and the update goes wrong as an Accumulate would. */
int MPI_Get_accumulate(const void *source, int count, MPI_Datatype type, void *result, int result_count,
                       MPI_Datatype result_type, int target, MPI_Aint displacement, int target_count,
                       MPI_Datatype target_type, MPI_Op op, MPI_Win window) {
    bool split = op != MPI_NO_OP && fault_is_in_accumulates();
    int error = PMPI_Get_accumulate(source, count, type, result, result_count, result_type, target,
                                    displacement, target_count, target_type, split ? MPI_NO_OP : op, window);
    return split ? issue_with_fault(UPDATE(op)) : error;
}
