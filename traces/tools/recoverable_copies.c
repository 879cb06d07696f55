/* Compares the recorder's copy loop with memcpy, and runs it into a page that cannot be read. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../capture/recorder/recoverable_copy.h"

enum { LONGEST = 100, COUNT = 3, GAP = 5 };

static void recover(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    if (!recoverable_copy_recover(context))
        abort();
}

static bool copies_as_memcpy(struct runs runs) {
    char got[2 * COUNT * LONGEST + 1] = {0}, want[sizeof got] = {0};
    for (int i = 0; i < 2 * COUNT; i++)
        memcpy(want + i * runs.length, (char *)runs.start + i % COUNT * runs.stride, runs.length);
    return recoverable_copy(got, (struct runs[]){runs, runs}, 2) && memcmp(got, want, sizeof got) == 0;
}

int main(void) {
    size_t page = getpagesize();
    char *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), got[LONGEST];
    for (size_t i = 0; i < page; i++)
        memory[i] = 1 + i % 251;
    uintptr_t end = (uintptr_t)memory + page;
    mprotect((void *)end, page, PROT_NONE);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = recover, .sa_flags = SA_SIGINFO}, NULL);
    for (int length = 1; length <= LONGEST; length++) {
        for (int spare = 0; spare < 8; spare++)
            if (!copies_as_memcpy((struct runs){end - length - spare, length, -length - GAP, COUNT}))
                printf("WRONG %d bytes, %d from the end\n", length, spare);
        for (int readable = 0; readable < length; readable++)
            if (recoverable_copy(got, &(struct runs){end - readable, length, 0, 1}, 1))
                printf("WRONG %d bytes of which %d can be read\n", length, readable);
    }
    puts("RIGHT");
    return 0;
}
