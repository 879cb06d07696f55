/* MPI only carries the addresses and keys. */
#include <sched.h>
#include <string.h>

#include "recorder/ucp/api.h"
#include "sweep.h"

enum { FEATURES = 0x2f /* tags, remote memory, both sizes of atomic, and streams */, WAIT_FOR_ALL = 1 };
enum { MAP_HAS_ADDRESS = 1, MAP_HAS_LENGTH = 2, MAP_HAS_FLAGS = 4 };
enum atomic { ADD, SWAP, COMPARE_SWAP, AND, OR, XOR, ATOMICS };

static const int64_t sizes[] = {1, 8, 100, 4104, 70001, 300000};
static const int offsets[][2] = {{0, 0}, {1, 3}, {4104, 264}};
enum { ROOM = 320000, MAX_PACKED = 1 << 16 };

static word context, worker, endpoint, loopback;
static const struct ucp_request_parameters defaults;

/* A structure of parameters, of which the library reads only the fields that its first word names. */
#define PARAMETERS(...) ((word[64]){__VA_ARGS__})

static void require(const char *name, int8_t status) {
    if (status != UCS_OK)
        fail("%s failed with status %d", name, status);
}

#define UCP(name, ...) require("ucp_" #name, CALL("ucp_" #name, __VA_ARGS__))

static void progress(void) {
    if (!(unsigned)CALL("ucp_worker_progress", worker))
        sched_yield();
}

/* A failure is left for the checker to report. */
static void await(word request) {
    if (!request || request >= (word)UCS_ERR_LAST)
        return;
    while ((int8_t)CALL("ucp_request_check_status", request) == UCS_INPROGRESS)
        progress();
    CALL("ucp_request_free", request);
}

#define AWAIT(name, ...) await(CALL("ucp_" #name, __VA_ARGS__))

/* Unlike a barrier of MPI's, it lets the worker serve its partner meanwhile. */
static void meet_partner(void) {
    char sent = 1, received;
    word arrival = CALL("ucp_tag_recv_nbx", worker, &received, 1L, 0L, -1L, &defaults);
    AWAIT(tag_send_nbx, endpoint, &sent, 1L, 0L, &defaults);
    await(arrival);
}

static void *exchange(const void *own, size_t length) {
    static char others[MAX_PACKED];
    MPI(Sendrecv, own, (int)length, HANDLE(BYTE), partner, 0, others, MAX_PACKED, HANDLE(BYTE), partner, 0,
        world, abi.status_ignore);
    return others;
}

static void connect_to_partner(void) {
    unsigned major, minor, release;
    void *address;
    size_t length;
    CALL("ucp_get_version", &major, &minor, &release);
    UCP(init_version, major, minor, PARAMETERS(1, FEATURES), NULL, &context);
    UCP(worker_create, context, PARAMETERS(0), &worker);
    UCP(worker_get_address, worker, &address, &length);
    UCP(ep_create, worker, PARAMETERS(UCP_ENDPOINT_HAS_ADDRESS, (word)exchange(address, length)), &endpoint);
    UCP(ep_create, worker, PARAMETERS(UCP_ENDPOINT_HAS_ADDRESS, (word)address), &loopback);
    CALL("ucp_worker_release_address", worker, address);
    meet_partner();
}

static void send_messages(struct memory memory, char *start, int64_t size) {
    const struct ucp_request_parameters whole = {.mask = UCP_HAS_FLAGS, .flags = WAIT_FOR_ALL};
    size_t length;
    fill(memory, start, size);
    if (is_origin)
        AWAIT(tag_send_nbx, endpoint, start, size, size, &defaults);
    else
        AWAIT(tag_recv_nbx, worker, start, size, size, -1L, &defaults);
    if (memory.kind != KIND_HOST) /* streams do not take every kind */
        return;
    fill(memory, start, size);
    if (is_origin)
        AWAIT(stream_send_nbx, endpoint, start, size, &defaults);
    else
        AWAIT(stream_recv_nbx, endpoint, start, size, &length, &whole);
}

/* The get shows what the put did. */
static void put_and_get(struct memory memory, char *start, int64_t size, word remote, word key, bool whole) {
    fill(memory, start, size);
    AWAIT(put_nbx, endpoint, start, size, remote, key, &defaults);
    if (whole)
        AWAIT(worker_flush_nbx, worker, &defaults);
    else
        AWAIT(ep_flush_nbx, endpoint, &defaults);
    fill(memory, start, size);
    AWAIT(get_nbx, endpoint, start, size, remote, key, &defaults);
}

static void update(word route, enum atomic atomic, int64_t size, bool fetches, word remote, word key) {
    uint64_t held = next_random(), operand = next_random(), reply = next_random();
    struct ucp_request_parameters parameters = {.mask =
                                                    UCP_HAS_DATATYPE | (fetches ? UCP_HAS_REPLY_BUFFER : 0),
                                                .datatype = size << UCP_DATATYPE_SHIFT,
                                                .reply_buffer = (word)&reply};
    AWAIT(put_nbx, route, &held, size, remote, key, &defaults);
    AWAIT(ep_flush_nbx, route, &defaults);
    AWAIT(atomic_op_nbx, route, atomic, atomic == COMPARE_SWAP ? &held : &operand, 1L, remote, key,
          &parameters);
    AWAIT(ep_flush_nbx, route, &defaults);
    AWAIT(get_nbx, route, &held, size, remote, key, &defaults);
}

static void update_in_each_way(word route, word remote, word key) {
    for (enum atomic atomic = 0; atomic < ATOMICS; atomic++)
        for (int64_t size = 4; size <= 8; size += 4) {
            update(route, atomic, size, true, remote += 8, key);
            if (atomic != SWAP && atomic != COMPARE_SWAP)
                update(route, atomic, size, false, remote += 8, key);
        }
}

static void access_partner(struct memory memory, char *room, word remote, word key) {
    int turn = 0;
    EACH (size, sizes)
        EACH (offset, offsets)
            put_and_get(memory, room + (*offset)[0], *size, remote + (*offset)[1], key, turn++ % 2);
}

static void sweep_mapping(struct memory memory, char *room) {
    char *own = memory.from_library ? NULL : memory_allocate(memory.kind, ROOM, 0);
    word *request = PARAMETERS(MAP_HAS_ADDRESS | MAP_HAS_LENGTH | MAP_HAS_FLAGS, (word)own, ROOM,
                               own ? 0 : UCP_MAP_ALLOCATE);
    word *attributes = PARAMETERS(MAP_HAS_ADDRESS), mapping, key, own_key, remote;
    void *packed;
    size_t length;
    UCP(mem_map, context, request, &mapping);
    UCP(mem_query, mapping, attributes);
    memcpy(&remote, exchange(&attributes[1], sizeof remote), sizeof remote);
    UCP(rkey_pack, context, mapping, &packed, &length);
    UCP(ep_rkey_unpack, endpoint, exchange(packed, length), &key);
    UCP(ep_rkey_unpack, loopback, packed, &own_key);
    if (is_origin)
        access_partner(memory, room, remote, key);
    /* UCX has no atomics on a GPU's memory without a network card that does them. A partner that polls
     * could have undone a wrong one, as far as a trace shows, so they are made on own memory too. */
    if (is_origin && memory.kind == KIND_HOST) {
        update_in_each_way(endpoint, remote + ROOM - 1024, key);
        update_in_each_way(loopback, attributes[1], own_key);
    }
    CALL("ucp_rkey_destroy", own_key);
    CALL("ucp_rkey_destroy", key);
    meet_partner();
    CALL("ucp_rkey_buffer_release", packed);
    UCP(mem_unmap, context, mapping);
    if (own)
        memory_release(memory.kind, own, ROOM, 0);
}

/* Closing needs the partner's worker, so each goes on serving until all have closed. */
static void disconnect(void) {
    word barrier = 0;
    if (endpoint) {
        AWAIT(ep_close_nbx, loopback, &defaults);
        AWAIT(ep_close_nbx, endpoint, &defaults);
    }
    MPI(Ibarrier, world, &barrier);
    for (int done = false; !done; MPI(Test, &barrier, &done, abi.status_ignore))
        if (endpoint)
            progress();
    if (endpoint) {
        CALL("ucp_worker_destroy", worker);
        CALL("ucp_cleanup", context);
    }
}

void sweep_ucp(struct memory memory) {
    char *room = memory_allocate(memory.kind, ROOM, 0);
    if (is_origin || is_target) {
        connect_to_partner();
        EACH (size, sizes)
            EACH (offset, offsets)
                if (!memory.from_library)
                    send_messages(memory, room + (*offset)[is_target], *size);
        meet_partner();
        sweep_mapping(memory, room);
    }
    disconnect();
    memory_release(memory.kind, room, ROOM, 0);
}
