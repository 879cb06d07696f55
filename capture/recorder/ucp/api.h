/* The parts of UCP's binary interface that the recorder reads. They are the same from 1.13 to 1.22. */
#ifndef VERBATIM_UCP_API_H
#define VERBATIM_UCP_API_H

#include <sys/socket.h>

#include "../../abi/abi.h"

enum {
    UCS_OK = 0,
    UCS_INPROGRESS = 1,
    UCS_ERR_MESSAGE_TRUNCATED = -9,
    UCS_ERR_CANCELED = -16,
    UCS_ERR_LAST = -100
};

enum {
    UCP_HAS_REQUEST = 1 << 0,
    UCP_HAS_CALLBACK = 1 << 1,
    UCP_HAS_DATATYPE = 1 << 3,
    UCP_HAS_FLAGS = 1 << 4,
    UCP_HAS_REPLY_BUFFER = 1 << 5,
    UCP_HAS_REMOTE_LAYOUT = 7 << 9,
    UCP_NO_IMMEDIATE_COMPLETION = 1 << 16,
    UCP_CHOOSES_PROTOCOL = 0xb << 16, /* that flag, FAST_CMPL and MULTI_SEND */
};

/* ucp_request_param_t. A program that was built against an older release passes a shorter one. */
struct ucp_request_parameters {
    uint32_t mask, flags;
    word request, callback, datatype, user_data, reply_buffer;
    int memory_type;
    word receive_info, memory_handle;
    word remote_layout[3];
};

enum { UCP_CONTIGUOUS = 0, UCP_VECTOR = 2, UCP_DATATYPE_SHIFT = 3, UCP_DATATYPE_CLASS = 7 };

struct ucp_tag_info {
    uint64_t tag;
    size_t length;
};

struct ucp_context_parameters {
    uint64_t mask, features;
};

enum { UCP_WORKER_HAS_ADDRESS = 1 << 1, UCP_ADDRESS_HAS_IDENTITY = 1 << 0 };

struct ucp_worker_attributes {
    uint64_t mask;
    int thread_mode;
    uint32_t address_flags;
    word address;
    word others[8];
};

struct ucp_address_attributes {
    uint64_t mask, identity;
};

enum { UCP_ENDPOINT_HAS_ADDRESS = 1 << 0, UCP_ENDPOINT_HAS_SOCKETS = 3 << 1 };

struct ucp_endpoint_parameters {
    uint64_t mask;
    word address;
};

enum { UCP_LISTENER_ACCEPTS = 1 << 1 };

struct ucp_listener_parameters {
    uint64_t mask;
};

struct ucp_endpoint_attributes {
    uint64_t mask;
    char name[32];
    struct sockaddr_storage local, remote;
    word others[4];
};

enum { UCP_CLOSE_FORCE = 1, UCP_LEGACY_CLOSE_FORCE = 0 };

enum {
    UCP_MAP_HAS_FLAGS = 1 << 2,
    UCP_MAP_HAS_EXPORT = 1 << 5,
    UCP_MAP_ALLOCATE = 1 << 1,
    UCP_MEMORY_HAS_RANGE = 3
};

/* The common start of a mapping's parameters and of its attributes. */
struct ucp_mapping {
    uint64_t mask;
    uintptr_t address;
    size_t length;
    unsigned flags;
};

enum { UCP_HANDLER_HAS_FLAGS = 1 << 1, UCP_HANDLER_HAS_CALLBACK = 1 << 2, UCP_HANDLER_HAS_ARGUMENT = 1 << 3 };

struct ucp_handler_parameters {
    uint64_t mask;
    unsigned id;
    uint32_t flags;
    word callback, argument;
};

enum { UCP_ARRIVAL_HAS_REPLY = 1 << 0, UCP_ARRIVAL_IS_RENDEZVOUS = 1 << 17 };

struct ucp_arrival {
    uint64_t attributes;
    word reply_endpoint;
};

/* Calls a UCP function without recording it, or returns UCS_ERR_LAST if the library lacks it. Any thread
 * may use it. */
#define UCP_CALL(name, ...)                                                                                  \
    ({                                                                                                       \
        static void *_Atomic cached;                                                                         \
        if (!cached)                                                                                         \
            cached = abi_find("ucp_" #name);                                                                 \
        cached ? call_forward(cached, (word[ABI_MAX_PARAMS]){__VA_ARGS__}) : (word)UCS_ERR_LAST;             \
    })

#endif
