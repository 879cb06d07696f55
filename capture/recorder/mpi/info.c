/* The info keys that release the library from a guarantee. MPI 4.1 has two, mpi_assert_allow_overtaking
 * and accumulate_ordering; every other key is a hint or an assertion about the program. Once seen, a key
 * counts for good, since operations that began under it may still be pending. */
#include <string.h>

#include "mpi.h"

enum { LONGEST_VALUE = 63 };

bool mpi_any_comm_allows_overtaking;

static bool read_key(word info, const char *key, char value[LONGEST_VALUE + 1]) {
    int found = 0;
    if (info && info != abi_predefined("MPI_INFO_NULL"))
        ABI_CALL(Info_get, info, (word)key, LONGEST_VALUE, (word)value, (word)&found);
    return found;
}

static word info_argument(const struct call *call) {
    return call_takes(call, ROLE_INFO) ? abi_handle(call_argument(call, ROLE_INFO)) : 0;
}

void mpi_read_comm_info(struct comm *comm, const struct call *call) {
    /* Spawn, accept and connect take a root. Their info is not the new communicator's, and on other ranks it
     * need not be valid. */
    if (call_takes(call, ROLE_PEER))
        return;
    char value[LONGEST_VALUE + 1] = "";
    /* Libraries accept other words than "true", so anything but "false" counts. */
    if (read_key(info_argument(call), "mpi_assert_allow_overtaking", value) && !strcasestr(value, "false"))
        comm->allows_overtaking = mpi_any_comm_allows_overtaking = true;
}

static bool relaxes_accumulate_ordering(word info) {
    char value[LONGEST_VALUE + 1] = "";
    return read_key(info, "accumulate_ordering", value) &&
           !(strstr(value, "rar") && strstr(value, "raw") && strstr(value, "war") && strstr(value, "waw"));
}

/* The ordering counts as relaxed if the program asked for that, if the library reports it, or if the
 * library cannot be asked. */
bool mpi_has_relaxed_ordering(word window, const struct call *call) {
    word in_use = 0;
    if (ABI_CALL(Win_get_info, window, (word)&in_use) != 0)
        return true;
    bool is_relaxed = relaxes_accumulate_ordering(in_use) || relaxes_accumulate_ordering(info_argument(call));
    ABI_CALL(Info_free, (word)&in_use);
    return is_relaxed;
}

static void leave(struct call *call) {
    if (call->result != 0)
        return;
    descriptors_outdate();
    if (call_takes(call, ROLE_COMM)) {
        struct comm *comm = mpi_comm(abi_handle(call_argument(call, ROLE_COMM)));
        if (comm)
            mpi_read_comm_info(comm, call);
        return;
    }
    word handle = abi_handle(call_argument(call, ROLE_WIN));
    struct window *window = mpi_window(handle);
    if (window && mpi_has_relaxed_ordering(handle, call))
        window->was_relaxed_later = true;
}

const struct handler mpi_info_handler = {.exit = leave};
