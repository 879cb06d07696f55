#include "map.h"

#include <stdlib.h>

#include "../digest.h"

/* Returns the slot at which the linear search for a key starts. Keys are often evenly spaced, and with a
 * single multiplication some spacings would fill adjacent slots. */
static size_t home(const struct map *map, uint64_t key) {
    return (__builtin_bswap64(key * DIGEST_GOLDEN) * DIGEST_GOLDEN >> 32) & (map->capacity - 1);
}

static struct map_slot *find(const struct map *map, uint64_t key) {
    size_t at = home(map, key);
    while (map->slots[at].key != key && map->slots[at].value)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

void *map_get(const struct map *map, uint64_t key) { return map->count ? find(map, key)->value : NULL; }

COLD static void grow(struct map *map) {
    struct map larger = {.count = map->count, .capacity = MAX(2 * map->capacity, 256)};
    larger.slots = recorder_allocate(larger.capacity, sizeof *larger.slots);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *find(&larger, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = larger;
}

void *map_put(struct map *map, uint64_t key, void *value) {
    if (2 * (map->count + 1) > map->capacity)
        grow(map);
    struct map_slot *slot = find(map, key);
    void *earlier = slot->value;
    map->count += !earlier;
    *slot = (struct map_slot){key, value};
    return earlier;
}

static void empty(struct map *map, struct map_slot *slot) {
    size_t mask = map->capacity - 1, hole = slot - map->slots;
    /* Later entries of the run move back, so that no search ends early at the hole. */
    for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask)
        if (((at - home(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    map->slots[hole].value = NULL;
    map->count--;
}

void *map_remove(struct map *map, uint64_t key) {
    struct map_slot *slot = map->count ? find(map, key) : NULL;
    void *value = slot ? slot->value : NULL;
    if (value)
        empty(map, slot);
    return value;
}

void map_remove_if_is(struct map *map, uint64_t key, const void *value) {
    struct map_slot *slot = map->count ? find(map, key) : NULL;
    if (slot && slot->value == value)
        empty(map, slot);
}
