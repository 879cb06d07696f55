/* Loads the library that its argument names privately, as Python loads an extension. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc == 2 && dlopen(argv[1], RTLD_NOW | RTLD_LOCAL))
        return 0;
    fprintf(stderr, "%s\n", dlerror());
    return 1;
}
