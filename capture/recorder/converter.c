#include "converter.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "settings.h"

enum { STACK_BYTES = 256 << 10 };

struct launch {
    char **arguments;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
};

/* The end of a child that has run exec always raises SIGCHLD, which the program may handle. So a
 * go-between that raises no signal starts the converter and waits for it. */
static int go_between(void *context) {
    struct launch *launch = context;
    char *environment[] = {"GOMAXPROCS=1", NULL};
    signal(SIGCHLD, SIG_DFL);
    pid_t converter;
    int status = -1;
    if (posix_spawn(&converter, launch->arguments[0], &launch->files, &launch->attributes, launch->arguments,
                    environment) == 0)
        waitpid(converter, &status, 0);
    return status != 0;
}

static bool run(char **arguments) {
    struct launch launch = {.arguments = arguments};
    posix_spawn_file_actions_init(&launch.files);
    for (int stream = 0; stream < 3; stream++)
        posix_spawn_file_actions_addopen(&launch.files, stream, "/dev/null", O_RDWR, 0);
    sigset_t all, none, previous;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&launch.attributes);
    posix_spawnattr_setsigmask(&launch.attributes, &none);
    /* A session of its own lets it finish when the launcher kills the job for another rank's status. */
    posix_spawnattr_setflags(&launch.attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    char *stack = recorder_allocate(1, STACK_BYTES);
    int status = -1;
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pid_t child = clone(go_between, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, &launch);
    if (child > 0)
        waitpid(child, &status, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    free(stack);
    posix_spawnattr_destroy(&launch.attributes);
    posix_spawn_file_actions_destroy(&launch.files);
    return status == 0;
}

static char program[PATH_MAX + 32];

/* The library may have been named by a relative path, and the program may change its directory. */
__attribute__((constructor)) static void locate_program(void) {
    Dl_info library;
    if (dladdr(program, &library) && realpath(library.dli_fname, program))
        strcpy(strrchr(program, '/'), "/../bin/verbatim");
}

static bool parent_converts;

void converter_start(const char *journal) {
    const char *path = settings_text("VERBATIM_JOURNAL_LIST", NULL);
    int list = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    parent_converts =
        path ? list >= 0 && dprintf(list, "%s\n", journal) > 0 : getenv("VERBATIM_PARENT_CONVERTS") != NULL;
    if (list >= 0)
        close(list);
}

void converter_finish(const char *folder, const char *journal) {
    /* A parent on another machine cannot read this one's scratch. */
    if (parent_converts && !settings_text("VERBATIM_SCRATCH", NULL))
        return;
    char *arguments[] = {program, "collect", "--process", (char *)journal, (char *)folder, NULL};
    if (!run(arguments))
        recorder_say("left a journal unconverted; run: verbatim collect %s", folder);
}

bool converter_trim(const char *folder, const char *journal, int64_t max_size) {
    char size[24];
    snprintf(size, sizeof size, "%ld", max_size);
    return run(
        (char *[]){program, "collect", "--trim", size, "--process", (char *)journal, (char *)folder, NULL});
}
