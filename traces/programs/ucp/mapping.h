/* The mapped memory that the one-sided programs share: ints, blank at first. */
#ifndef MAPPING_H
#define MAPPING_H

#include "payloads.h"

enum { MAPPED_INTS = 96 * 1024 };

/* On shared memory, a peer reaches what UCX allocated by loads and stores, and other memory by messages. */
enum mapping_kind { ALLOCATED, REGISTERED, MAPPING_KINDS };

static ucp_mem_h mapping;
static int *exposed;
static uint64_t remote_bases[MOST_RANKS];
static ucp_rkey_h keys[MOST_RANKS];

static inline uint64_t remote(int peer, int place) { return remote_bases[peer] + BYTES(place); }

/* The address and the key for a put, get or atomic. */
#define AT(peer, place) remote(peer, place), keys[peer]

static inline ucp_mem_h map(void *memory, size_t bytes) {
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .address = memory,
                                   .length = bytes,
                                   .flags = memory ? 0 : UCP_MEM_MAP_ALLOCATE};
    ucp_mem_h handle;
    MUST(ucp_mem_map(context, &params, &handle));
    return handle;
}

static inline void trade_keys(void) {
    void *packed;
    size_t bytes;
    MUST(ucp_rkey_pack(context, mapping, &packed, &bytes));
    for (int peer = 0; peer < ranks; peer++) {
        tell(peer, &exposed, sizeof exposed);
        tell(peer, packed, bytes);
    }
    ucp_rkey_buffer_release(packed);
    for (int peer = 0; peer < ranks; peer++) {
        char key[LONGEST_NOTE];
        hear(peer, &remote_bases[peer], sizeof *remote_bases);
        hear(peer, key, sizeof key);
        MUST(ucp_ep_rkey_unpack(endpoints[peer], key, &keys[peer]));
    }
}

static inline void open_mapping(enum mapping_kind kind) {
    /* The second half stays unmapped, so that an access just past the end harms nothing. */
    static _Alignas(4096) int own_memory[2 * MAPPED_INTS];
    mapping = map(kind == REGISTERED ? own_memory : NULL, BYTES(MAPPED_INTS));
    ucp_mem_attr_t attributes = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    MUST(ucp_mem_query(mapping, &attributes));
    exposed = attributes.address;
    renew(LARGE);
    blank(exposed, MAPPED_INTS);
    trade_keys();
    meet();
}

/* Completes this rank's operations, and waits until the other ranks have completed theirs. */
static inline void settle(void) {
    flush_worker();
    meet();
}

static inline void close_mapping(void) {
    settle();
    for (int peer = 0; peer < ranks; peer++)
        ucp_rkey_destroy(keys[peer]);
    meet();
    MUST(ucp_mem_unmap(context, mapping));
}

static inline void put(const int *values, int count, int peer, int place) {
    MUST(finish(ucp_put_nbx(endpoints[peer], values, BYTES(count), AT(peer, place), &plain)));
}

static inline void get(int *values, int count, int peer, int place) {
    MUST(finish(ucp_get_nbx(endpoints[peer], values, BYTES(count), AT(peer, place), &plain)));
}

/* `reply` is NULL for an atomic that fetches nothing. */
static inline ucs_status_t atomic(ucp_atomic_op_t op, const void *operand, void *reply, size_t bytes,
                                  int peer, uint64_t address) {
    ucp_request_param_t param = {.op_attr_mask = reply ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0,
                                 .reply_buffer = reply};
    return finish(ucp_atomic_op_nbx(endpoints[peer], op, operand, 1, address, keys[peer],
                                    with_datatype(&param, ucp_dt_make_contig(bytes))));
}

static inline int fetch(ucp_atomic_op_t op, int operand, int peer, int place) {
    int old = 0;
    MUST(atomic(op, &operand, &old, sizeof old, peer, remote(peer, place)));
    return old;
}

static inline int compare_and_swap(int expected, int desired, int peer, int place) {
    MUST(atomic(UCP_ATOMIC_OP_CSWAP, &expected, &desired, sizeof desired, peer, remote(peer, place)));
    return desired;
}

static inline void poll_until(int place, int value) {
    while (__atomic_load_n(&exposed[place], __ATOMIC_ACQUIRE) != value)
        progress();
}

/* A scenario that runs on a fresh mapping of each kind, or of the one that MAPPING numbers. */
#define MAPPED_SCENARIO(name)                                                                                \
    static void name##_body(void);                                                                           \
    SCENARIO(name) {                                                                                         \
        for (enum mapping_kind kind = 0; kind < MAPPING_KINDS; kind++) {                                     \
            if (setting("MAPPING", kind) != kind)                                                            \
                continue;                                                                                    \
            open_mapping(kind);                                                                              \
            name##_body();                                                                                   \
            close_mapping();                                                                                 \
        }                                                                                                    \
    }                                                                                                        \
    static void name##_body(void)

#endif
