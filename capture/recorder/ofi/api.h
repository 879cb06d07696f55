/* The part of libfabric's binary interface that the recorder needs. It is the same from 1.9 to 2.6. Some
 * structures here lack their last members, and so are only ever read through a pointer. */
#ifndef VERBATIM_OFI_API_H
#define VERBATIM_OFI_API_H

#include <sys/types.h>
#include <sys/uio.h>

#include "../../abi/abi.h"

/* An object's tables of functions. Only an endpoint has more than the first three. */
enum ofi_table {
    TABLE_COMMON,
    TABLE_OWN,
    TABLE_CONNECTIONS,
    TABLE_REGIONS = TABLE_CONNECTIONS, /* a domain's */
    TABLE_MESSAGES,
    TABLE_RMA,
    TABLE_TAGGED,
    TABLE_ATOMICS,
    TABLE_COLLECTIVES,
    TABLE_COUNT
};

struct fid {
    size_t class;
    void *context;
    word *tables[TABLE_COUNT];
};

/* Indexes in the tables, each of which starts with its size in bytes. */
enum { COMMON_CLOSE = 1, COMMON_BIND, COMMON_CONTROL };
enum { FABRIC_DOMAIN = 1, FABRIC_DOMAIN2 = 6 };
enum {
    DOMAIN_ADDRESS_VECTOR = 1,
    DOMAIN_QUEUE,
    DOMAIN_ENDPOINT,
    DOMAIN_SCALABLE_ENDPOINT,
    DOMAIN_COUNTER,
    DOMAIN_SHARED_RECEIVES = 8,
    DOMAIN_ENDPOINT2 = 11
};
enum { ENDPOINT_SET_OPTION = 3, ENDPOINT_TRANSMIT_CONTEXT, ENDPOINT_RECEIVE_CONTEXT };
enum { CONNECTIONS_GET_NAME = 2 };
enum { ADDRESSES_REMOVE = 4, ADDRESSES_LOOK_UP };
enum { QUEUE_READ = 1, QUEUE_READ_FROM, QUEUE_READ_ERROR, QUEUE_WAIT, QUEUE_WAIT_FROM };
enum { COUNTER_READ = 1, COUNTER_ADD = 3, COUNTER_SET, COUNTER_WAIT };
enum { REGIONS_ONE = 1, REGIONS_VECTOR, REGIONS_ATTRIBUTES };

#define FI_MSG (1ul << 1)
#define FI_RMA (1ul << 2)
#define FI_TAGGED (1ul << 3)
#define FI_ATOMIC (1ul << 4)
#define FI_MULTICAST (1ul << 5)
#define FI_COLLECTIVE (1ul << 6)
#define FI_READ (1ul << 8)
#define FI_WRITE (1ul << 9)
#define FI_RECV (1ul << 10)
#define FI_SEND (1ul << 11)
#define FI_REMOTE_READ (1ul << 12)
#define FI_REMOTE_WRITE (1ul << 13)
#define FI_MULTI_RECV (1ul << 16)
#define FI_REMOTE_CQ_DATA (1ul << 17)
#define FI_PEEK (1ul << 19)
#define FI_TRIGGER (1ul << 20)
#define FI_COMPLETION (1ul << 24)
#define FI_INJECT (1ul << 25)
#define FI_MR_DMABUF (1ul << 40)
#define FI_PEER (1ul << 43)
#define FI_TAGGED_MULTI_RECV (1ul << 46)
#define FI_HMEM (1ul << 47)
#define FI_DISCARD (1ul << 58)
#define FI_CLAIM (1ul << 59)
#define FI_DIRECTED_RECV (1ul << 59)
#define FI_SELECTIVE_COMPLETION (1ul << 59)

#define FI_ORDER_SAS (1ul << 8)

#define FI_CONTEXT2 (1ul << 52)
#define FI_RX_CQ_DATA (1ul << 56)
#define FI_MSG_PREFIX (1ul << 58)
#define FI_CONTEXT (1ul << 59)

#define FI_ADDR_UNSPEC UINT64_MAX

enum { FI_SETOPSFLAG = 3, FI_ALIAS, FI_ENABLE = 6 };
enum { FI_EP_RDM = 3 };
enum { FI_MR_BASIC = 1 << 0, FI_MR_VIRT_ADDR = 1 << 4, FI_MR_ENDPOINT = 1 << 9 };
enum { FI_CNTR_EVENTS_COMP };
enum { FI_ATOMIC_READ = 10 };
enum { FI_SOCKADDR = 1, FI_SOCKADDR_IN6 = 3 };
enum { FI_ETRUNC = 265 };

/* The common start of fi_tx_attr and fi_rx_attr. */
struct fi_context_attributes {
    uint64_t capabilities, mode, flags, message_order;
};

struct fi_fabric_attributes {
    void *fabric;
    const char *name, *provider;
};

struct fi_endpoint_attributes {
    int type;
    uint32_t protocol, protocol_version;
    size_t longest_message, prefix_size;
    size_t ordered_sizes[3]; /* for a read after a write, a write after a read, and a write after a write */
};

struct fi_domain_attributes {
    void *domain;
    const char *name;
    int threading, control_progress, data_progress, resource_management, address_vector_type;
    int region_mode;
    size_t key_size, data_size;
};

struct fi_info {
    void *next;
    uint64_t capabilities, mode;
    uint32_t address_format;
    size_t source_length, destination_length;
    void *source, *destination, *handle;
    const struct fi_context_attributes *transmit, *receive;
    const struct fi_endpoint_attributes *endpoint;
    const struct fi_domain_attributes *domain;
};

struct fi_address_vector_attributes {
    int type, context_bits;
};

enum fi_format { FORMAT_UNSPECIFIED, FORMAT_CONTEXT, FORMAT_MESSAGE, FORMAT_DATA, FORMAT_TAGGED };

struct fi_queue_attributes {
    size_t size;
    uint64_t flags;
    enum fi_format format;
    int wait_object, signalling_vector, wait_condition;
    void *wait_set;
};

/* fi_cq_tagged_entry. An entry of a narrower format is the start of this one. */
struct fi_entry {
    word context;
    uint64_t flags;
    size_t length;
    uintptr_t buffer;
    uint64_t data, tag;
};

struct fi_error_entry {
    struct fi_entry entry;
    size_t overflow;
    int error;
};

struct fi_alias {
    struct fid **made;
    uint64_t flags;
};

struct fi_message {
    const struct iovec *parts;
    void *descriptors;
    size_t count;
    uint64_t address;
    union {
        struct {
            word context;
            uint64_t data;
        } untagged;
        struct {
            uint64_t tag, ignore;
            word context;
            uint64_t data;
        } tagged;
    };
};

/* The lengths of an atomic's parts, here and in its buffers, count elements. */
struct fi_remote_part {
    uint64_t address;
    size_t length;
    uint64_t key;
};

struct fi_access {
    const struct iovec *parts;
    void *descriptors;
    size_t count;
    uint64_t address;
    const struct fi_remote_part *remote_parts;
    size_t remote_count;
    union {
        struct {
            word context;
            uint64_t data;
        } plain;
        struct {
            unsigned type, operator;
            word context;
            uint64_t data;
        } atomic;
    };
};

struct fi_region {
    size_t class;
    void *context, *table, *descriptor;
    uint64_t key;
};

struct fi_dma_buffer {
    int descriptor;
    uint64_t offset;
    size_t length;
    uintptr_t base;
};

struct fi_region_attributes {
    const void *parts; /* a struct iovec each, or with FI_MR_DMABUF a struct fi_dma_buffer */
    size_t count;
    uint64_t access, offset, requested_key;
    void *context;
    size_t authorisation_size;
    void *authorisation;
    int interface; /* 0 for the host's memory */
    union {
        uint64_t reserved;
        int ordinal;
    } device;
};

#endif
