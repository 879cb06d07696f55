#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fail.h"

void library_open(const char *path) {
    if (!dlopen(path, RTLD_LAZY | RTLD_GLOBAL))
        fail("cannot load %s", dlerror());
}

struct modules {
    const char *paths[1024];
    size_t count;
};

static int list_module(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size;
    struct modules *modules = context;
    if (*module->dlpi_name && !strstr(module->dlpi_name, "libverbatim.so"))
        modules->paths[modules->count++] = module->dlpi_name;
    return modules->count == LENGTH(modules->paths);
}

/* The recorder defines every function that it knows, whether or not a library does. */
static bool is_defined(const char *name) {
    struct modules modules = {.count = 0};
    dl_iterate_phdr(list_module, &modules);
    bool defined = false;
    for (size_t i = 0; !defined && i < modules.count; i++) {
        void *module = dlopen(modules.paths[i], RTLD_LAZY | RTLD_NOLOAD);
        defined = module && dlsym(module, name);
        if (module)
            dlclose(module);
    }
    return defined;
}

void *library_function(const char *name) { return is_defined(name) ? dlsym(RTLD_DEFAULT, name) : NULL; }

word library_call(void **cached, const char *name, const word a[ABI_MAX_PARAMS]) {
    if (!*cached)
        *cached = library_function(name);
    if (!*cached)
        fail("the library has no %s", name);
    return ((word(*)(word, word, word, word, word, word)) * cached)(a[0], a[1], a[2], a[3], a[4], a[5]);
}

static pid_t parent_of(pid_t pid) {
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *status = fopen(path, "r");
    int parent = 0;
    while (status && fgets(line, sizeof line, status) && sscanf(line, "PPid: %d", &parent) != 1)
        ;
    if (status)
        fclose(status);
    return parent;
}

static struct launcher {
    enum { UNKNOWN, OPEN_MPI, HYDRA } family;
    char folder[PATH_MAX];
} find_launcher(void) {
    static const char *const daemons[] = {"hydra_pmi_proxy", "orterun", "orted", "prterun", "prted", "prte"};
    struct launcher launcher = {.family = getenv("OMPI_COMM_WORLD_RANK") ? OPEN_MPI : UNKNOWN};
    for (pid_t pid = getppid(); pid > 1; pid = parent_of(pid)) {
        char link[64], path[PATH_MAX] = "";
        snprintf(link, sizeof link, "/proc/%d/exe", pid);
        char *slash = readlink(link, path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
        for (size_t i = 0; slash && i < LENGTH(daemons); i++)
            if (strcmp(slash + 1, daemons[i]) == 0) {
                launcher.family = i == 0 ? HYDRA : OPEN_MPI;
                memcpy(launcher.folder, path, slash - path);
                return launcher;
            }
    }
    return launcher;
}

bool library_load(const char *symbol, const char *const names[]) {
    static const char *const folders[] = {"../lib", "../lib64", "../lib/release"};
    if (is_defined(symbol))
        return true;
    struct launcher launcher = find_launcher();
    for (size_t i = 0; *launcher.folder && i < LENGTH(folders); i++)
        for (const char *const *name = names; *name; name++) {
            char path[2 * PATH_MAX];
            snprintf(path, sizeof path, "%s/%s/%s", launcher.folder, folders[i], *name);
            if (dlopen(path, RTLD_LAZY | RTLD_GLOBAL))
                return true;
        }
    for (const char *const *name = names; *name; name++)
        if (dlopen(*name, RTLD_LAZY | RTLD_GLOBAL))
            return true;
    return false;
}

void library_load_mpi(bool prefer_open_mpi) {
    static const char *const open_mpi[] = {"libmpi.so.40", NULL};
    static const char *const mpich[] = {"libmpich.so.12",
                                        "libmpi.so.12",
                                        "libmpi_gnu_123.so.12",
                                        "libmpi_gnu_91.so.12",
                                        "libmpi_gnu.so.12",
                                        "libmpi_cray.so.12",
                                        "libmpi_amd.so.12",
                                        "libmpi_intel.so.12",
                                        "libmpi_nvidia.so.12",
                                        "libmpi_abi.so.1",
                                        NULL};
    struct launcher launcher = find_launcher();
    bool is_open_mpi = launcher.family == UNKNOWN ? prefer_open_mpi : launcher.family == OPEN_MPI;
    if (!library_load("PMPI_Comm_rank", is_open_mpi ? open_mpi : mpich) &&
        (launcher.family != UNKNOWN || !library_load("PMPI_Comm_rank", is_open_mpi ? mpich : open_mpi)))
        fail("cannot find this launcher's MPI library; name it with --library");
    if (!abi_detect())
        fail("this MPI is not of the Open MPI, MPICH or standard family");
}
