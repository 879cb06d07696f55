/* What a UCP program does for itself: it passes addresses and keys around, and makes progress. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "interpreter.h"
#include "library.h"
#include "memory.h"

enum { IN_PROGRESS = 1, LAST_ERROR = -100, HAS_ADDRESS = 1, IS_RENDEZVOUS = 1 << 17, MOST_WORKERS = 1024 };
enum { HANDLER_HAS_ID = 1, HANDLER_HAS_CALLBACK = 4, HANDLER_HAS_ARGUMENT = 8, WHOLE_MESSAGE = 1 };

#define UCP(name, ...)                                                                                       \
    ({                                                                                                       \
        static void *cached;                                                                                 \
        library_call(&cached, "ucp_" #name, (word[ABI_MAX_PARAMS]){__VA_ARGS__});                            \
    })

static word context, workers[MOST_WORKERS];
static int worker_count;
static int64_t arrivals;

static void load_ucp(void) {
    if (!library_load("ucp_get_version", (const char *const[]){"libucp.so.0", NULL}))
        fail("cannot load libucp.so.0; name it with --library");
}

static void adopt_context(word made) {
    context = made;
    if (!context)
        fail("UCP did not start");
}

bool ucp_progress(void) {
    bool moved = false;
    for (int i = 0; i < worker_count; i++)
        moved |= (unsigned)UCP(worker_progress, workers[i]) != 0;
    return moved;
}

static void share_worker(int key, word worker) {
    word address = 0;
    size_t length = 0;
    if (worker_count == MOST_WORKERS || !worker ||
        (int8_t)UCP(worker_get_address, worker, (word)&address, (word)&length) != 0)
        fail("cannot make a UCP worker");
    workers[worker_count++] = worker;
    notes_share(key, (const void *)address, length);
    UCP(worker_release_address, worker, address);
}

/* The note has the address, then the key. */
static word share_mapping(int key, word ucp_context, word mapping, word address) {
    word attributes[16] = {HAS_ADDRESS}, packed = 0;
    size_t length = 0;
    if (!mapping || (int8_t)UCP(mem_query, mapping, (word)attributes) != 0 ||
        (int8_t)UCP(rkey_pack, ucp_context, mapping, (word)&packed, (word)&length) != 0)
        fail("UCP cannot map this memory");
    address = address ? address : attributes[1];
    char both[sizeof address + length];
    memcpy(both, &address, sizeof address);
    memcpy(both + sizeof address, (const void *)packed, length);
    notes_share(key, both, sizeof both);
    UCP(rkey_buffer_release, packed);
    return address;
}

static bool is_request(word returned) { return returned && returned < (word)LAST_ERROR; }

static void forget(word request) {
    if (is_request(request))
        UCP(request_free, request);
}

static void finish(word request) {
    while (is_request(request) && (int8_t)UCP(request_check_status, request) == IN_PROGRESS)
        if (!ucp_progress())
            sched_yield();
    forget(request);
}

static word claim(word worker, word tag) {
    word info[4], message;
    while (!(message = UCP(tag_probe_nb, worker, tag, -1, true, (word)info)))
        if (!ucp_progress())
            sched_yield();
    return message;
}

/* Fetches that a handler began. The program's own calls end them, so that they are seen to. */
static struct fetch {
    struct fetch *next;
    word request;
    char *bytes;
    size_t length;
} * fetches;

static word take_message(word worker, word header, word header_length, word data, size_t length,
                         const uint64_t *attributes) {
    (void)header, (void)header_length;
    arrivals++;
    if (!(*attributes & IS_RENDEZVOUS))
        return 0;
    struct fetch *fetch = malloc(sizeof *fetch);
    if (!fetch)
        fail("out of memory");
    word none[16] = {0};
    *fetch = (struct fetch){fetches, 0, memory_allocate(KIND_HOST, length, 0), length};
    fetch->request = UCP(am_recv_data_nbx, worker, data, (word)fetch->bytes, length, (word)none);
    fetches = fetch;
    return IN_PROGRESS;
}

static word take_legacy_message(void) {
    arrivals++;
    return 0;
}

static void handle_messages(word worker, word id, bool legacy) {
    word handler[16] = {HANDLER_HAS_ID | HANDLER_HAS_CALLBACK | HANDLER_HAS_ARGUMENT, id, (word)take_message,
                        worker};
    if (legacy)
        UCP(worker_set_am_handler, worker, id, (word)take_legacy_message, 0, WHOLE_MESSAGE);
    else
        UCP(worker_set_am_recv_handler, worker, (word)handler);
}

static void await_arrival(void) {
    while (arrivals == 0)
        if (!ucp_progress())
            sched_yield();
    arrivals--;
    for (struct fetch *fetch; (fetch = fetches); free(fetch)) {
        fetches = fetch->next;
        finish(fetch->request);
        memory_release(KIND_HOST, fetch->bytes, fetch->length, 0);
    }
}

/* A worker must go on making progress until no peer needs it. */
static void stop_ucp(int count) {
    notes_share(NOTE_DONE, "", 1);
    for (int other = 0; other < count; other++)
        notes_learn(other, NOTE_DONE);
    while (worker_count > 0)
        UCP(worker_destroy, workers[--worker_count]);
    UCP(cleanup, context);
}

const struct helper ucp_helpers[] = {
    HELPER(load_ucp),
    HELPER(adopt_context),
    HELPER(share_worker),
    HELPER(share_mapping),
    HELPER(forget),
    HELPER(finish),
    HELPER(handle_messages),
    HELPER(await_arrival),
    HELPER(stop_ucp),
    HELPER(claim),
    {0},
};
