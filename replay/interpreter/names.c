/* The functions and constants that the plan refers to by number. */
#include <stdlib.h>
#include <string.h>

#include "interpreter.h"
#include "library.h"

static struct name *names;
static int64_t name_count;

void names_read(void) {
    FILE *file = fopen(plan_path("names"), "r");
    if (!file)
        fail("cannot read the plan in %s: every node must be able to; choose a shared folder with --scratch",
             plan_folder);
    for (struct name name = {0}; fscanf(file, " %c %ms %ms", &name.kind, &name.first, &name.other) == 3;) {
        names = realloc(names, (name_count + 1) * sizeof *names);
        if (!names)
            fail("out of memory");
        names[name_count++] = name;
    }
    fclose(file);
}

static bool resolve_function(struct name *name, const char *function) {
    size_t length = strlen(function);
    name->large_count = length > 2 && strcmp(function + length - 2, "_c") == 0;
    return (name->value = (word)library_function(shmem_symbol(function)));
}

const struct name *name_resolved(int64_t number) {
    struct name *name = &names[number];
    if (name->resolved)
        return name;
    if (name->kind == 'c' && strncmp(name->first, "MPI_", 4) == 0)
        name->resolved = mpi_constant(name->first, &name->value);
    else if (name->kind != 'f')
        name->resolved = (name->value = (word)helper_named(name->first));
    else
        name->resolved = resolve_function(name, name->first) || resolve_function(name, name->other);
    if (!name->resolved)
        fail("the trace needs %s, which this library does not have", name->first);
    return name;
}

void names_resolve(void) {
    for (int64_t number = 0; number < name_count; number++)
        name_resolved(number);
}
