/* What the UCP programs share. They have no MPI and no launcher: a program forks into RANKS processes
 * (2 by default), which trade addresses and keys through pipes. With RANKS=1 it talks to itself. */
#ifndef PEERS_H
#define PEERS_H

#include "../driver.h"

#include <ucp/api/ucp.h>

enum { MOST_RANKS = 4 };

extern ucp_context_h context;
extern ucp_worker_h worker;
extern ucp_ep_h endpoints[MOST_RANKS];

/* Asks for nothing: bytes, and no callback. */
extern const ucp_request_param_t plain;

#define MUST(call) require_ok(call, #call)
void require_ok(ucs_status_t status, const char *call);

/* Lets the worker, or else another process, make progress. */
void progress_on(ucp_worker_h which);
static inline void progress(void) { progress_on(worker); }

/* Tests what a call returned until it is complete, and frees it. */
ucs_status_t finish_on(ucp_worker_h which, ucs_status_ptr_t returned);
static inline ucs_status_t finish(ucs_status_ptr_t returned) { return finish_on(worker, returned); }

static inline void flush_endpoint(int peer) { MUST(finish(ucp_ep_flush_nbx(endpoints[peer], &plain))); }
static inline void flush_worker(void) { MUST(finish(ucp_worker_flush_nbx(worker, &plain))); }

/* Through the pipes, where no recorder sees it. `hear` keeps the worker progressing. */
enum { LONGEST_NOTE = 8192 };
void tell(int peer, const void *note, size_t bytes);
void hear(int peer, void *note, size_t most_bytes);
void meet_outside(void);

/* These only order. They use empty messages whose tags have CONTROL_TAG, or with MEET_OUTSIDE=1 the pipes. */
#define CONTROL_TAG (1ul << 63)
#define WHOLE_TAG (~0ul)
void notify(int peer);
void await(int peer);
void meet(void);

/* On rank 0, waits until the processes that it forked have ended. */
void wait_for_other_ranks(void);

ucp_context_h create_context(void);
ucp_worker_h create_worker(ucp_context_h in, ucs_thread_mode_t mode);
ucp_ep_h connect_to(ucp_worker_h from, const void *address);
/* Tells the address of `mine` to the peer, and connects `mine` to the address that the peer tells. */
ucp_ep_h connect_workers(ucp_worker_h mine, int peer);

#endif
