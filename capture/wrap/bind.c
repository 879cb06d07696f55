/* Linked into a program with its stubs. Without the recorder, they go on jumping straight to rocSHMEM. */
#include <dlfcn.h>
#include <stddef.h>

#include "wrap.h"

#define HIDDEN __attribute__((visibility("hidden")))

extern HIDDEN struct verbatim_slot __start_verbatim_slots[], __stop_verbatim_slots[];

extern char my_pe __asm__(ROCSHMEM_MY_PE), n_pes __asm__(ROCSHMEM_N_PES),
    team_n_pes __asm__(ROCSHMEM_TEAM_N_PES), translate_pe __asm__(ROCSHMEM_TRANSLATE_PE);
extern __attribute__((weak)) char world __asm__(ROCSHMEM_WORLD), old_world __asm__(ROCSHMEM_OLD_WORLD),
    version_info __asm__(ROCSHMEM_VERSION_INFO);

/* It runs before the program's own constructors, which may call rocSHMEM. */
HIDDEN __attribute__((constructor(101))) void verbatim_bind_stubs(void) {
    verbatim_bind_function *bind = dlsym(RTLD_DEFAULT, "verbatim_rocshmem_bind");
    if (!bind) {
        dlerror();
        return;
    }
    const struct verbatim_slot queries[] = {{&my_pe, ROCSHMEM_MY_PE},
                                            {&n_pes, ROCSHMEM_N_PES},
                                            {&team_n_pes, ROCSHMEM_TEAM_N_PES},
                                            {&translate_pe, ROCSHMEM_TRANSLATE_PE},
                                            {&world, ROCSHMEM_WORLD},
                                            {&old_world, ROCSHMEM_OLD_WORLD},
                                            {&version_info, ROCSHMEM_VERSION_INFO}};
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++)
        bind(queries[i].symbol, queries[i].address);
    for (struct verbatim_slot *slot = __start_verbatim_slots; slot < __stop_verbatim_slots; slot++)
        slot->address = bind(slot->symbol, slot->address);
}
