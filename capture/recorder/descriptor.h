/* A cache of decoded calls, since programs make the same calls again and again. A descriptor is the result
 * of decoding and describing one call: its event's fields, and its transfer with all that is known about
 * the buffers. A repeat of the call starts from there.
 *
 * The key is a 64-bit hash of the call's site and arguments, except its tags. As with digests, collisions
 * are assumed not to happen. */
#ifndef VERBATIM_DESCRIPTOR_H
#define VERBATIM_DESCRIPTOR_H

#include "../digest.h"
#include "call.h"

/* A key is the sum of these terms, one for each pair of values. `place` is the index of the first value. */
static inline uint64_t descriptor_key_part(int place, uint64_t first, uint64_t second) {
    unsigned __int128 product =
        (unsigned __int128)(first ^ DIGEST_KEY(place)) * (second ^ DIGEST_KEY(place + 1));
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Fills in a call from its descriptor. If there is none, it returns false, and sets call->key if the call
 * has been seen before and so is worth caching. */
bool descriptor_lookup(struct call *call, uint64_t key);

/* Caches the descriptor of a call that has a key and has just been described. */
void descriptor_store(struct call *call);

/* Invalidates all descriptors, because a handle or an address may have changed its meaning. */
void descriptors_outdate(void);

/* Drops the descriptors that use a derived datatype, and with them their references to the types. */
void descriptors_drop_typed(void);

#endif
