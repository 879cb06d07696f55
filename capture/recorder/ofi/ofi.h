/* The libfabric layer of the recorder. libfabric's calls are inline functions that jump through tables in
 * each object, so they cannot be intercepted by name:
 * 1. Only fi_fabric is exported (fabric.c).
 * 2. Each object that is opened from that fabric gets copies of its tables, with hooks in them
 *    (objects.c).
 * 3. A hook that posts an operation starts a transfer (post.h).
 * 4. The transfer ends when the program reads its entry from a completion queue (pending.h), or reads a
 *    counter that has counted it (counters.c).
 *
 * The functions here need the recorder's lock unless they say otherwise. */
#ifndef VERBATIM_OFI_H
#define VERBATIM_OFI_H

#include "../backlog.h"
#include "../call.h"
#include "../map.h"
#include "../transfer.h"
#include "api.h"

enum { MOST_ENTRIES = 32, OFI_WORDS = 16 };

/* Our functions for one table. A NULL entry leaves the provider's. */
struct hooks {
    int least_entries; /* how many the inline functions call without checking the table's size */
    void *entries[MOST_ENTRIES];
};

enum object_class {
    OBJECT_FABRIC,
    OBJECT_DOMAIN,
    OBJECT_ADDRESSES,
    OBJECT_QUEUE,
    OBJECT_COUNTER,
    OBJECT_REGION,
    OBJECT_ENDPOINT
};

/* What an endpoint can have a counter for. */
enum counted { COUNTED_SENDS, COUNTED_RECEIVES, COUNTED_WRITES, COUNTED_READS, COUNTED_LIMIT };

/* What all objects of a domain share. */
struct domain {
    int64_t id; /* the scope of its regions' keys; 0 before it is opened */
    int region_mode;
    int data_size; /* bytes of remote CQ data */
    bool has_devices;
    /* The sockets provider does not flag the CQ data of a message that came before its receive, and leaves
     * junk where there is none. So the CQ data of its messages is not recorded. */
    bool omits_data_flag;
};

/* The transmit or the receive side of an endpoint. */
struct direction {
    struct object *queue;
    uint64_t flags;          /* the default, for calls that take none */
    bool selective, ordered; /* FI_SELECTIVE_COMPLETION and FI_ORDER_SAS */
    atomic_bool was_full;    /* the last post returned -FI_EAGAIN */
};

struct endpoint {
    struct object *parent; /* whose address it shares, if it is an alias or a context */
    struct object *addresses;
    struct direction sides[SIDE_RECV + 1];
    struct object *counters[COUNTED_LIMIT];
    uint64_t capabilities, mode;
    uint64_t order; /* the FI_ORDER_* bits that both of its sides have */
    size_t ordered_sizes[3];
    uint32_t address_format;
    bool modelled, enabled, is_alias, is_scalable; /* modelled: it is of a type that is checked */
    _Atomic uint64_t identity;                     /* a digest of its address, or 0 */
    /* The rest needs the lock. */
    int64_t id;
    bool is_listed, has_named_provider;
    bool loses_messages; /* a message may have gone to a receive that is not followed */
};

struct queue {
    enum fi_format asked, opened; /* the program's format, and the real one */
    struct map pending;           /* by context; needs the lock */
};

struct counter {
    atomic_bool counts_more; /* it may count more than the calls, so it completes none */
    atomic_bool counts_other_than_remote_writes;
    /* The rest needs the lock. */
    struct backlog backlog; /* `added` counts every call */
    uint64_t refused;       /* how many of those calls failed */
    uint64_t seen;          /* the most operations that the program has seen it count */
    uint64_t settled;       /* `seen`, when that last covered every call */
    uint64_t offset;        /* what fi_cntr_add and fi_cntr_set have added */
};

struct region {
    uintptr_t start;
    size_t size, part_count;
    uint64_t access, offset;
    enum memory memory; /* as the program says */
    int device;
    int openings; /* a provider's cache may return it many times; under the lock of regions.c */
    /* The rest needs the recorder's lock. */
    int64_t owner; /* the domain or the endpoint that has its key */
    uint64_t key;
    bool has_key, is_exposed;
};

struct address_vector {
    int context_bits;
    struct map identities; /* by fi_addr_t; needs the lock */
};

/* What the recorder keeps for one of libfabric's objects. */
struct object {
    struct fid *fid;
    enum object_class class;
    atomic_int references;
    bool nested; /* a higher layer opened its fabric */
    char provider[64];
    struct domain domain;
    const struct hooks *hooks[TABLE_COUNT];
    word *originals[TABLE_COUNT];
    word copies[TABLE_COUNT][MOST_ENTRIES];
    union {
        struct endpoint endpoint;
        struct queue queue;
        struct counter counter;
        struct region region;
        struct address_vector addresses;
    };
};

/* Objects. These need no lock, and go on working once recording has stopped. */

/* Creates and registers the object for a fid, which inherits from `maker`. It returns NULL if there is no
 * memory, and the fid then goes unrecorded. */
struct object *ofi_adopt(struct fid *fid, enum object_class class, const struct object *maker);
struct object *ofi_object(const struct fid *fid);
void ofi_register(struct object *object);
void ofi_unregister(struct object *object);

/* Both accept NULL. */
struct object *ofi_hold(struct object *object);
void ofi_release(struct object *object);

/* Points an object at copies of its present tables, with its hooks in them; and back at the originals. */
void ofi_wrap(struct object *object);
void ofi_unwrap(struct object *object);

/* Puts hooks in the provider's table itself, and so for all objects that share it. It returns false if it
 * cannot. */
bool ofi_patch(word *table, const struct hooks *hooks);

/* The provider's own function. */
void *ofi_original(const struct fid *fid, enum ofi_table table, int entry);

/* Calls. */

struct ofi_call {
    struct call call;
    struct object *object; /* NULL if the call is libfabric's own, or its object is not recorded */
    void *next;
    ssize_t returned;
};

/* No function in a table takes more words than these. */
#define OFI_PARAMETERS                                                                                       \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m,  \
        word n, word o, word p

/* Defines hook_NAME, which passes a call to `body`, or straight to the provider if it is not to be
 * recorded. */
#define OFI_HOOK(name, id, table, entry, body)                                                               \
    static ssize_t hook_##name(OFI_PARAMETERS) {                                                             \
        word words[OFI_WORDS] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p};                            \
        struct ofi_call layer_call;                                                                          \
        ofi_begin(&layer_call, OPERATION_##id, words, __builtin_return_address(0),                           \
                  __builtin_frame_address(0));                                                               \
        ofi_find_subject(&layer_call, table, entry);                                                         \
        return layer_call.object ? body(&layer_call) : ofi_forward(layer_call.next, words);                  \
    }

void ofi_begin(struct ofi_call *layer_call, enum operation_id id, word *arguments, void *return_address,
               const void *frame);
void ofi_find_subject(struct ofi_call *layer_call, enum ofi_table table, int entry);

/* How many calls to a provider this thread is in. Providers call each other, and their own objects,
 * through the same tables, and those calls are not recorded. */
extern __thread __attribute__((tls_model("initial-exec"))) int ofi_depth;
ssize_t ofi_forward(void *function, const word arguments[OFI_WORDS]);

/* Whether more than one thread has called the layer. */
extern atomic_bool ofi_has_threads;

/* Records a call's entry, unless recording has stopped. call_leave records its exit. */
void ofi_enter(struct ofi_call *layer_call, const struct handler *handler);

/* Records a call that returns an int, and makes it. The handler may be NULL. */
int ofi_call(struct ofi_call *layer_call, const struct handler *handler);

static inline struct ofi_call *ofi_call_of(const struct call *call) { return (struct ofi_call *)call; }

extern const struct hooks ofi_common_hooks, ofi_message_hooks, ofi_tagged_hooks, ofi_rma_hooks,
    ofi_atomic_hooks, ofi_collective_hooks, ofi_region_hooks;

/* Opening objects. These need no lock. */

ssize_t ofi_open_endpoint(struct ofi_call *layer_call);
ssize_t ofi_open_queue(struct ofi_call *layer_call);
ssize_t ofi_open_counter(struct ofi_call *layer_call);
ssize_t ofi_open_addresses(struct ofi_call *layer_call);

/* Endpoints and their addresses. */

ssize_t ofi_bind(struct ofi_call *layer_call);
ssize_t ofi_control(struct ofi_call *layer_call);

static inline struct object *ofi_root(struct object *endpoint) {
    while (endpoint->endpoint.parent)
        endpoint = endpoint->endpoint.parent;
    return endpoint;
}

/* Learn the identity of an endpoint, or of the peer at an address; that is 0 if the provider does not
 * tell. These ask the provider, and so must be called without the lock. */
void ofi_identify(struct object *endpoint);
uint64_t ofi_identify_peer(struct object *endpoint, uint64_t address);

/* The endpoint's handle. It is listed in the manifest once its identity is known. */
int64_t ofi_endpoint_id(struct object *endpoint);

/* Whether an identity is that of an endpoint of this process. */
bool ofi_is_own(uint64_t identity);

/* Notes that the endpoint's provider carries data. */
void ofi_name_provider(struct object *endpoint);

/* Remote CQ data, of which the object's domain may carry fewer than 8 bytes. That of a message is recorded
 * as its header. */

void ofi_describe_data(struct event *event, const struct object *object);
void ofi_keep_data(int64_t owner, enum side side, uint64_t data, const struct object *object);

/* Counters. The first three need no lock, and the second accepts NULL. */

struct object *ofi_counter_of(const struct object *endpoint, enum counted kind);
/* Whether the counter's value can show that operations have completed. */
bool ofi_counter_shows_completion(const struct object *counter);
void ofi_bind_counter(struct object *counter, const struct object *to, uint64_t flags);

/* These go before and after each call that the counter counts. The transfer, if there is one, will be
 * completed by the count. */
void ofi_counter_expect(struct object *counter, struct transfer *transfer);
void ofi_counter_posted(struct object *counter, bool was_accepted);

/* Abandons the transfers that the counter has not been seen to count. */
void ofi_counter_abandon(struct object *counter);

/* Memory regions. These need no lock. */

ssize_t ofi_bind_region(struct ofi_call *layer_call);
ssize_t ofi_control_region(struct ofi_call *layer_call);

/* Counts a close of the region, and returns whether it is the last. */
bool ofi_region_ends(struct object *region);

/* The steps of the handler of that last close. */
void ofi_describe_closing(struct call *call);
void ofi_unexpose(struct call *call);

/* For a poll that had nothing to report: whether exposed memory needs a snapshot all the same. */
bool ofi_regions_changed(void);

#endif
