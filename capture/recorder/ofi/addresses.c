/* Identifies endpoints and their peers. An endpoint's identity is a digest of its address, which its peers
 * get from their address vectors. The checker later joins the two. */
#include <netinet/in.h>
#include <string.h>

#include "../../digest.h"
#include "ofi.h"

enum { LONGEST_ADDRESS = 512 };

struct address {
    size_t length;
    union {
        char bytes[LONGEST_ADDRESS + 1];
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    };
};

static bool is_text(const struct address *address) {
    size_t length = 0;
    while (address->bytes[length] >= ' ' && address->bytes[length] <= '~')
        length++;
    for (size_t i = length; i < address->length; i++)
        if (address->bytes[i])
            return false;
    return true;
}

/* Digests an address. It leaves out what differs between its forms: the padding that providers add, and
 * the "scheme://" that shm drops. */
static uint64_t identity_of(struct address *address, uint32_t format) {
    const char *start = address->bytes;
    size_t length = address->length = MIN(address->length, LONGEST_ADDRESS);
    bool is_socket = format >= FI_SOCKADDR && format <= FI_SOCKADDR_IN6;
    if (is_socket && address->four.sin_family == AF_INET) {
        length = offsetof(struct sockaddr_in, sin_zero);
    } else if (is_socket && address->six.sin6_family == AF_INET6) {
        address->six.sin6_flowinfo = 0;
        length = offsetof(struct sockaddr_in6, sin6_scope_id);
    } else if (is_text(address)) {
        const char *scheme_end = strstr(start, "://");
        start = scheme_end ? scheme_end + strlen("://") : start;
        length = strlen(start);
    }
    while (length > 0 && !start[length - 1])
        length--;
    return length > 0 ? digest_bytes(start, length, 0) ?: 1 : 0;
}

void ofi_identify(struct object *endpoint) {
    struct object *root = ofi_root(endpoint);
    if (root->endpoint.identity || !root->endpoint.modelled)
        return;
    const word *table = root->fid->tables[TABLE_CONNECTIONS];
    struct address address = {.length = LONGEST_ADDRESS};
    word arguments[OFI_WORDS] = {(word)root->fid, (word)address.bytes, (word)&address.length};
    if (table && (int)ofi_forward((void *)table[CONNECTIONS_GET_NAME], arguments) == 0)
        root->endpoint.identity = identity_of(&address, root->endpoint.address_format);
}

static struct map own_identities;

bool ofi_is_own(uint64_t identity) { return map_get(&own_identities, identity); }

int64_t ofi_endpoint_id(struct object *endpoint) {
    struct endpoint *root = &ofi_root(endpoint)->endpoint;
    root->id = root->id ?: event_new_handle();
    if (!root->identity || root->is_listed)
        return root->id;
    root->is_listed = true;
    map_put(&own_identities, root->identity, &own_identities);
    int64_t keys = endpoint->domain.region_mode & FI_MR_ENDPOINT ? root->id : endpoint->domain.id;
    const size_t *sizes = root->ordered_sizes;
    journal_note("ofi", "%ld %ld %ld %d %lu %lu %lu %lu %s", root->id, (int64_t)root->identity, keys,
                 root->is_scalable, root->order, sizes[0], sizes[1], sizes[2], endpoint->provider);
    return root->id;
}

void ofi_name_provider(struct object *endpoint) {
    if (!endpoint->endpoint.has_named_provider)
        journal_note("provider", "%s", endpoint->provider);
    endpoint->endpoint.has_named_provider = true;
}

struct peer {
    struct map *identities;
    uint64_t address, identity;
};

static void remember(void *context) {
    struct peer *peer = context;
    map_put(peer->identities, peer->address, (void *)peer->identity);
}

uint64_t ofi_identify_peer(struct object *endpoint, uint64_t address) {
    const struct endpoint *root = &ofi_root(endpoint)->endpoint;
    struct object *vector = endpoint->endpoint.addresses ?: root->addresses;
    if (!vector || address == FI_ADDR_UNSPEC || !recorder_lock())
        return 0;
    struct peer peer = {&vector->addresses.identities, address & UINT64_MAX >> vector->addresses.context_bits,
                        0};
    peer.identity = (uintptr_t)map_get(peer.identities, peer.address);
    recorder_unlock();
    if (peer.identity)
        return peer.identity;
    struct address found = {.length = LONGEST_ADDRESS};
    word arguments[OFI_WORDS] = {(word)vector->fid, peer.address, (word)found.bytes, (word)&found.length};
    if ((int)ofi_forward(ofi_original(vector->fid, TABLE_OWN, ADDRESSES_LOOK_UP), arguments) == 0)
        peer.identity = identity_of(&found, root->address_format);
    if (peer.identity)
        recorder_run(remember, &peer);
    return peer.identity;
}

/* Forgets the removed addresses, since their fi_addr_t values will be given to other peers. */
static void remove_describe(struct call *call) {
    struct address_vector *vector = &ofi_call_of(call)->object->addresses;
    const uint64_t *addresses = (const uint64_t *)call->arguments[1];
    for (size_t i = 0; addresses && i < call->arguments[2]; i++)
        map_remove(&vector->identities, addresses[i] & UINT64_MAX >> vector->context_bits);
}

static ssize_t remove_addresses(struct ofi_call *layer_call) {
    static const struct handler handler = {.describe = remove_describe};
    return ofi_call(layer_call, &handler);
}

OFI_HOOK(remove, fi_av_remove, TABLE_OWN, ADDRESSES_REMOVE, remove_addresses)

ssize_t ofi_open_addresses(struct ofi_call *layer_call) {
    static const struct hooks hooks = {7, {[ADDRESSES_REMOVE] = hook_remove}};
    if (ofi_call(layer_call, NULL) != 0)
        return layer_call->returned;
    const struct fi_address_vector_attributes *attributes = (const void *)layer_call->call.arguments[1];
    struct object *vector =
        ofi_adopt(*(struct fid **)layer_call->call.arguments[2], OBJECT_ADDRESSES, layer_call->object);
    if (vector) {
        vector->addresses.context_bits = attributes ? attributes->context_bits & 63 : 0;
        vector->hooks[TABLE_OWN] = &hooks;
        ofi_wrap(vector);
    }
    return 0;
}
