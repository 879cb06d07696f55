/* Tells which names are GPU calls, and which of those we do not know. */
#include <string.h>

#include "hooks.h"

static const char *const harmless[] = {
#include "harmless.def"
};

static bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

/* What follows the vendor's prefix, or NULL if the name has none. */
static const char *after_prefix(const char *name) {
    if (name[0] == '_' && name[1] == 'Z') { /* a few of HIP's are C++ */
        name += name[2] == 'N' ? 3 : 2;
        while (*name >= '0' && *name <= '9')
            name++;
    }
    bool is_hips = name[0] == 'h' && name[1] == 'i' && name[2] == 'p';
    if (is_hips)
        return is_upper(name[3]) || name[3] == '_' ? name + 3 : NULL;
    bool is_cudas = name[0] == 'c' && name[1] == 'u';
    return is_cudas && is_upper(name[2]) ? name + 2 : NULL;
}

/* A suffix such as "_v2" is ignored. */
static bool is_harmless(const char *stem) {
    size_t length = strcspn(stem, "_");
    for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++)
        if (strncmp(harmless[i], stem, length) == 0 && !harmless[i][length])
            return true;
    return false;
}

bool hook_name_is_gpu_call(const char *name) { return after_prefix(name) != NULL; }

bool hook_is_missing(const char *name) {
    const char *stem = after_prefix(name);
    return stem && !hook_named(name) && !is_harmless(stem) && !is_harmless(name);
}
