#include "disk_space.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/quota.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#ifndef SYS_quotactl_fd
#define SYS_quotactl_fd 443 /* Linux 5.14, on every architecture */
#endif

/* On a parallel file system each query goes to a server. So a rank checks the free space only when its
 * journal has grown by a sixteenth, or after this interval. */
#define ASKING_INTERVAL_NS (10L * 1000 * 1000 * 1000)

enum { QUOTA_BLOCK = 1024 };

static char notice_path[PATH_MAX];
static int64_t earlier_notice; /* the time of a notice that an earlier job left, or 0 */
static uint64_t free_at_start, size_when_asked;
static int64_t asked_at;

static uint64_t free_in_quota(int file, int kind, int id) {
    struct dqblk quota;
    if (syscall(SYS_quotactl_fd, file, QCMD((unsigned)Q_GETQUOTA, kind), id, &quota) != 0)
        return UINT64_MAX;
    bool under_soft_limit = quota.dqb_curspace < quota.dqb_bsoftlimit * QUOTA_BLOCK;
    uint64_t limit = (under_soft_limit ? quota.dqb_bsoftlimit : quota.dqb_bhardlimit) * QUOTA_BLOCK;
    return limit ? limit - MIN(quota.dqb_curspace, limit) : UINT64_MAX;
}

/* Returns the free bytes on a file's disk, within its quotas. statfs reflects a project quota. A quota
 * that neither statfs nor quotactl shows is found only when a write fails with EDQUOT. */
static uint64_t free_space_for(int file) {
    struct statfs disk;
    struct stat owner;
    if (fstatfs(file, &disk) != 0 || fstat(file, &owner) != 0 || disk.f_blocks == 0)
        return UINT64_MAX;
    uint64_t user = free_in_quota(file, USRQUOTA, owner.st_uid),
             group = free_in_quota(file, GRPQUOTA, owner.st_gid);
    return MIN(disk.f_bavail * disk.f_frsize, MIN(user, group));
}

static int64_t notice_time(void) {
    struct stat notice;
    return stat(notice_path, &notice) == 0 ? notice.st_mtim.tv_sec * 1000000000 + notice.st_mtim.tv_nsec : 0;
}

void disk_space_start(int journal, const char *notice) {
    snprintf(notice_path, sizeof notice_path, "%s", notice);
    earlier_notice = notice_time();
    free_at_start = free_space_for(journal);
    size_when_asked = 0;
}

bool disk_space_is_short(int journal, uint64_t size) {
    if (size <= size_when_asked + size_when_asked / 16 && recorder.now - asked_at < ASKING_INTERVAL_NS)
        return false;
    size_when_asked = size;
    asked_at = recorder.now;
    int64_t notice = notice_time();
    if (notice && notice != earlier_notice)
        return true;
    /* Either condition alone would stop too soon: the first if others are filling the disk, and the second
     * on a node-local disk, to which only some of the job's ranks write. */
    uint64_t free = free_space_for(journal),
             kept = recorder.max_size ? MIN(size, (uint64_t)recorder.max_size) : size;
    return free < free_at_start / 2 && free < kept * MAX(recorder.job_size, 1);
}

void disk_space_announce_shortage(void) {
    int notice = open(notice_path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (notice < 0)
        return;
    futimens(notice, NULL);
    close(notice);
}
