/* Stands in for several hosts: under MPICH, rank N is told that it runs on $HOST_OF_N. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *system) {
    char variable[64];
    int status = syscall(SYS_uname, system);
    snprintf(variable, sizeof variable, "HOST_OF_%s", getenv("PMI_RANK") ?: "");
    if (getenv(variable))
        snprintf(system->nodename, sizeof system->nodename, "%s", getenv(variable));
    return status;
}
