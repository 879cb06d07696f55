#include "clock.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    VALID_TICKS = 1 << 21,
    UNDISTURBED_TICKS = 1000,       /* a reading that took longer was interrupted */
    BASELINE_NS = 20 * 1000 * 1000, /* the counter's rate is measured over at least this long */
};

struct clock_anchor clock_anchor;

static struct clock_anchor baseline;
static bool counter_is_trusted;

void clock_start(void) {
    char source[8] = "";
    int file = open("/sys/devices/system/clocksource/clocksource0/current_clocksource", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    counter_is_trusted = read(file, source, sizeof source - 1) > 0 && strcmp(source, "tsc\n") == 0;
    close(file);
}

int64_t clock_ask_kernel(void) {
    struct timespec now;
    uint64_t before = clock_ticks();
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t after = clock_ticks();
    int64_t time = now.tv_sec * 1000000000 + now.tv_nsec;
    if (!counter_is_trusted || after - before > UNDISTURBED_TICKS)
        return time;
    clock_anchor.ticks = after;
    clock_anchor.time = time;
    if (time - baseline.time < BASELINE_NS)
        return time;
    if (baseline.time && after > baseline.ticks) {
        clock_anchor.tick_length =
            ((unsigned __int128)(time - baseline.time) << 32) / (after - baseline.ticks);
        clock_anchor.valid_ticks = VALID_TICKS;
    }
    baseline = clock_anchor;
    return time;
}
