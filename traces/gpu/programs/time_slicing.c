/* Two processes use GPUs of a stand-in vendor, whose device 1 runs processes at once. The first prints
 * whether it takes turns on each: alone, beside the second, and after that has ended. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder/device/time_slicing.h"

enum { SHARED, SHARED_AT_ONCE, OWN, DEVICES };

static pid_t first_process;

static bool slices_time(int ordinal) { return ordinal != SHARED_AT_ONCE; }

/* Other tests may run meanwhile, so the addresses are this run's own. */
static int device_bus(char *text, int size, int ordinal) {
    snprintf(text, size, "%d:%d", first_process, ordinal);
    return 0;
}

static struct vendor vendor = {.slices_time = slices_time, .device_bus = device_bus};
static struct gpu gpus[DEVICES];

static void use_devices(int count) {
    for (int ordinal = 0; ordinal < count; ordinal++) {
        gpus[ordinal] = (struct gpu){.vendor = &vendor, .place.ordinal = ordinal};
        time_slicing_register(&gpus[ordinal]);
    }
}

static void print_turns(const char *when) {
    printf("%s: %d %d %d\n", when, time_slicing_is_on(&gpus[SHARED]),
           time_slicing_is_on(&gpus[SHARED_AT_ONCE]), time_slicing_is_on(&gpus[OWN]));
}

int main(void) {
    first_process = getpid();
    pid_t second = fork();
    if (second == 0) {
        raise(SIGSTOP);
        use_devices(OWN);
        raise(SIGSTOP);
        return 0;
    }
    use_devices(DEVICES);
    for (const char *const *when = (const char *const[]){"alone", "beside", NULL}; *when; when++) {
        waitpid(second, NULL, WUNTRACED);
        print_turns(*when);
        kill(second, SIGCONT);
    }
    waitpid(second, NULL, 0);
    print_turns("after");
    return 0;
}
