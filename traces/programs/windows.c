/* Every one-sided operation under every synchronisation. Each scenario is one kind of window. Every rank
 * works on the window of the rank to its right. */
#include "window.h"

enum { COUNT = 8 };

/* Each operation has a slot of the window to itself. */
enum slot {
    PUT,
    GET,
    ACCUMULATE,
    GET_ACCUMULATE,
    FETCH_AND_OP,
    SWAP,
    RPUT,
    RGET,
    RACCUMULATE,
    RGET_ACCUMULATE,
    SLOTS
};

static int operands[SLOTS][COUNT], fetched[SLOTS][COUNT], expected;
static bool with_requests;

/* A dynamic window is addressed in bytes from zero. */
static MPI_Aint target_start, target_unit;

static MPI_Aint place(enum slot slot) { return target_start + slot * COUNT * target_unit; }
static int old_value(int owner, enum slot slot, int i) { return pattern(owner, slot * COUNT + i); }
static int operand(int origin, enum slot slot, int i) { return old_value(ranks + origin, slot, i); }

#define FROM(slot) operands[slot], COUNT, MPI_INT
#define INTO(slot) fetched[slot], COUNT, MPI_INT
#define AT(slot) right, place(slot), COUNT, MPI_INT

static void operate(void) {
    MPI_Put(FROM(PUT), AT(PUT), window);
    MPI_Get(INTO(GET), AT(GET), window);
    MPI_Accumulate(FROM(ACCUMULATE), AT(ACCUMULATE), MPI_SUM, window);
    MPI_Get_accumulate(FROM(GET_ACCUMULATE), INTO(GET_ACCUMULATE), AT(GET_ACCUMULATE), MPI_SUM, window);
    MPI_Fetch_and_op(operands[FETCH_AND_OP], fetched[FETCH_AND_OP], MPI_INT, right, place(FETCH_AND_OP),
                     MPI_SUM, window);
    MPI_Compare_and_swap(operands[SWAP], &expected, fetched[SWAP], MPI_INT, right, place(SWAP), window);
}

static void operate_with_requests(void) {
    MPI_Request requests[4];
    MPI_Status statuses[4];
    with_requests = true;
    operate();
    MPI_Rput(FROM(RPUT), AT(RPUT), window, &requests[0]);
    MPI_Rget(INTO(RGET), AT(RGET), window, &requests[1]);
    MPI_Raccumulate(FROM(RACCUMULATE), AT(RACCUMULATE), MPI_SUM, window, &requests[2]);
    MPI_Rget_accumulate(FROM(RGET_ACCUMULATE), INTO(RGET_ACCUMULATE), AT(RGET_ACCUMULATE), MPI_SUM, window,
                        &requests[3]);
    MPI_Waitall(4, requests, statuses);
    blank(operands[RPUT], COUNT);
}

static void reuse_operands(void) { blank(&operands[0][0], SLOTS * COUNT); }

static void by_fence(void) {
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    operate();
    MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED, window);
}

static void by_post_and_wait(void) {
    post_and_start();
    operate();
    complete_and_wait();
}

static void by_post_and_test(void) {
    post_and_start();
    operate();
    MPI_Win_complete(window);
    reuse_operands();
    for (int done = 0; !done;)
        MPI_Win_test(window, &done);
}

static void by_exclusive_lock(void) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, window);
    operate_with_requests();
    MPI_Win_unlock(right, window);
}

static void by_shared_lock(void) {
    MPI_Win_lock(MPI_LOCK_SHARED, right, MPI_MODE_NOCHECK, window);
    operate_with_requests();
    MPI_Win_flush_local(right, window);
    reuse_operands();
    MPI_Win_flush(right, window);
    MPI_Win_unlock(right, window);
}

static void by_lock_all(void) {
    MPI_Win_lock_all(0, window);
    operate_with_requests();
    MPI_Win_flush_local_all(window);
    reuse_operands();
    MPI_Win_flush_all(window);
    MPI_Barrier(WORLD);
    MPI_Win_sync(window);
    MPI_Win_unlock_all(window);
}

static void expect_slot(enum slot slot) {
    bool one_word = slot == FETCH_AND_OP || slot == SWAP, reads_only = slot == GET || slot == RGET;
    bool replaces = slot == PUT || slot == RPUT || slot == SWAP;
    bool fetches = reads_only || one_word || slot == GET_ACCUMULATE || slot == RGET_ACCUMULATE;
    for (int i = 0; i < (one_word ? 1 : COUNT); i++) {
        int want = (replaces ? 0 : old_value(rank, slot, i)) + (reads_only ? 0 : operand(left, slot, i));
        expect("window", exposed[slot * COUNT + i] == want);
        expect("fetched value", fetched[slot][i] == (fetches ? old_value(right, slot, i) : BLANK));
    }
}

static void run_epoch(void (*epoch)(void)) {
    renew_patterns();
    with_requests = false;
    fill(&operands[0][0], SLOTS * COUNT, ranks + rank);
    blank(&fetched[0][0], SLOTS * COUNT);
    expected = old_value(right, SWAP, 0);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    fill(exposed, SLOTS * COUNT, rank);
    MPI_Win_unlock(rank, window);
    MPI_Barrier(WORLD);
    epoch();
    settle();
    for (enum slot slot = 0; slot < (with_requests ? SLOTS : RPUT); slot++)
        expect_slot(slot);
}

static void run_epochs(MPI_Aint start, MPI_Aint unit) {
    void (*epochs[])(void) = {by_fence,          by_post_and_wait, by_post_and_test,
                              by_exclusive_lock, by_shared_lock,   by_lock_all};
    target_start = start;
    target_unit = unit;
    for (int i = 0; i < LENGTH(epochs); i++)
        run_epoch(epochs[i]);
}

static _Alignas(64) int own_memory[WINDOW_INTS];

WINDOW_SCENARIO(allocated) { run_epochs(0, 1); }

SCENARIO(created) {
    exposed = own_memory;
    MPI_Win_create(exposed, sizeof own_memory, 1, MPI_INFO_NULL, WORLD, &window);
    run_epochs(0, sizeof(int));
    MPI_Win_free(&window);
}

SCENARIO(shared) {
    MPI_Win_allocate_shared(sizeof own_memory, sizeof(int), MPI_INFO_NULL, WORLD, &exposed, &window);
    run_epochs(0, 1);
    MPI_Win_free(&window);
}

SCENARIO(dynamic) {
    MPI_Aint address;
    exposed = own_memory;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, exposed, sizeof own_memory);
    MPI_Get_address(exposed, &address);
    MPI_Sendrecv_replace(&address, 1, MPI_AINT, left, 0, right, 0, WORLD, MPI_STATUS_IGNORE);
    run_epochs(address, sizeof(int));
    MPI_Win_detach(window, exposed);
    MPI_Win_free(&window);
}
