/* Programs make the same calls again and again. A descriptor is what decoding and describing one came to: its
 * event, and its transfer with all that is known of how to read the buffers. The next such call starts from
 * there.
 *
 * A key is a hash of a call's site and arguments, apart from its tags. It has 64 bits, so it is trusted as a
 * digest is. */
#ifndef VERBATIM_DESCRIPTOR_H
#define VERBATIM_DESCRIPTOR_H

#include "../digest.h"
#include "call.h"

/* A key is the sum of these, for each two values and the place of the first. */
static inline uint64_t descriptor_key_part(int place, uint64_t first, uint64_t second) {
    unsigned __int128 product =
        (unsigned __int128)(first ^ DIGEST_KEY(place)) * (second ^ DIGEST_KEY(place + 1));
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Fills in a call from its descriptor, or returns false. Then it sets call->key if the call is worth one. */
bool descriptor_recall(struct call *call, uint64_t key);

/* For a call that has a key, and has just been described. */
void descriptor_keep(struct call *call);

/* A handle or an address may no longer mean what it did. */
void descriptors_outdate(void);

/* The same for a derived datatype, which also gets back the references to it. */
void descriptors_drop_typed(void);

#endif
