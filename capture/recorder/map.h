/* A hash map from words to pointers that are not NULL. A zeroed map is empty. */
#ifndef VERBATIM_MAP_H
#define VERBATIM_MAP_H

#include "recorder.h"

struct map {
    struct map_slot {
        uint64_t key;
        void *value;
    } * slots;
    size_t count, capacity;
};

void *map_get(const struct map *map, uint64_t key);

/* These return the key's earlier value, or NULL. */
void *map_put(struct map *map, uint64_t key, void *value);
void *map_remove(struct map *map, uint64_t key);

void map_remove_if_is(struct map *map, uint64_t key, const void *value);

#endif
