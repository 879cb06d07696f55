/* The executable and the shared libraries that are loaded. */
#ifndef VERBATIM_MODULE_H
#define VERBATIM_MODULE_H

#include <limits.h>

#include "recorder.h"

struct module {
    char path[PATH_MAX], build_id[129];
    uintptr_t bias, start, end;
    bool is_executable;
};

void module_each(void (*visit)(const struct module *));

bool module_find(uintptr_t address, struct module *found);

#endif
