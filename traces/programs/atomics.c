/* Ranks contend for words on rank 0. ROUNDS comes from the environment. */
#include "window.h"

enum { OWNER = 0 };

static int rounds(void) { return setting("ROUNDS", 40); }

static int total_of(int mine) {
    MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_INT, MPI_SUM, WORLD);
    return mine;
}

static int fetch_and_op(int operand, int target, int word, MPI_Op op) {
    int old;
    MPI_Fetch_and_op(&operand, &old, MPI_INT, target, word, op, window);
    MPI_Win_flush(target, window);
    return old;
}

static int load(int target, int word) { return fetch_and_op(0, target, word, MPI_NO_OP); }

static void update(int operand, int target, int word, MPI_Op op) {
    MPI_Accumulate(&operand, 1, MPI_INT, target, word, 1, MPI_INT, op, window);
    MPI_Win_flush(target, window);
}

static bool swap_if(int expected, int desired, int word) {
    int old;
    MPI_Compare_and_swap(&desired, &expected, &old, MPI_INT, OWNER, word, window);
    MPI_Win_flush(OWNER, window);
    return old == expected;
}

/* Every rank takes a turn in each round, all in one passive epoch. */
static void contend(void (*turn)(int round)) {
    MPI_Win_lock_all(0, window);
    for (int round = 0, last = rounds(); round < last; round++)
        turn(round);
    MPI_Win_unlock_all(window);
    settle();
}

static void expect_every_turn_counted(int word) {
    if (rank == OWNER)
        expect("count", exposed[word] == BLANK + ranks * rounds());
}

static void take_ticket(int round) { expect("ticket", fetch_and_op(1, OWNER, 0, MPI_SUM) >= BLANK + round); }

WINDOW_SCENARIO(counter) {
    contend(take_ticket);
    expect_every_turn_counted(0);
}

static void post_or_fetch(int round) {
    if ((round + rank) % 2)
        update(1, OWNER, 0, MPI_SUM);
    else
        take_ticket(round);
}

WINDOW_SCENARIO(posted_and_fetching) {
    contend(post_or_fetch);
    expect_every_turn_counted(0);
}

static void stand_for_election(int round) { expect("winners", total_of(swap_if(BLANK, rank, round)) == 1); }

WINDOW_SCENARIO(elections) { contend(stand_for_election); }

/* A plain read, add and write of `word`, which only a lock makes safe. */
static void increment_unprotected(int word) {
    int value;
    MPI_Get(&value, 1, MPI_INT, OWNER, word, 1, MPI_INT, window);
    MPI_Win_flush(OWNER, window);
    value++;
    MPI_Put(&value, 1, MPI_INT, OWNER, word, 1, MPI_INT, window);
    MPI_Win_flush(OWNER, window);
}

enum { TAIL, NEXT, GRANTED, PROTECTED = 16 };

/* Mellor-Crummey and Scott's queue lock. BLANK means nobody. */
static void acquire_queue_lock(void) {
    update(BLANK, rank, NEXT, MPI_REPLACE);
    update(false, rank, GRANTED, MPI_REPLACE);
    int ahead = fetch_and_op(rank, OWNER, TAIL, MPI_REPLACE);
    if (ahead == BLANK)
        return;
    update(rank, ahead, NEXT, MPI_REPLACE);
    while (!load(rank, GRANTED))
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &ahead, MPI_STATUS_IGNORE);
}

static void release_queue_lock(void) {
    if (swap_if(rank, BLANK, TAIL))
        return;
    int next, arrived;
    while ((next = load(rank, NEXT)) == BLANK)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &arrived, MPI_STATUS_IGNORE);
    update(true, next, GRANTED, MPI_REPLACE);
}

static void increment_under_queue_lock(int round) {
    (void)round;
    if (!mistake)
        acquire_queue_lock();
    increment_unprotected(PROTECTED);
    if (!mistake)
        release_queue_lock();
}

WINDOW_SCENARIO(queue_lock) {
    contend(increment_under_queue_lock);
    expect_every_turn_counted(PROTECTED);
}

WINDOW_SCENARIO(exclusive_locks) {
    for (int round = 0; round < rounds(); round++) {
        MPI_Win_lock(mistake ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, OWNER, 0, window);
        increment_unprotected(PROTECTED);
        MPI_Win_unlock(OWNER, window);
    }
    settle();
    expect_every_turn_counted(PROTECTED);
}

/* Rank 1 replaces a word twice in one epoch. The second value stays, unless the window waives the order. */
static void replace_twice(const char *ordering, bool second_stays) {
    MPI_Info info;
    int values[2];
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", ordering);
    open_window_with(info);
    MPI_Info_free(&info);
    fill(values, 2, 0);
    MPI_Win_fence(0, window);
    for (int i = 0; rank == 1 && i < 2; i++)
        MPI_Accumulate(&values[i], 1, MPI_INT, OWNER, 0, 1, MPI_INT, MPI_REPLACE, window);
    MPI_Win_fence(0, window);
    if (rank == OWNER)
        expect("word", exposed[0] == values[1] || (!second_stays && exposed[0] == values[0]));
    MPI_Win_free(&window);
}

SCENARIO(ordered_replacements) { replace_twice("rar,raw,war,waw", true); }
SCENARIO(unordered_replacements) { replace_twice("none", false); }
