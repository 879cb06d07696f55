/* Each GPU's PCI address is hashed to an offset in the directory /dev/shm, and each process that uses the
 * GPU holds a read lock on that byte. A process then asks whether anyone else has such a lock. This
 * creates no file, and the locks end with their processes. */
#include "time_slicing.h"

#include <fcntl.h>

#include "../../digest.h"

static int folder = -1;

void time_slicing_register(struct gpu *gpu) {
    struct vendor *vendor = gpu->vendor;
    char bus[32] = "";
    bool takes_turns = vendor->slices_time && vendor->slices_time(gpu->place.ordinal);
    if (!takes_turns || vendor->device_bus(bus, sizeof bus - 1, gpu->place.ordinal) != 0)
        return;
    if (folder < 0)
        folder = recorder_renumber_descriptor(open("/dev/shm", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    struct flock lock = {.l_type = F_RDLCK, .l_start = digest_bytes(bus, sizeof bus, 0) >> 2, .l_len = 1};
    if (fcntl(folder, F_OFD_SETLK, &lock) == 0)
        gpu->locked_byte = lock.l_start;
}

bool time_slicing_is_on(const struct gpu *gpu) {
    struct flock other = {.l_type = F_WRLCK, .l_start = gpu->locked_byte, .l_len = 1};
    return gpu->locked_byte && fcntl(folder, F_OFD_GETLK, &other) == 0 && other.l_type != F_UNLCK;
}
