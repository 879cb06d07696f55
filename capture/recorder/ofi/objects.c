/* The objects that are recorded, and their tables. A call must reach the provider whatever becomes of the
 * recording, so none of this depends on the recorder's lock. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "../loader/dynamic.h"
#include "ofi.h"

enum { BUCKETS = 1024, MOST_PATCHED = 32 };

/* A node of the hash table from fids to objects. Readers take no lock, so a node is never freed, but is
 * reused for the next object of its bucket. */
struct node {
    const struct fid *_Atomic fid;
    struct object *_Atomic object;
    struct node *next;
};

static struct node *_Atomic buckets[BUCKETS];
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

/* The providers' tables that have hooks in place, with their original entries. */
static struct patched {
    const word *table;
    word originals[MOST_ENTRIES];
} patched[MOST_PATCHED];
static atomic_int patched_count;

static struct node *_Atomic *bucket_of(const struct fid *fid) {
    return &buckets[((uintptr_t)fid * 0x9e3779b97f4a7c15u >> 32) % BUCKETS];
}

static struct node *find(struct node *node, const struct fid *fid) {
    while (node && node->fid != fid)
        node = node->next;
    return node;
}

struct object *ofi_object(const struct fid *fid) {
    struct node *node = fid ? find(*bucket_of(fid), fid) : NULL;
    return node ? node->object : NULL;
}

void ofi_register(struct object *object) {
    struct node *_Atomic *bucket = bucket_of(object->fid);
    pthread_mutex_lock(&writing);
    struct node *node = find(*bucket, object->fid) ?: find(*bucket, NULL);
    if (!node) {
        node = calloc(1, sizeof *node);
        if (node) {
            node->next = *bucket;
            *bucket = node;
        }
    }
    if (node) {
        node->object = object;
        node->fid = object->fid;
    }
    pthread_mutex_unlock(&writing);
}

void ofi_unregister(struct object *object) {
    pthread_mutex_lock(&writing);
    struct node *node = find(*bucket_of(object->fid), object->fid);
    if (node)
        node->fid = NULL;
    pthread_mutex_unlock(&writing);
}

struct object *ofi_adopt(struct fid *fid, enum object_class class, const struct object *maker) {
    struct object *object = calloc(1, sizeof *object);
    if (!object)
        return NULL;
    object->fid = fid;
    object->class = class;
    object->references = 1;
    object->nested = maker->nested;
    object->domain = maker->domain;
    object->hooks[TABLE_COMMON] = &ofi_common_hooks;
    memcpy(object->provider, maker->provider, sizeof object->provider);
    ofi_register(object);
    if (ofi_object(fid) == object)
        return object;
    free(object);
    return NULL;
}

struct object *ofi_hold(struct object *object) {
    if (object)
        object->references++;
    return object;
}

void ofi_release(struct object *object) {
    if (!object)
        return;
    /* Only the thread that drops the last reference may touch the object afterwards. */
    int left = --object->references;
    if (left > 0)
        return;
    if (object->class == OBJECT_ENDPOINT) {
        ofi_release(object->endpoint.parent);
        ofi_release(object->endpoint.addresses);
        ofi_release(object->endpoint.sides[SIDE_SEND].queue);
        ofi_release(object->endpoint.sides[SIDE_RECV].queue);
        for (enum counted kind = 0; kind < COUNTED_LIMIT; kind++)
            ofi_release(object->endpoint.counters[kind]);
    } else if (object->class == OBJECT_QUEUE) {
        free(object->queue.pending.slots);
    } else if (object->class == OBJECT_ADDRESSES) {
        free(object->addresses.identities.slots);
    }
    free(object);
}

static size_t count_entries(const word *table, const struct hooks *hooks) {
    return MIN(MAX(table[0] / sizeof *table, (size_t)hooks->least_entries), MOST_ENTRIES);
}

static void put_hooks(word *table, const struct hooks *hooks) {
    for (size_t i = 1; i < count_entries(table, hooks); i++)
        if (hooks->entries[i] && table[i])
            table[i] = (word)hooks->entries[i];
}

void ofi_wrap(struct object *object) {
    for (enum ofi_table table = 0; table < TABLE_COUNT; table++) {
        const struct hooks *hooks = object->hooks[table];
        word *original = hooks ? object->fid->tables[table] : NULL, *copy = object->copies[table];
        if (!original || original == copy)
            continue;
        memcpy(copy, original, count_entries(original, hooks) * sizeof *copy);
        copy[0] = MIN(copy[0], sizeof object->copies[table]);
        put_hooks(copy, hooks);
        object->originals[table] = original;
        object->fid->tables[table] = copy;
    }
}

void ofi_unwrap(struct object *object) {
    for (enum ofi_table table = 0; table < TABLE_COUNT; table++)
        if (object->hooks[table] && object->fid->tables[table] == object->copies[table])
            object->fid->tables[table] = object->originals[table];
}

static int is_read_only(struct dl_phdr_info *module, size_t size, void *address) {
    (void)size;
    const ElfW(Phdr) *segment = dynamic_segment_at(module, PT_LOAD, (uintptr_t)address);
    return segment &&
           (!(segment->p_flags & PF_W) || dynamic_segment_at(module, PT_GNU_RELRO, (uintptr_t)address));
}

static struct patched *find_patched(const word *table) {
    for (int i = patched_count; i-- > 0;)
        if (patched[i].table == table)
            return &patched[i];
    return NULL;
}

bool ofi_patch(word *table, const struct hooks *hooks) {
    if (dl_iterate_phdr(is_read_only, table))
        return false;
    pthread_mutex_lock(&writing);
    /* The table's address does not show whether it has hooks, since a provider may have been unloaded and
     * loaded again. */
    bool has_hooks = table[1] == (word)hooks->entries[1];
    struct patched *kept = find_patched(table);
    if (!has_hooks && (kept || patched_count < MOST_PATCHED)) {
        bool is_new = !kept;
        kept = kept ?: &patched[patched_count];
        kept->table = table;
        memcpy(kept->originals, table, count_entries(table, hooks) * sizeof *table);
        patched_count += is_new;
        put_hooks(table, hooks);
    }
    pthread_mutex_unlock(&writing);
    return kept;
}

void *ofi_original(const struct fid *fid, enum ofi_table table, int entry) {
    const struct object *object = ofi_object(fid);
    if (object && object->originals[table])
        return (void *)object->originals[table][entry];
    const word *present = fid->tables[table];
    const struct patched *kept = find_patched(present);
    if (kept)
        return (void *)kept->originals[entry];
    /* The provider has given this fid the tables of another object, which are that object's copies. */
    object = (const void *)((const char *)(present - table * MOST_ENTRIES) - offsetof(struct object, copies));
    return (void *)object->originals[table][entry];
}
