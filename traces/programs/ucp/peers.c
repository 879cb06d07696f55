#include "peers.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

ucp_context_h context;
ucp_worker_h worker;
ucp_ep_h endpoints[MOST_RANKS];
const ucp_request_param_t plain;

enum { READ_END, WRITE_END };
static int pipes[MOST_RANKS][MOST_RANKS][2]; /* by sender, then receiver */
static pid_t children[MOST_RANKS];
static bool meeting_outside;

void require_ok(ucs_status_t status, const char *call) {
    if (status != UCS_OK)
        give_up(call, ucs_status_string(status));
}

void progress_on(ucp_worker_h which) {
    if (ucp_worker_progress(which) == 0)
        sched_yield();
}

ucs_status_t finish_on(ucp_worker_h which, ucs_status_ptr_t returned) {
    if (!UCS_PTR_IS_PTR(returned))
        return UCS_PTR_STATUS(returned);
    ucs_status_t status;
    while ((status = ucp_request_check_status(returned)) == UCS_INPROGRESS)
        progress_on(which);
    ucp_request_free(returned);
    return status;
}

void tell(int peer, const void *note, size_t bytes) {
    if (send(pipes[rank][peer][WRITE_END], note, bytes, 0) < 0)
        give_up("cannot write to a pipe", strerror(errno));
}

void hear(int peer, void *note, size_t most_bytes) {
    while (recv(pipes[peer][rank][READ_END], note, most_bytes, MSG_DONTWAIT) < 0)
        progress();
}

void meet_outside(void) {
    char nothing = 0;
    for (int peer = 0; peer < ranks; peer++)
        tell(peer, &nothing, 1);
    for (int peer = 0; peer < ranks; peer++)
        hear(peer, &nothing, 1);
}

void notify(int peer) {
    if (meeting_outside)
        tell(peer, "", 1);
    else
        MUST(finish(ucp_tag_send_nbx(endpoints[peer], NULL, 0, CONTROL_TAG | rank, &plain)));
}

void await(int peer) {
    char nothing;
    if (meeting_outside)
        hear(peer, &nothing, 1);
    else
        MUST(finish(ucp_tag_recv_nbx(worker, NULL, 0, CONTROL_TAG | peer, WHOLE_TAG, &plain)));
}

void meet(void) {
    for (int step = 1; step < ranks; step++)
        notify((rank + step) % ranks);
    for (int step = 1; step < ranks; step++)
        await((rank + step) % ranks);
}

ucp_context_h create_context(void) {
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                                       UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64,
                           .mt_workers_shared = 1};
    ucp_context_h created;
    MUST(ucp_init(&params, NULL, &created));
    return created;
}

ucp_worker_h create_worker(ucp_context_h in, ucs_thread_mode_t mode) {
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE, .thread_mode = mode};
    ucp_worker_h created;
    MUST(ucp_worker_create(in, &params, &created));
    return created;
}

ucp_ep_h connect_to(ucp_worker_h from, const void *address) {
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    ucp_ep_h endpoint;
    MUST(ucp_ep_create(from, &params, &endpoint));
    return endpoint;
}

ucp_ep_h connect_workers(ucp_worker_h mine, int peer) {
    ucp_worker_attr_t own = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    MUST(ucp_worker_query(mine, &own));
    tell(peer, own.address, own.address_length);
    ucp_worker_release_address(mine, own.address);
    char address[LONGEST_NOTE];
    hear(peer, address, sizeof address);
    return connect_to(mine, address);
}

static void end_if_a_rank_failed(int signal, siginfo_t *child, void *unused) {
    (void)signal, (void)unused;
    if (child->si_code != CLD_EXITED || child->si_status != 0)
        _exit(2);
}

static void fork_ranks(void) {
    for (int from = 0; from < ranks; from++)
        for (int to = 0; to < ranks; to++)
            if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pipes[from][to]) != 0)
                give_up("cannot create a pipe", strerror(errno));
    struct sigaction on_child = {.sa_sigaction = end_if_a_rank_failed,
                                 .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP};
    sigaction(SIGCHLD, &on_child, NULL);
    for (int child = 1; child < ranks && rank == 0; child++) {
        children[child] = fork();
        if (children[child] < 0)
            give_up("cannot fork", strerror(errno));
        if (children[child] == 0) {
            rank = child;
            prctl(PR_SET_PDEATHSIG, SIGKILL);
        }
    }
}

void join_job(int *argc, char ***argv) {
    (void)argc;
    ranks = setting("RANKS", 2);
    if (ranks < 1 || ranks > MOST_RANKS)
        give_up("RANKS is out of range for", **argv);
    meeting_outside = setting("MEET_OUTSIDE", 0);
    fork_ranks();
    context = create_context();
    worker = create_worker(context, UCS_THREAD_MODE_SINGLE);
    for (int peer = 0; peer < ranks; peer++)
        endpoints[peer] = connect_workers(worker, peer);
    flush_worker();
    meet_outside();
}

void wait_for_other_ranks(void) {
    for (int child = 1; child < ranks && rank == 0; child++)
        waitpid(children[child], NULL, 0);
}

void leave_job(void) {
    flush_worker();
    meet_outside();
    for (int peer = 0; peer < ranks; peer++)
        finish(ucp_ep_close_nbx(endpoints[peer], &plain));
    meet_outside();
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    wait_for_other_ranks();
}
