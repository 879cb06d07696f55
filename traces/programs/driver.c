#include "driver.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SCENARIOS = 64 };

int rank, ranks, left, right;
bool mistake;

static struct scenario {
    const char *name;
    void (*run)(void);
} scenarios[MOST_SCENARIOS];
static int scenario_count;

static const char *running;
static unsigned generation;
static atomic_bool failed;

_Noreturn void give_up(const char *problem, const char *detail) {
    fprintf(stderr, "%s: %s\n", problem, detail);
    exit(2);
}

void scenario_add(const char *name, void (*run)(void)) {
    if (scenario_count == MOST_SCENARIOS)
        give_up("one scenario too many", name);
    scenarios[scenario_count++] = (struct scenario){name, run};
}

int pattern(int key, int index) {
    uint64_t mixed = ((uint64_t)generation << 48 ^ (uint64_t)key << 32 ^ index) * 0x9e3779b97f4a7c15u;
    mixed = (mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9u;
    return 1 + (mixed >> 40);
}

void renew_patterns(void) { generation++; }

void fill(int *values, int count, int key) {
    for (int i = 0; i < count; i++)
        values[i] = pattern(key, i);
}

void blank(int *values, int count) {
    for (int i = 0; i < count; i++)
        values[i] = BLANK;
}

void expect(const char *what, bool holds) {
    if (holds)
        return;
    failed = true;
    printf("WRONG %s on rank %d in %s\n", what, rank, running);
}

void expect_filled(const char *what, const int *values, int count, int key) {
    int same = 0;
    while (same < count && values[same] == pattern(key, same))
        same++;
    expect(what, same == count);
}

void expect_blank(const char *what, const int *values, int count) {
    int same = 0;
    while (same < count && values[same] == BLANK)
        same++;
    expect(what, same == count);
}

void expect_equal(const char *what, const int *got, const int *want, int count) {
    expect(what, memcmp(got, want, count * sizeof *got) == 0);
}

long setting(const char *variable, long otherwise) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 0) : otherwise;
}

void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory)
        give_up("out of memory in", running);
    return memory;
}

static void run(const char *name) {
    for (int i = 0; i < scenario_count; i++) {
        if (strcmp(scenarios[i].name, name) == 0) {
            running = name;
            renew_patterns();
            scenarios[i].run();
            return;
        }
    }
    give_up("no such scenario", name);
}

int main(int argc, char **argv) {
    /* MPICH unbuffers the output, which would let the lines of two ranks mix. */
    static char line[BUFSIZ];
    join_job(&argc, &argv);
    setvbuf(stdout, line, _IOLBF, sizeof line);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;

    mistake = argc > 1 && strcmp(argv[1], "--mistake") == 0;
    int first_name = 1 + mistake;
    for (int i = first_name; i < argc; i++)
        run(argv[i]);
    for (int i = 0; first_name == argc && i < scenario_count; i++)
        run(scenarios[i].name);

    if (!failed)
        printf("RIGHT rank %d\n", rank);
    leave_job();
    return 0;
}
