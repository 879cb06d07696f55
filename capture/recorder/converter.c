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
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../journal.h"
#include "settings.h"

/* The C library's other name for clone. ThreadSanitizer takes a call of clone for a fork, and from then on
 * misses the locks of the calling thread. */
extern __typeof__(clone) __clone;

enum { STACK_BYTES = 256 << 10 };

struct launch {
    char **arguments;
    bool waits;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
};

/* A child that has called exec always raises SIGCHLD when it ends, and the program may handle that signal.
 * So an intermediate process, which raises none, starts the helper and either waits for it or leaves it an
 * orphan. */
static int run_intermediate_process(void *context) {
    struct launch *launch = context;
    char *environment[] = {"GOMAXPROCS=1", NULL};
    signal(SIGCHLD, SIG_DFL);
    /* A helper that runs beside the rank must not inherit the rank's binding to a core. */
    cpu_set_t anywhere;
    memset(&anywhere, 0xff, sizeof anywhere);
    if (!launch->waits)
        sched_setaffinity(0, sizeof anywhere, &anywhere);
    pid_t child;
    int status = posix_spawn(&child, launch->arguments[0], &launch->files, &launch->attributes,
                             launch->arguments, environment);
    if (status == 0 && launch->waits && waitpid(child, &status, 0) < 0)
        return 1;
    return status != 0;
}

/* Whether orphans are reparented to this process, which would then see them end, or wait for them. */
static bool adopts_orphans(void) {
    int is_subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || getpid() == 1;
}

static bool run(char **arguments, bool waits) {
    struct launch launch = {.arguments = arguments, .waits = waits};
    posix_spawn_file_actions_init(&launch.files);
    for (int stream = 0; stream < 3; stream++)
        posix_spawn_file_actions_addopen(&launch.files, stream, "/dev/null", O_RDWR, 0);
    sigset_t all, none, previous;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&launch.attributes);
    posix_spawnattr_setsigmask(&launch.attributes, &none);
    /* In a session of its own, the helper can finish even if the launcher kills the job because another
     * rank failed. */
    posix_spawnattr_setflags(&launch.attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    char *stack = recorder_allocate(1, STACK_BYTES);
    int status = -1;
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pid_t child = __clone(run_intermediate_process, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, &launch);
    if (child > 0)
        waitpid(child, &status, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    free(stack);
    posix_spawnattr_destroy(&launch.attributes);
    posix_spawn_file_actions_destroy(&launch.files);
    return status == 0;
}

static char program[PATH_MAX + 32], guard[PATH_MAX + 32];

/* Finds the helpers from the library's path. This is done at load time, because the path may be relative
 * and the program may change its directory. */
__attribute__((constructor)) static void locate_programs(void) {
    Dl_info library;
    if (!dladdr(program, &library) || !realpath(library.dli_fname, program))
        return;
    strcpy(guard, program);
    strcpy(strrchr(guard, '/'), "/verbatim-guard");
    strcpy(strrchr(program, '/'), "/../bin/verbatim");
}

static bool parent_converts;

/* A "verbatim record" around the launcher leaves JOURNAL_CLAIM in the trace folder. If that file is
 * missing, this node has a different folder under the same path. */
static bool shares_folder_with_parent(void) {
    static char claim[PATH_MAX];
    snprintf(claim, sizeof claim, "%s/" JOURNAL_CLAIM, recorder.folder);
    return !getenv("VERBATIM_STEP") || access(claim, F_OK) == 0;
}

/* Reports the journal's name to a parent "verbatim record", and decides whether that parent will convert
 * it. */
static void tell_parent(const char *journal, bool is_first_here) {
    const char *path = settings_text("VERBATIM_JOURNAL_LIST", NULL);
    int list = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    parent_converts =
        path ? list >= 0 && dprintf(list, "%s\n", journal) > 0 : getenv("VERBATIM_PARENT_CONVERTS") != NULL;
    if (list >= 0)
        close(list);
    if (path || !parent_converts || shares_folder_with_parent())
        return;
    parent_converts = false;
    char host[65] = "";
    gethostname(host, sizeof host - 1);
    if (is_first_here)
        recorder_say("%s is not on a shared file system, so the ranks on %s leave their trace there",
                     recorder.folder, host);
}

void converter_start(const char *journal, const char *ring, const char *tail, bool is_first_here) {
    tell_parent(journal, is_first_here);
    char *arguments[] = {guard,     (char *)ring, (char *)tail,    program,
                         "collect", "--process",  (char *)journal, (char *)recorder.folder,
                         NULL};
    /* The guard gets the command that converts the journal only if that is in scratch. Otherwise any
     * machine can convert it. */
    if (!settings_text("VERBATIM_SCRATCH", NULL))
        arguments[3] = NULL;
    if (!adopts_orphans())
        run(arguments, false);
}

void converter_finish(const char *folder, const char *journal) {
    /* A parent on another machine cannot read this one's scratch. */
    if (parent_converts && !settings_text("VERBATIM_SCRATCH", NULL))
        return;
    char *arguments[] = {program, "collect", "--process", (char *)journal, (char *)folder, NULL};
    if (!run(arguments, true))
        recorder_say("left a journal unconverted; run: verbatim collect %s", folder);
}

bool converter_trim(const char *folder, const char *journal, int64_t max_size) {
    char size[24];
    snprintf(size, sizeof size, "%ld", max_size);
    char *arguments[] = {program,     "collect",       "--trim",       size,
                         "--process", (char *)journal, (char *)folder, NULL};
    return run(arguments, max_size || adopts_orphans());
}
