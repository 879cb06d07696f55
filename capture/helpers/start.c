/* Starts a rank of Open MPI 4 with the recorder's variables, as that library's "fork agent".
 *
 * Its launcher passes on to other nodes only the variables that begin with OMPI_, and those that it is told
 * of. There are two ways to tell it, it refuses both at once, and a script around it may use either. So
 * "verbatim record" sends NAME as OMPI_VERBATIM_NAME, and this program sets it again. */
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char prefix[] = "OMPI_VERBATIM_";

/* The recorder's own variables are whole values. The others are lists, and the job may have entries too. */
static void restore(const char *name, const char *value) {
    const char *present = getenv(name);
    bool is_list = strncmp(name, "VERBATIM_", strlen("VERBATIM_")) != 0;
    char *joined;
    if (!present)
        setenv(name, value, true);
    else if (is_list && !strstr(present, value) && asprintf(&joined, "%s:%s", value, present) >= 0)
        setenv(name, joined, true);
}

static char *next_sent_variable(void) {
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, prefix, strlen(prefix)) == 0 && strchr(*variable, '='))
            return strdup(*variable);
    return NULL;
}

static void run_in(const char *folder, char **command) {
    char *path;
    if (folder && !strchr(command[0], '/') && asprintf(&path, "%s/%s", folder, command[0]) >= 0)
        execv(path, command);
}

int main(int count, char **arguments) {
    if (count < 2)
        return 2;
    for (char *value; (value = next_sent_variable());) {
        char *name = strsep(&value, "=");
        unsetenv(name);
        restore(name + strlen(prefix), value);
    }
    /* The launcher looks for a program in its --path, in PATH and in the working directory. */
    run_in(getenv("OMPI_exec_path"), arguments + 1);
    execvp(arguments[1], arguments + 1);
    run_in(".", arguments + 1);
    fprintf(stderr, "verbatim: cannot start %s: %s\n", arguments[1], strerror(errno));
    return 127;
}
