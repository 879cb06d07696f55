/* The faulty provider's reads, writes and atomics. The first two faults strike those of FAULTY_SIZE bytes.
 *
 *     ofi-remote-base    a write or a read goes to the start of its region, if addresses are offsets
 *     ofi-late-write     a write completes with only its last byte there; the next fi_readv delivers the rest
 *     ofi-misread-type   doubles are added as integers
 *     ofi-add-twice      a sum of 64-bit integers has its operand doubled */
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "provider.h"

static struct fi_ops_rma *real_rma, our_rma, stub_rma;
static struct fi_ops_atomic *real_atomics, our_atomics, stub_atomics;

struct write {
    const char *bytes;
    size_t size;
    uint64_t address, key;
};

static struct write held;

static bool strikes(const char *fault, size_t size) {
    return fault_is(fault) && (long)size == fault_parameter("FAULTY_SIZE", -1);
}

static struct write damage(const void *bytes, size_t size, uint64_t address, uint64_t key) {
    if (!strikes("ofi-late-write", size))
        return (struct write){source(bytes, size), size, strikes("ofi-remote-base", size) ? 0 : address, key};
    held = (struct write){fault_copy(bytes, size), size, address, key};
    return (struct write){held.bytes + size - 1, 1, address + size - 1, key};
}

static ssize_t write_plain(struct fid_ep *ep, const void *bytes, size_t size, void *descriptor, fi_addr_t to,
                           uint64_t address, uint64_t key, void *context) {
    struct write sent = damage(bytes, size, address, key);
    return real_rma->write(ep, sent.bytes, sent.size, descriptor, to, sent.address, key, context);
}

static ssize_t write_with_data(struct fid_ep *ep, const void *bytes, size_t size, void *descriptor,
                               uint64_t data, fi_addr_t to, uint64_t address, uint64_t key, void *context) {
    struct write sent = damage(bytes, size, address, key);
    return real_rma->writedata(ep, sent.bytes, sent.size, descriptor, remote_data(data), to, sent.address,
                               key, context);
}

static ssize_t inject(struct fid_ep *ep, const void *bytes, size_t size, fi_addr_t to, uint64_t address,
                      uint64_t key) {
    struct write sent = damage(bytes, size, address, key);
    return real_rma->inject(ep, sent.bytes, sent.size, to, sent.address, key);
}

static ssize_t write_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags) {
    if (message->iov_count != 1 || message->rma_iov_count != 1)
        return real_rma->writemsg(ep, message, flags);
    const struct iovec *given = message->msg_iov;
    struct write sent =
        damage(given->iov_base, given->iov_len, message->rma_iov->addr, message->rma_iov->key);
    struct fi_msg_rma changed = *message;
    changed.msg_iov = &(struct iovec){(void *)sent.bytes, sent.size};
    changed.rma_iov = &(struct fi_rma_iov){sent.address, sent.size, sent.key};
    return real_rma->writemsg(ep, &changed, flags);
}

static ssize_t read_plain(struct fid_ep *ep, void *bytes, size_t size, void *descriptor, fi_addr_t from,
                          uint64_t address, uint64_t key, void *context) {
    address = strikes("ofi-remote-base", size) ? 0 : address;
    return real_rma->read(ep, bytes, size, descriptor, from, address, key, context);
}

static ssize_t read_vector(struct fid_ep *ep, const struct iovec *parts, void **descriptors, size_t count,
                           fi_addr_t from, uint64_t address, uint64_t key, void *context) {
    ssize_t error =
        held.bytes ? real_rma->inject(ep, held.bytes, held.size, from, held.address, held.key) : 0;
    if (error)
        return error;
    held.bytes = NULL;
    return real_rma->readv(ep, parts, descriptors, count, from, address, key, context);
}

static const void *operand(const void *bytes, size_t count, enum fi_datatype type, enum fi_op op) {
    if (!fault_is("ofi-add-twice") || count != 1 || type != FI_INT64 || op != FI_SUM)
        return bytes;
    return fault_copy(&(int64_t){2 * *(const int64_t *)bytes}, sizeof(int64_t));
}

static ssize_t update(struct fid_ep *ep, const void *bytes, size_t count, void *descriptor, fi_addr_t to,
                      uint64_t address, uint64_t key, enum fi_datatype type, enum fi_op op, void *context) {
    type = fault_is("ofi-misread-type") && type == FI_DOUBLE ? FI_INT64 : type;
    return real_atomics->write(ep, operand(bytes, count, type, op), count, descriptor, to, address, key, type,
                               op, context);
}

void accesses_stub(struct fid_ep *ep) {
    real_rma = ep->rma, real_atomics = ep->atomic;
    fill_with_stubs(&stub_rma, sizeof stub_rma);
    fill_with_stubs(&stub_atomics, sizeof stub_atomics);
    ep->rma = &stub_rma, ep->atomic = &stub_atomics;
}

void accesses_restore(struct fid_ep *ep) { ep->rma = real_rma, ep->atomic = real_atomics; }

void accesses_install(struct fid_ep *ep) {
    real_rma = ep->rma, real_atomics = ep->atomic;
    if (real_rma) {
        our_rma = *real_rma;
        our_rma.write = write_plain, our_rma.writedata = write_with_data, our_rma.writemsg = write_message;
        our_rma.inject = inject, our_rma.read = read_plain, our_rma.readv = read_vector;
        ep->rma = &our_rma;
    }
    if (real_atomics) {
        our_atomics = *real_atomics;
        our_atomics.write = update;
        ep->atomic = &our_atomics;
    }
}

/* Regions, of which it serves one at a time. */

static struct fi_ops_mr *real_regions, our_regions;
static struct fi_ops our_region;
static uint64_t hidden_key;

static int bind_region(struct fid *fid, struct fid *to, uint64_t flags) {
    (void)fid, (void)flags;
    return to->fclass == FI_CLASS_EP ? 0 : -FI_EINVAL;
}

static int enable_region(struct fid *fid, int command, void *argument) {
    (void)argument;
    ((struct fid_mr *)fid)->key = hidden_key;
    return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static int register_region(struct fid *fid, const struct fi_mr_attr *attributes, uint64_t flags,
                           struct fid_mr **made) {
    int error = real_regions->regattr(fid, attributes, flags, made);
    if (error)
        return error;
    our_region = *(*made)->fid.ops;
    our_region.bind = bind_region, our_region.control = enable_region;
    hidden_key = (*made)->key;
    (*made)->key = FI_KEY_NOTAVAIL, (*made)->fid.ops = &our_region;
    return 0;
}

void regions_install(struct fid_domain *domain) {
    real_regions = domain->mr;
    our_regions = *real_regions;
    our_regions.regattr = register_region;
    domain->mr = &our_regions;
}
