/* verbatim-replay PLAN PROCESSES [LIBRARY...]: runs a plan that "verbatim replay" wrote.
 * PROCESSES is 0 under a launcher; otherwise it starts that many itself. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "interpreter.h"
#include "library.h"

const char *plan_folder;
int own_rank = -1;

const char *plan_path(const char *format, ...) {
    static char path[PATH_MAX + 64];
    int length = snprintf(path, PATH_MAX, "%s/", plan_folder);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path + strnlen(path, length), 64, format, arguments);
    va_end(arguments);
    return path;
}

void fail(const char *format, ...) {
    char reason[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fprintf(stderr, "verbatim-replay: %s\n", reason);
    FILE *file = plan_folder ? fopen(plan_path("refusal"), "wx") : NULL;
    if (file) {
        fputs(reason, file);
        fclose(file);
    }
    _exit(2);
}

/* Returns in each child. The parent ends with the first that fails, and takes the others with it. */
static void start_processes(int count) {
    for (int rank = 0; rank < count; rank++) {
        pid_t child = fork();
        if (child < 0)
            fail("cannot start process %d: %s", rank, strerror(errno));
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            own_rank = rank;
            return;
        }
    }
    int status = 0;
    while (wait(&status) > 0 && status == 0)
        ;
    _exit(status != 0);
}

int main(int count, char **arguments) {
    if (count < 3)
        fail("this program is started by: verbatim replay");
    plan_folder = arguments[1];
    if (atoi(arguments[2]) > 0)
        start_processes(atoi(arguments[2]));
    for (int i = 3; i < count; i++)
        library_open(arguments[i]);
    names_read();
    steps_run(-1);
    progress_start();
    steps_run(own_rank);
    progress_finish();
    return 0;
}
