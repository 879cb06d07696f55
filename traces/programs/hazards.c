/* What programs and their surroundings do that could make a recorder harm them. */
#include "scenario.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 256, ROUNDS = 400 }; /* enough to fill the journal's ring several times */

static void chat(void) {
    static int key;
    int sent[COUNT], received[COUNT];
    for (int round = 0; round < ROUNDS; round++, key += ranks) {
        fill(sent, COUNT, key + rank);
        MPI_Sendrecv(sent, COUNT, MPI_INT, right, 0, received, COUNT, MPI_INT, left, 0, WORLD,
                     MPI_STATUS_IGNORE);
        expect_filled("payload", received, COUNT, key + left);
    }
}

/* Halfway, rank 0 runs the command in MEANWHILE. */
SCENARIO(chatter) {
    chat();
    if (rank == 0 && getenv("MEANWHILE"))
        expect("the command", system(getenv("MEANWHILE")) == 0);
    chat();
}

SCENARIO(forks) {
    for (int child = 0; child < 3; child++) {
        chat();
        int status = 0;
        pid_t pid = fork();
        if (pid == 0 && child == 0)
            exit(7);
        if (pid == 0 && child == 1)
            _exit(7);
        if (pid == 0)
            execl("/bin/sh", "sh", "-c", "exit 7", (char *)NULL);
        expect("the child's status",
               waitpid(pid, &status, 0) == pid && WIFEXITED(status) && WEXITSTATUS(status) == 7);
    }
    chat();
}

static volatile sig_atomic_t alarms, others;

static void count_signal(int number) { number == SIGALRM ? alarms++ : others++; }

static void check_signals_at_exit(void) {
    struct sigaction action;
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigaction(SIGCHLD, NULL, &action);
    if (others || action.sa_handler != count_signal || sigismember(&blocked, SIGCHLD) || wait(NULL) != -1)
        printf("WRONG signals after MPI_Finalize\n");
}

/* The handlers do not restart system calls. */
SCENARIO(signal_handlers) {
    static const int handled[] = {SIGALRM, SIGCHLD, SIGPIPE, SIGXFSZ, SIGBUS, SIGURG};
    for (int i = 0; i < LENGTH(handled); i++)
        sigaction(handled[i], &(struct sigaction){.sa_handler = count_signal}, NULL);
    atexit(check_signals_at_exit);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    chat();
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    expect("alarms", alarms > 0);
}

SCENARIO(lowers_its_file_size_limit) {
    chat();
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 16, 1 << 16});
    chat();
}

static bool is_journal(int descriptor) {
    char link[64], target[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, target, sizeof target - 1) > 0 && strstr(target, ".journal");
}

/* As a program that closes every descriptor and then opens files may do by chance. */
SCENARIO(takes_the_journals_descriptor) {
    FILE *own = tmpfile();
    int taken = 0;
    while (taken < 1024 && !is_journal(taken))
        taken++;
    expect("a journal", taken < 1024 && dup2(fileno(own), taken) == taken);
    chat();
    struct stat file;
    expect("the program's own file", fstat(taken, &file) == 0 && file.st_size == 0);
}

SCENARIO(closes_standard_error) {
    int ends[2];
    expect("a pipe", pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
    signal(SIGPIPE, SIG_DFL);
}

/* Each receive states more room than there is, with a page that cannot be read amid the rest. */
SCENARIO(overstates_its_room) {
    size_t page = getpagesize();
    for (size_t pages = 4; pages <= 1024; pages *= 16) {
        int sent[COUNT],
            *room = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        MPI_Request request;
        expect("the guard", mprotect((char *)room + (pages - 2) * page, page, PROT_NONE) == 0);
        MPI_Irecv(room, pages * page / sizeof(int), MPI_INT, left, 0, WORLD, &request);
        fill(sent, COUNT, rank);
        MPI_Send(sent, COUNT, MPI_INT, right, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_filled("payload", room, COUNT, left);
        munmap(room, pages * page);
    }
}

SCENARIO(three_sizes) {
    static int values[1 << 16];
    for (int count = 16; count <= LENGTH(values); count *= 64) {
        fill(values, count, count + rank);
        if (rank == 0)
            MPI_Send(values, count, MPI_INT, 1, 0, WORLD);
        else if (rank == 1)
            MPI_Recv(values, LENGTH(values), MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* Rank 0 saves RESULT_BYTES to the file RESULT, once the job has made CHATS times about 1 MiB of journal
 * each. */
SCENARIO(saves_its_result) {
    for (int i = 0; i < setting("CHATS", 1); i++)
        chat();
    MPI_Barrier(WORLD);
    if (rank != 0)
        return;
    size_t size = setting("RESULT_BYTES", 0);
    char *result = calloc(size, 1);
    int file = open(getenv("RESULT"), O_WRONLY | O_CREAT, 0600);
    expect("saving the result", pwrite(file, result, size, 0) == (ssize_t)size && close(file) == 0);
    free(result);
}

/* Open MPI attaches at most 64 runs of pages to a window, so these must stay close together on the heap. */
SCENARIO(attaches_small_blocks) {
    enum { BLOCKS = 250, SIZE = 16 };
    void *blocks[BLOCKS];
    MPI_Win window;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    for (int i = 0; i < BLOCKS; i++) {
        MPI_Alloc_mem(SIZE, MPI_INFO_NULL, &blocks[i]);
        MPI_Win_attach(window, blocks[i], SIZE);
        MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
        MPI_Win_unlock(rank, window);
    }
    for (int i = 0; i < BLOCKS; i++)
        MPI_Win_detach(window, blocks[i]);
    MPI_Win_free(&window);
    chat();
}

static long peak_kibibytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* One epoch without a flush, in which a few gets are pending at any time. */
SCENARIO(waits_for_each_get) {
    enum { GETS = 10000, PENDING = 4, MOST_GROWTH_KIBIBYTES = 6 << 10 };
    int *exposed, got[PENDING];
    MPI_Request requests[PENDING];
    MPI_Win window;
    MPI_Win_allocate(COUNT * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &exposed, &window);
    MPI_Win_lock_all(0, window);
    long before = peak_kibibytes();
    for (int i = 0; i < GETS; i++) {
        if (i >= PENDING)
            MPI_Wait(&requests[i % PENDING], MPI_STATUS_IGNORE);
        MPI_Rget(&got[i % PENDING], 1, MPI_INT, right, 0, 1, MPI_INT, window, &requests[i % PENDING]);
    }
    MPI_Waitall(PENDING, requests, (MPI_Status[PENDING]){0});
    expect("memory", peak_kibibytes() - before < MOST_GROWTH_KIBIBYTES);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static jmp_buf recovery;

static void jump_out(MPI_Comm *comm, int *error, ...) {
    (void)comm, (void)error;
    longjmp(recovery, 1);
}

/* Leaves MPI_Send as a C++ exception would, and then reuses the buffer. */
static void recover_from_failed_send(void) {
    static int value;
    MPI_Errhandler handler;
    chat();
    MPI_Comm_create_errhandler(jump_out, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    if (setjmp(recovery) == 0)
        MPI_Send(&value, 1, MPI_INT, ranks, 0, WORLD);
    value++;
}

SCENARIO(jumps_out_of_a_call) {
    recover_from_failed_send();
    MPI_Barrier(WORLD);
}

/* The next call is deeper in the stack than the one that failed, whose frame is overwritten by then. */
SCENARIO(jumps_out_and_goes_deeper) {
    recover_from_failed_send();
    int large[16 * COUNT * ranks];
    fill(large, LENGTH(large), 0);
    MPI_Bcast(large, 1, MPI_INT, 0, WORLD);
}

static _Noreturn void exit_early(void) {
    printf("RIGHT rank %d\n", rank);
    exit(0);
}

/* To be linked with tools/finalizer.c. */
SCENARIO(leaves_finalizing_to_a_library) {
    chat();
    exit_early();
}

#ifdef HAS_MPI_4
/* The second session is used once the world and the first session have ended. */
SCENARIO(outlives_the_world) {
    MPI_Session first, second;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &first);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &second);
    MPI_Finalize();
    MPI_Session_finalize(&first);
    MPI_Group_from_session_pset(second, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "late", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &(int){rank}, 1, MPI_INT, MPI_SUM, comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&second);
    exit_early();
}
#endif
