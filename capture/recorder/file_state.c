#include "file_state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "../digest.h"
#include "evidence.h"

#define SECOND 1000000000L

/* Budgets in nanoseconds, for statx and for waiting. Each starts with half a second, and then gets half a
 * percent of the time. */
static struct budget asking = {SECOND / 2, SECOND / 2, 5000, 0}, waiting = {SECOND / 2, SECOND / 2, 5000, 0};

/* From Linux 6.13 on, some file systems give a file a new time at its first change after a stat. */
static bool kernel_has_multigrain_times(void) {
    struct utsname system;
    if (uname(&system) != 0)
        return false;
    char *rest;
    long major = strtol(system.release, &rest, 10);
    return major > 6 || (major == 6 && *rest == '.' && strtol(rest + 1, NULL, 10) >= 13);
}

enum file_times file_times_of(const char *path) {
    struct statfs system;
    switch (path && statfs(path, &system) == 0 ? (uint32_t)system.f_type : 0) {
    case 0xef53:     /* ext */
    case 0x58465342: /* XFS */
    case 0x9123683e: /* Btrfs */
    case 0x01021994: /* tmpfs */
        return kernel_has_multigrain_times() ? TIMES_EXACT : TIMES_LOCAL;
    case 0x794c7630: /* overlayfs */
    case 0x2fc12fc1: /* ZFS */
    case 0xf2f52010: /* F2FS */
        return TIMES_LOCAL;
    default:
        return TIMES_REMOTE;
    }
}

static int64_t nanoseconds(struct statx_timestamp time) { return time.tv_sec * SECOND + time.tv_nsec; }

/* Returns a hash that identifies a file. Device numbers of a shared file system differ from host to host,
 * and inode numbers of local ones repeat, so the time of creation is used where there is one. */
static uint64_t identity_of(const struct statx *status, bool is_local) {
    struct {
        uint64_t inode, born, device;
        char host[72];
    } key = {.inode = status->stx_ino};
    if (status->stx_mask & STATX_BTIME) {
        key.born = nanoseconds(status->stx_btime);
    } else if (is_local) {
        key.device = (uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor;
        gethostname(key.host, sizeof key.host);
    }
    return digest_bytes(&key, sizeof key, 0);
}

struct file_state file_state_of(const char *path, enum file_times times) {
    bool is_local = times != TIMES_REMOTE;
    if (!path)
        return (struct file_state){0};
    struct statx status;
    int64_t began = recorder_clock();
    int error = statx(AT_FDCWD, path, 0, STATX_BASIC_STATS | STATX_BTIME, &status) == 0 ? 0 : errno;
    asking.balance = MAX(asking.balance - (recorder_clock() - began), -asking.limit);
    if (error || !S_ISREG(status.stx_mode))
        return (struct file_state){.known = error == ENOENT, .size = -1};
    return (struct file_state){.known = true,
                               .is_local = is_local,
                               .is_settled = times == TIMES_EXACT,
                               .size = status.stx_size,
                               .modified = nanoseconds(status.stx_mtime),
                               .identity = identity_of(&status, is_local)};
}

bool file_state_is_cheap(void) { return recorder.level != LEVEL_NONE && budget_balance(&asking) > 0; }

static int64_t coarse_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

void file_state_settle(struct file_state *state) {
    enum { LONGEST_TICK = 10000000, PAUSE = 250000 };
    if (!state->known || state->size < 0 || state->is_settled)
        return;
    /* Some file systems count whole seconds. */
    int64_t last = state->modified % SECOND == 0 ? state->modified + SECOND : state->modified;
    while (coarse_time() <= last) {
        bool is_near = last - coarse_time() <= LONGEST_TICK;
        if (!is_near || recorder.level == LEVEL_NONE || budget_balance(&waiting) <= 0)
            return;
        int64_t began = recorder_clock();
        nanosleep(&(struct timespec){.tv_nsec = PAUSE}, NULL);
        waiting.balance -= recorder_clock() - began;
    }
    state->is_settled = true;
}

void file_state_write(const struct file_state *state, int64_t owner, enum mark when) {
    if (state->known)
        evidence_write(&(struct journal_snapshot){.owner = owner,
                                                  .side = SIDE_COMPARE,
                                                  .part = PART_FILE_STATE,
                                                  .marks = when | (state->is_local ? MARK_WATCHED : 0) |
                                                           (state->is_settled ? 0 : MARK_UNSETTLED),
                                                  .offset = MIN(state->size, 1L << 56),
                                                  .digest = state->modified,
                                                  .changed = state->identity,
                                                  .data = NO_DATA});
}
