/* The three binary interfaces of MPI (Open MPI's, MPICH's and the MPI 5 standard's) behind one set of
 * values. Nothing here links to an MPI: the library is found at run time, by its symbols. */
#ifndef VERBATIM_ABI_H
#define VERBATIM_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Every MPI argument is an integer or a pointer, and travels in one machine word. */
typedef uintptr_t word;

enum { ABI_MAX_PARAMS = 13, ABI_MAX_STATUS = 32, ABI_UNDEFINED = -32766, ABI_VERSION_BYTES = 8192 };
enum { ABI_FILE_MODES = 9 };

/* Callers clean the stack, so passing more words than a function takes is harmless. */
typedef int (*abi_function)(word, word, word, word, word, word, word, word, word, word, word, word, word);

/* The sizes and constants that differ between the binary interfaces. */
struct abi {
    const char *name;
    size_t handle_size, status_size;
    size_t status_source, status_tag, status_error; /* byte offsets in MPI_Status */
    word in_place, status_ignore;
    int any_source, any_tag, proc_null, root;
    int lock_exclusive, order_fortran;
    int mode_nocheck, mode_nostore, mode_noput, mode_noprecede, mode_nosucceed;
    int distribute_block, distribute_cyclic, distribute_default;
    int error_truncate, error_pending, error_in_status;
    int seek_set, seek_cur, seek_end;
    int file_modes[ABI_FILE_MODES]; /* in the order of the bits of schema.FileMode */
};

/* Set by abi_detect, and constant afterwards. */
extern struct abi abi;

/* Identifies the loaded MPI. It works before MPI_Init. */
bool abi_detect(void);

/* Returns the next definition of a function after ours, or else one in a library that was loaded with
 * RTLD_LOCAL, or else NULL. Any thread may call it. */
void *abi_find(const char *name);

/* The predefined handle with the name, or 0 if this library has none. */
word abi_predefined(const char *name);

/* Convert a schema.FileMode to this library's MPI_MODE_* bits, and back. */
int abi_file_mode(int neutral);
int abi_neutral_file_mode(int mode);

/* MPICH's handles are ints, so the upper half of the word that carries one is undefined. */
static inline word abi_handle(word argument) { return abi.handle_size == 4 ? (uint32_t)argument : argument; }

static inline word abi_handle_at(word array, int64_t index) {
    return abi.handle_size == 4 ? ((const uint32_t *)array)[index] : ((const word *)array)[index];
}

static inline int abi_invoke(abi_function function, const word a[ABI_MAX_PARAMS]) {
    return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
}

int abi_call(abi_function *cached, const char *name, const word arguments[ABI_MAX_PARAMS]);

/* Calls PMPI_name and returns its error code, or -1 if the library lacks it. Only one thread at a time may
 * use this macro, since the cached address is not atomic. */
#define ABI_CALL(name, ...)                                                                                  \
    ({                                                                                                       \
        static abi_function cached;                                                                          \
        abi_call(&cached, "PMPI_" #name, (word[ABI_MAX_PARAMS]){__VA_ARGS__});                               \
    })

#endif
