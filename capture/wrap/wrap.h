/* How a program that was linked with --wrap reaches the recorder. Programs outlive releases, so this only
 * grows by new names. */
#ifndef VERBATIM_WRAP_H
#define VERBATIM_WRAP_H

/* A function or a variable of the program's own rocSHMEM. A stub jumps to its slot's address. */
struct verbatim_slot {
    void *address;
    const char *symbol;
};

/* The recorder exports this as verbatim_rocshmem_bind. It remembers the address, and returns what the program
 * should call instead. */
typedef void *verbatim_bind_function(const char *symbol, void *address);

/* What the recorder asks rocSHMEM itself. */
#define ROCSHMEM_MY_PE "_ZN8rocshmem14rocshmem_my_peEv"
#define ROCSHMEM_N_PES "_ZN8rocshmem14rocshmem_n_pesEv"
#define ROCSHMEM_TEAM_N_PES "_ZN8rocshmem19rocshmem_team_n_pesEPm"
#define ROCSHMEM_TRANSLATE_PE "_ZN8rocshmem26rocshmem_team_translate_peEPmiS0_"
#define ROCSHMEM_WORLD "_ZN8rocshmem4host19ROCSHMEM_TEAM_WORLDE"
#define ROCSHMEM_OLD_WORLD "_ZN8rocshmem19ROCSHMEM_TEAM_WORLDE"
#define ROCSHMEM_VERSION_INFO "_ZN8rocshmem32rocshmem_vendor_get_version_infoEPiS0_S0_"

#endif
