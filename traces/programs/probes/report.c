/* Prints which of the functions in names.def this module can see, in each way that programs probe. It is built
 * into the program, into a library that the program links, and into one that it loads privately. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>

#define NAME(name) extern void name(void) __attribute__((weak));
#include "names.def"
#undef NAME

#define NAME(name) {#name, name},
static struct {
    const char *name;
    void (*volatile address)(void);
} in_data[] = {
#include "names.def"
};
#undef NAME

static void say(const char *way, const char *name, bool found) {
    if (found)
        printf("SEES %s %s %s\n", MODULE, way, name);
}

static void look_up(const char *way, void *handle, const char *name) {
    dlerror();
    bool found = dlsym(handle, name);
    say(way, name, found);
    say("wrong-dlerror", name, found == (dlerror() != NULL));
}

/* A constructor is the first code that could probe. */
__attribute__((constructor)) static void report(void) {
#define NAME(name) say("weak", #name, name);
#include "names.def"
    for (size_t i = 0; i < sizeof in_data / sizeof *in_data; i++) {
        say("weak-in-data", in_data[i].name, in_data[i].address);
        look_up("default", RTLD_DEFAULT, in_data[i].name);
        look_up("next", RTLD_NEXT, in_data[i].name);
    }
}
