/* Saves the end of one rank's journal, which lies in the node's memory, from the rank's death and the node's
 * clean-up. The rank starts it, and it is a process of its own because nothing inside one outlasts SIGKILL.
 *
 *     verbatim-guard RING TAIL [COMMAND...]
 *
 * It copies the ring to the tail file once a second, since a batch system may kill it along with the rank,
 * and once more when the rank has died. Then it becomes the command. If the rank ends in order, it only goes.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "../journal.h"

/* A launcher waits for the end of the pipes and sockets that it gave the rank. */
static void close_inherited_files(void) {
    DIR *files = opendir("/proc/self/fd");
    for (struct dirent *entry; files && (entry = readdir(files));)
        if (atoi(entry->d_name) > STDERR_FILENO && atoi(entry->d_name) != dirfd(files))
            close(atoi(entry->d_name));
    if (files)
        closedir(files);
}

static void interrupt(int number) { (void)number; }

static void set_signals(void) {
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
    for (size_t i = 0; i < sizeof ignored / sizeof *ignored; i++)
        signal(ignored[i], SIG_IGN);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    struct timeval period = {.tv_sec = JOURNAL_TAIL_SECONDS};
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

static const char *tail_path;
static int tail = -1;
static struct journal_tail saved;

static bool write_tail(const void *bytes, size_t length, off_t offset) {
    return pwrite(tail, bytes, length, offset) == (ssize_t)length;
}

static bool save(const struct journal_ring *ring, bool is_last) {
    static unsigned char bytes[JOURNAL_RING_BYTES];
    struct journal_tail now = {.base = __atomic_load_n(&ring->base, __ATOMIC_ACQUIRE), .is_last = is_last};
    now.end = __atomic_load_n(&ring->end, __ATOMIC_ACQUIRE);
    size_t length = now.end > now.base ? now.end - now.base : 0;
    bool has_news = length > 0 && now.end != saved.end;
    if (length > sizeof bytes || !(has_news || is_last))
        return false;
    memcpy(bytes, ring->bytes, length);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (__atomic_load_n(&ring->base, __ATOMIC_ACQUIRE) != now.base)
        return false; /* the journal's file has these bytes by now */
    if (tail < 0)
        tail = open(tail_path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    /* A reader must not take the new bytes for those that the old header describes. */
    struct journal_tail emptied = {.base = now.base, .end = now.base};
    if (now.base != saved.base && !write_tail(&emptied, sizeof emptied, 0))
        return false;
    if (!write_tail(bytes, length, sizeof now) || !write_tail(&now, sizeof now, 0))
        return false;
    saved = now;
    return true;
}

/* The rank removes its ring when the journal's file has it all, and so does a collector. */
static bool is_removed(int file) {
    struct stat status;
    return fstat(file, &status) != 0 || status.st_nlink == 0;
}

int main(int count, char **arguments) {
    close_inherited_files();
    int file = count >= 3 && chdir("/") == 0 ? open(arguments[1], O_RDONLY | O_CLOEXEC) : -1;
    const struct journal_ring *ring = mmap(NULL, sizeof *ring, PROT_READ, MAP_SHARED, file, 0);
    if (ring == MAP_FAILED)
        return 1;
    tail_path = arguments[2];
    set_signals();
    /* The rank's lock lasts as long as it has the ring mapped. */
    while (flock(file, LOCK_SH) != 0) {
        if (errno != EINTR)
            return 1;
        save(ring, false);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    bool is_saved = !is_removed(file) && save(ring, true) && fsync(tail) == 0;
    if (is_removed(file)) {
        unlink(tail_path);
        return 0;
    }
    if (is_saved)
        unlink(arguments[1]);
    return count > 3 ? execv(arguments[3], arguments + 3) != 0 : 0;
}
