#include "arrival.h"

#include <string.h>

#include "../digest.h"

/* This runs for pending receives in every call that waits or polls, so a digest would be too slow. */
static uint64_t checksum_of(const struct arrival_watch *watch) {
    const unsigned char *at = (const void *)watch->start, *end = at + watch->size;
    uint64_t sum = 0, word;
    for (int64_t words = watch->size / (int64_t)sizeof word; words > 0; words--, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        sum = (sum << 1 | sum >> 63) * DIGEST_GOLDEN + word;
    }
    for (; at < end; at++)
        sum = sum * DIGEST_GOLDEN + *at;
    return sum;
}

void arrival_await(struct arrival_watch *watch, const struct buffer *destination) {
    bool is_watched = destination->seen.known && destination->is_known_on_host && !destination->listed;
    if (!is_watched)
        return;
    /* The whole destination has just been read, so its first bytes are readable. */
    watch->start = destination->run ?: segment_low(&destination->first);
    /* A receive buffer need not exist beyond its first page if the message is short. */
    watch->size =
        MIN(MIN(destination->size, MEMORY_LINE), MEMORY_PAGE - (int64_t)(watch->start % MEMORY_PAGE));
    watch->logical_time = recorder.logical_time;
    watch->checksum = checksum_of(watch);
}

bool arrival_notice(struct arrival_watch *watch, struct buffer *destination) {
    if (watch->size == 0 || watch->logical_time == recorder.logical_time)
        return false;
    bool was_read_at_entry = recorder.at_exit && watch->logical_time + 1 == recorder.logical_time;
    /* At the exit of the posting call, the program has had no chance to unmap the bytes since the entry
     * read them. */
    bool is_in_post = recorder.at_exit && destination->began_at + 1 == recorder.logical_time;
    bool is_readable = is_in_post || memory_readable(watch->start, watch->size, TRUST_PENDING);
    watch->logical_time = recorder.logical_time;
    if (is_readable && checksum_of(watch) == watch->checksum)
        return false;
    int64_t watched = watch->size;
    watch->size = 0;
    if (!is_readable || !was_read_at_entry || destination->seen.logical_time == recorder.logical_time)
        return false;
    bool watches_all = destination->run && watched == destination->size;
    if (!watches_all && !buffer_was_just_read(destination))
        destination->seen.changed_outside_library = true; /* the program may have stored beyond the data */
    destination->seen.logical_time = recorder.logical_time - 1;
    return true;
}
