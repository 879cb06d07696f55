#ifndef FAULTY_PROVIDER_H
#define FAULTY_PROVIDER_H

#include <rdma/fi_endpoint.h>

#include "../fault.h"

#pragma GCC visibility push(hidden)

/* What is sent in place of the program's. */
const void *source(const void *bytes, size_t size);
uint64_t remote_data(uint64_t data);

void fill_with_stubs(void *table, size_t size);

/* An endpoint's tables of accesses when it is new, while it is being enabled, and afterwards. */
void accesses_stub(struct fid_ep *ep);
void accesses_restore(struct fid_ep *ep);
void accesses_install(struct fid_ep *ep);

/* Gives a domain FI_MR_ENDPOINT, as cxi has it: a region has no key until it is enabled. */
void regions_install(struct fid_domain *domain);

#pragma GCC visibility pop

#endif
