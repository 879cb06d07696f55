/* Two processes with an endpoint each, on the provider that PROVIDER names. FORMAT is that of the queue's
 * entries, and the other variables in fabric.c choose the kind of endpoint. */
#ifndef PROGRAMS_FABRIC_H
#define PROGRAMS_FABRIC_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "../driver.h"

extern struct fid_domain *domain;
extern struct fid_ep *sender, *receiver;
extern fi_addr_t peer;
extern bool addresses_are_virtual;
/* The endpoint's flags, for the calls that take their own. */
extern uint64_t call_flags;
/* NULL unless COUNT_REMOTE_WRITES is set. */
extern struct fid_cntr *remote_writes;

void require(const char *call, long result);

/* Reads the queue once. */
void progress(void);

/* Waits until so many more entries have come, errors included. */
void await(int count);

/* The same for this process's sends and accesses alone, and for all else. With COUNTERS the first have no
 * entries, and nor have the receives of tell. An inject call is then counted too. */
void await_own(int count);
void await_incoming(int count);
void await_injected(void);

/* Exchanges a message with the peer; or with PIPE, is meet. */
void tell(void);

/* Returns once the peer has called it too. It uses no fabric, but keeps this one moving. */
void meet(void);

/* Gives the peer a word and returns the peer's. */
uint64_t exchange(uint64_t word);

/* The latest entry of a receive or of a peer's write, with as much as its format has, and the latest error.
 */
extern struct fi_cq_tagged_entry received;
extern int last_error;

/* A context that no pending operation has. */
void *context(void);

#define POST(call)                                                                                           \
    for (long result_ = (call); result_ != 0; result_ = (call))                                              \
    result_ == -FI_EAGAIN ? progress() : require(#call, result_)

#endif
