/* A faulty provider between the recorder and libfabric. Whatever its fault, it does as cxi does: a new
 * endpoint has stubs in its tables, and gets the real ones in fi_enable. It serves one provider in a process.
 *
 *     ofi-late-tables    nothing else
 *     ofi-drop-offset    a send or a tagged receive starts at the base of its MPI_Alloc_mem block
 *     ofi-overtake       the two halves of an aligned array, sent in turn, arrive in the other order
 *     ofi-flip-bit       a send or a write of FAULTY_SIZE bytes has one bit changed
 *     ofi-wrong-cq-data  remote CQ data has one bit changed
 *
 * accesses.c has the other faults of reads, writes and atomics. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdint.h>
#include <string.h>

#include "provider.h"

static struct allocation {
    char *base;
    size_t size;
    struct allocation *next;
} * allocations;

int MPI_Alloc_mem(size_t size, void *info, char **base) {
    __typeof__(&MPI_Alloc_mem) next = dlsym(RTLD_NEXT, "PMPI_Alloc_mem");
    int error = next(size, info, base);
    allocations = fault_copy(&(struct allocation){*base, size, allocations}, sizeof *allocations);
    return error;
}

static void *place(const void *bytes) {
    for (struct allocation *known = allocations; known && fault_is("ofi-drop-offset"); known = known->next)
        if ((uintptr_t)bytes - (uintptr_t)known->base < known->size)
            return known->base;
    return (void *)bytes;
}

uint64_t remote_data(uint64_t data) { return fault_is("ofi-wrong-cq-data") ? data ^ FLIPPED_BIT : data; }

const void *source(const void *bytes, size_t size) {
    if (fault_is("ofi-overtake"))
        return (const void *)((uintptr_t)bytes ^ size);
    if (!fault_is("ofi-flip-bit") || (long)size != fault_parameter("FAULTY_SIZE", -1))
        return place(bytes);
    void *copy = fault_copy(bytes, size);
    fault_flip_bit(copy, size);
    return copy;
}

static struct fi_ops_fabric *real_fabric, our_fabric;
static struct fi_ops_domain *real_domain, our_domain;
static struct fi_ops *real_common, our_common;
static struct fi_ops_msg *real_messages, our_messages, stub_messages;
static struct fi_ops_tagged *real_tagged, our_tagged, stub_tagged;

static ssize_t send_untagged(struct fid_ep *ep, const void *bytes, size_t size, void *descriptor,
                             fi_addr_t to, void *context) {
    return real_messages->send(ep, source(bytes, size), size, descriptor, to, context);
}

static ssize_t send_tagged(struct fid_ep *ep, const void *bytes, size_t size, void *descriptor, fi_addr_t to,
                           uint64_t tag, void *context) {
    return real_tagged->send(ep, source(bytes, size), size, descriptor, to, tag, context);
}

static ssize_t send_with_data(struct fid_ep *ep, const void *bytes, size_t size, void *descriptor,
                              uint64_t data, fi_addr_t to, uint64_t tag, void *context) {
    return real_tagged->senddata(ep, source(bytes, size), size, descriptor, remote_data(data), to, tag,
                                 context);
}

static ssize_t receive_tagged(struct fid_ep *ep, void *bytes, size_t size, void *descriptor, fi_addr_t from,
                              uint64_t tag, uint64_t ignore, void *context) {
    return real_tagged->recv(ep, place(bytes), size, descriptor, from, tag, ignore, context);
}

static ssize_t refuse(void) { return -FI_EOPBADSTATE; }

void fill_with_stubs(void *table, size_t size) {
    void *stub = refuse;
    memcpy(table, &size, sizeof size);
    for (size_t at = sizeof size; at < size; at += sizeof stub)
        memcpy((char *)table + at, &stub, sizeof stub);
}

static int control(struct fid *fid, int command, void *argument) {
    struct fid_ep *ep = (struct fid_ep *)fid;
    if (command != FI_ENABLE)
        return real_common->control(fid, command, argument);
    ep->msg = real_messages, ep->tagged = real_tagged;
    accesses_restore(ep);
    int error = real_common->control(fid, command, argument);
    accesses_install(ep);
    real_messages = ep->msg, real_tagged = ep->tagged;
    our_messages = *real_messages, our_tagged = *real_tagged;
    our_messages.send = send_untagged, our_tagged.send = send_tagged, our_tagged.senddata = send_with_data;
    our_tagged.recv = receive_tagged;
    ep->msg = &our_messages, ep->tagged = &our_tagged;
    return error;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **made,
                         void *context) {
    int error = real_domain->endpoint(domain, info, made, context);
    if (error)
        return error;
    struct fid_ep *ep = *made;
    real_common = ep->fid.ops, real_messages = ep->msg, real_tagged = ep->tagged;
    accesses_stub(ep);
    our_common = *real_common;
    our_common.control = control;
    fill_with_stubs(&stub_messages, sizeof stub_messages);
    fill_with_stubs(&stub_tagged, sizeof stub_tagged);
    ep->fid.ops = &our_common, ep->msg = &stub_messages, ep->tagged = &stub_tagged;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **made,
                       void *context) {
    int mode = info->domain_attr->mr_mode;
    info->domain_attr->mr_mode &= ~FI_MR_ENDPOINT;
    int error = real_fabric->domain(fabric, info, made, context);
    info->domain_attr->mr_mode = mode;
    if (error)
        return error;
    if (mode & FI_MR_ENDPOINT)
        regions_install(*made);
    real_domain = (*made)->ops;
    our_domain = *real_domain;
    our_domain.endpoint = open_endpoint;
    (*made)->ops = &our_domain;
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **made, void *context) {
    static int depth; /* rxm opens the provider beneath it */
    __typeof__(&fi_fabric) next = dlvsym(RTLD_NEXT, "fi_fabric", "FABRIC_1.1");
    depth++;
    int error = next(attributes, made, context);
    depth--;
    if (error || depth > 0 || fault_is("ofi-socket-bit"))
        return error;
    real_fabric = (*made)->ops;
    our_fabric = *real_fabric;
    our_fabric.domain = open_domain;
    (*made)->ops = &our_fabric;
    return 0;
}
