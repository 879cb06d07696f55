/* Programs that unmap what the recorder reads, while they do as they like with SIGSEGV and SIGBUS. */
#include "scenario.h"

#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
extern sighandler_t bsd_signal(int number, sighandler_t handler);

enum { PAGE = 4096, COUNT = 8, LONGER_THAN_A_PAUSE_US = 110000 };

__attribute__((constructor)) static void ask_for_threads(void) { thread_level = MPI_THREAD_FUNNELED; }

static int *map(void) { return mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

/* The source is unmapped once it has arrived, but before its request is completed. */
static void send_and_unmap(void (*meanwhile)(void)) {
    int *source = map(), received[COUNT];
    MPI_Request request;
    usleep(LONGER_THAN_A_PAUSE_US);
    fill(source, COUNT, 0);
    MPI_Isend(source, COUNT, MPI_INT, rank, 0, WORLD, &request);
    MPI_Recv(received, COUNT, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    munmap(source, PAGE);
    if (meanwhile)
        meanwhile();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_filled("the message", received, COUNT, 0);
}

static void chat(void) {
    int *memory = map();
    MPI_Sendrecv(memory, COUNT, MPI_INT, rank, 0, memory + COUNT, COUNT, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void must_not_run(int number) {
    printf("WRONG the program's handler got signal %d\n", number);
    _exit(1);
}

static void set_with_sigaction(void) { sigaction(SIGSEGV, &(struct sigaction){.sa_handler = must_not_run}, NULL); }
static void set_with_signal(void) { signal(SIGSEGV, must_not_run); }
static void set_to_default(void) { __sysv_signal(SIGSEGV, SIG_DFL); }
static void ignore(void) { signal(SIGSEGV, SIG_IGN); }
static void ignore_the_old_way(void) { sigignore(SIGSEGV); }

SCENARIO(sets_handlers) {
    send_and_unmap(ignore_the_old_way);
    send_and_unmap(set_with_sigaction);
    send_and_unmap(set_with_signal);
    send_and_unmap(ignore);
    send_and_unmap(set_to_default);
}

static sigset_t all, earlier;
static void block_in_process(void) { sigprocmask(SIG_BLOCK, &all, &earlier); }
static void block_in_thread(void) { pthread_sigmask(SIG_BLOCK, &all, &earlier); }

static void hold(void) { sighold(SIGSEGV); }
static void block_the_old_way(void) { sigblock(~0); }
static void set_mask_the_old_way(void) { sigsetmask(~0); }

static void block_unseen(void) {
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &earlier, _NSIG / 8);
    usleep(2000);
}

SCENARIO(blocks_signals) {
    void (*const ways[])(void) = {block_in_process, block_in_thread, block_unseen, hold, block_the_old_way, set_mask_the_old_way};
    sigfillset(&all);
    for (int i = 0; i < LENGTH(ways); i++) {
        send_and_unmap(ways[i]);
        sigprocmask(SIG_SETMASK, &earlier, NULL);
    }
}

SCENARIO(sees_its_own_handlers) {
    struct sigaction action;
    signal(SIGBUS, must_not_run);
    set_with_sigaction();
    chat();
    expect("sigaction", sigaction(SIGSEGV, NULL, &action) == 0 && action.sa_handler == must_not_run);
    chat();
    expect("signal", signal(SIGBUS, SIG_DFL) == must_not_run);

    sighandler_t (*const ways[])(int, sighandler_t) = {sigset, bsd_signal, sysv_signal, ssignal};
    for (int i = 0; i < LENGTH(ways); i++) {
        chat();
        expect("a relative of signal", ways[i](SIGSEGV, must_not_run) == must_not_run);
    }
    chat();
    siginterrupt(SIGSEGV, true);
    expect("siginterrupt", sigaction(SIGSEGV, NULL, &action) == 0 && !(action.sa_flags & SA_RESTART));
}

SCENARIO(keeps_its_rounding) {
    fesetround(FE_UPWARD);
    send_and_unmap(NULL);
    expect("the rounding", fegetround() == FE_UPWARD);
    fesetround(FE_TONEAREST);
}

static atomic_bool done;

static void *set_again_and_again(void *unused) {
    while (!done)
        expect("the old handler", signal(SIGSEGV, must_not_run) == must_not_run);
    return unused;
}

SCENARIO(a_thread_sets_handlers) {
    pthread_t thread;
    set_with_signal();
    pthread_create(&thread, NULL, set_again_and_again, NULL);
    for (int round = 0; round < 200; round++)
        chat();
    send_and_unmap(NULL);
    done = true;
    pthread_join(thread, NULL);
}

/* Each of the remaining scenarios makes the recorder give up its handler for good. */

static volatile int *protected;
static volatile sig_atomic_t handled;
static char alternate_stack[1 << 16];

static void unprotect(int number, siginfo_t *info, void *context) {
    (void)context;
    char here;
    bool is_on_its_stack = &here > alternate_stack && &here < alternate_stack + sizeof alternate_stack;
    expect("the fault", number == SIGSEGV && info->si_addr == protected && info->si_code == SEGV_ACCERR && is_on_its_stack);
    mprotect((void *)protected, PAGE, PROT_READ | PROT_WRITE);
    handled++;
}

SCENARIO(handles_its_own_faults) {
    protected = map();
    sigaltstack(&(stack_t){.ss_sp = alternate_stack, .ss_size = sizeof alternate_stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
    for (int round = 1; round <= 3; round++) {
        chat();
        mprotect((void *)protected, PAGE, PROT_NONE);
        *protected = round;
        expect("one signal for each fault", handled == round);
    }
    send_and_unmap(NULL);
}

static void expect_child_to_die(int number, bool is_sent) {
    int status = 0;
    chat();
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        alarm(10);
        if (is_sent)
            raise(number);
        else
            *protected = 1;
        _exit(0);
    }
    expect("the child's end", waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == number);
}

SCENARIO(still_crashes) {
    signal(SIGSEGV, SIG_DFL);
    signal(SIGBUS, SIG_DFL);
    expect_child_to_die(SIGSEGV, false);
    expect_child_to_die(SIGSEGV, true);
    expect_child_to_die(SIGBUS, true);
}

static struct sigaction replaced;

static void pass_on(int number, siginfo_t *info, void *context) {
    if (replaced.sa_flags & SA_SIGINFO)
        replaced.sa_sigaction(number, info, context);
    else
        signal(number, SIG_DFL);
}

static void set_unseen(void) {
    __typeof__(&sigaction) direct = dlsym(dlopen("libc.so.6", RTLD_LAZY), "sigaction");
    direct(SIGSEGV, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &replaced);
    usleep(2000);
}

SCENARIO(sets_a_handler_unseen) {
    signal(SIGSEGV, SIG_DFL);
    send_and_unmap(set_unseen);
    expect_child_to_die(SIGSEGV, false);
}
