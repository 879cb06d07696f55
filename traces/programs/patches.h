/* The one-sided workload of ../campaign: patches of SIZE bytes, or of any size from 8 bytes to 8 KB,
 * scattered over a window of 4 MB, or with REPEATS at a few offsets of it, or with ALIGNED a power of two apart. Each rank works out what both
 * windows must hold. */
#ifndef PATCHES_H
#define PATCHES_H

#include "campaign.h"

#ifndef WINDOW_MIB
#define WINDOW_MIB 4
#endif

enum { WINDOW_BYTES = WINDOW_MIB << 20, MOST_PATCHES = 16, LONGEST_PATCH = 8 << 10 };

static int patch_count; /* in an epoch, each in a lane of its own */

/* The interface defines these. Each goes to the other rank. */
static void put_patch(const void *source, size_t size, size_t offset);
static void get_patch(void *result, size_t size, size_t offset);
static void add_patch(const void *operand, size_t size, size_t offset);
static void fetch_and_add(const void *operand, void *result, size_t offset);
/* Completes both ranks' accesses, and lets each read its own window. */
static void end_epoch(void);

struct patch {
    size_t offset, size;
    uint64_t key;
};

static unsigned char windows[2][WINDOW_BYTES];
static unsigned char sources[MOST_PATCHES][LONGEST_PATCH], results[MOST_PATCHES][LONGEST_PATCH + TRAILING];

static struct patch patch_of(int origin, long round, int index) {
    uint64_t key = scrambled(round, 2 * index + origin);
    size_t words = (size_t)setting("SIZE", 0) / 8 ?: 1 + key % (1 << (1 + (key >> 40) % 10));
    size_t lane = WINDOW_BYTES / patch_count, places = (lane - LONGEST_PATCH - TRAILING) / 8;
    uint64_t place = setting("REPEATS", 0) ? scrambled(round / 2 % 8, 2 * index + origin) : key;
    if (setting("ALIGNED", 0))
        place = 0;
    return (struct patch){index * lane + (place >> 16) % places * 8, 8 * words, key};
}

static void access_patches(const char *kind, long round, bool faulty) {
    for (int i = 0; i < patch_count; i++) {
        struct patch patch = patch_of(rank, round, i);
        fill_numbers(sources[i], patch.size, patch.key);
    }
    for (int i = 0; i < patch_count; i++) {
        struct patch patch = patch_of(rank, round, i);
        if (faulty && rank == 0 && i == seed % patch_count)
            strike();
        if (strcmp(kind, "put") == 0)
            put_patch(sources[i], patch.size, patch.offset);
        else if (strcmp(kind, "get") == 0)
            get_patch(results[i], patch.size, patch.offset);
        else if (strcmp(kind, "accumulate") == 0)
            add_patch(sources[i], patch.size, patch.offset);
        else
            fetch_and_add(sources[i], results[i], patch.offset);
    }
    end_epoch();
}

static void update_models(const char *kind, long round) {
    static unsigned char operand[LONGEST_PATCH];
    for (int origin = 0; origin < 2; origin++)
        for (int i = 0; i < patch_count; i++) {
            struct patch patch = patch_of(origin, round, i);
            unsigned char *target = windows[1 - origin] + patch.offset;
            fill_numbers(operand, patch.size, patch.key);
            if (strcmp(kind, "put") == 0)
                memcpy(target, operand, patch.size);
            else
                add_numbers(target, operand, patch.size);
        }
}

/* Puts keep the window changing, but for half of those that start full. */
static void run_gets(long round) {
    if (seed % 4 != 1) {
        access_patches("put", 2 * round + 1, false);
        update_models("put", 2 * round + 1);
    }
    for (int i = 0; i < patch_count; i++)
        memset(results[i], 1 + round % 100, patch_of(rank, 2 * round, i).size + TRAILING);
    access_patches("get", 2 * round, is_faulty(round));
    for (int i = 0; i < patch_count; i++) {
        struct patch patch = patch_of(rank, 2 * round, i);
        confirm("a get", memcmp(results[i], windows[1 - rank] + patch.offset, patch.size) == 0);
        confirm("the byte after it", results[i][patch.size] == 1 + round % 100);
    }
}

/* The window is not in use yet. */
static void fill_window(void *window) {
    begin_workload();
    patch_count = setting("PATCHES", MOST_PATCHES);
    for (int owner = 0; owner < 2 && seed % 2; owner++)
        fill_numbers(windows[owner], WINDOW_BYTES, ~owner);
    memcpy(window, windows[rank], WINDOW_BYTES);
}

static void run_patches(const void *window) {
    const char *kind = getenv("OPERATION") ?: "put";
    end_epoch();
    for (long round = 0; round < rounds; round++) {
        if (chosen("OPERATION", "get")) {
            run_gets(round);
            continue;
        }
        access_patches(kind, round, is_faulty(round));
        update_models(kind, round);
        if (is_faulty(round)) {
            confirm("the window", memcmp(window, windows[rank], WINDOW_BYTES) == 0);
            end_epoch();
        }
    }
}

#endif
