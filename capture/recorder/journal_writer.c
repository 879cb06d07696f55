#include "journal_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

/* Room that only the note saying why recording stopped may use. */
enum { LAST_WORDS = 1024, RING_ROOM = JOURNAL_RING_BYTES - LAST_WORDS };

static struct {
    int file;
    struct journal_ring *ring;
    size_t used, room;
    uint64_t size_limit;
    char name[128], ring_path[PATH_MAX];
} journal = {.file = -1};

const char *journal_name(void) { return journal.name; }

static void make_folders(const char *path) {
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(partial, 0777);
        *slash = '/';
    }
}

/* Shared mappings are not reliable on network and parallel file systems. */
static bool is_node_local(int file) {
    struct statfs system;
    if (fstatfs(file, &system) != 0)
        return false;
    return system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
           system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* Passing RLIMIT_FSIZE would raise SIGXFSZ in the job. */
static void check_size(uint64_t size) {
    if (size > journal.size_limit)
        recorder_fail("the journal reached the file size limit (ulimit -f)");
}

static void open_ring(const char *journals) {
    const char *format = is_node_local(journal.file) ? "%s/%s.ring" : "/dev/shm/%.0sverbatim-%s.ring";
    snprintf(journal.ring_path, sizeof journal.ring_path, format, journals, journal.name);
    check_size(sizeof *journal.ring);
    int file = open(journal.ring_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    /* A store to a hole in a mapped file raises SIGBUS when the disk is full. */
    int error = file < 0 ? errno : posix_fallocate(file, 0, sizeof *journal.ring);
    void *ring =
        error ? MAP_FAILED : mmap(NULL, sizeof *journal.ring, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    error = error ? error : errno;
    if (file >= 0)
        close(file);
    if (ring == MAP_FAILED) {
        unlink(journal.ring_path);
        recorder_fail("cannot create %s: %s", journal.ring_path, strerror(error));
    }
    journal.ring = ring;
    journal.room = RING_ROOM;
}

void journal_open(const char *folder) {
    char journals[PATH_MAX - 256], path[PATH_MAX], host[65] = "";
    make_folders(folder);
    /* The program may change its directory later. */
    if (!(recorder.folder = realpath(folder, NULL)))
        recorder_fail("cannot create %s: %s", folder, strerror(errno));
    snprintf(journals, sizeof journals, "%s/journals", recorder.folder);
    mkdir(journals, 0777);
    gethostname(host, sizeof host - 1);
    for (char *c = host; *c; c++)
        if (*c <= ' ' || *c == '/' || (*c == '.' && c == host))
            *c = '_';
    snprintf(journal.name, sizeof journal.name, "%s-%d-%lx", host, getpid(), time(NULL));
    snprintf(path, sizeof path, "%s/%s.journal", journals, journal.name);
    journal.file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (journal.file < 0)
        recorder_fail("cannot create %s: %s", path, strerror(errno));
    flock(journal.file, LOCK_EX | LOCK_NB); /* tells "verbatim collect" that we are running */

    struct rlimit limit;
    journal.size_limit = getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
    open_ring(journals);
    *(struct journal_header *)journal.ring->bytes = (struct journal_header){JOURNAL_MAGIC, JOURNAL_VERSION};
    journal.used = sizeof(struct journal_header);
    journal_commit();
    journal_flush();
}

uint64_t journal_position(void) { return journal.ring->base + journal.used; }

void journal_commit(void) {
    if (journal.ring)
        __atomic_store_n(&journal.ring->end, journal_position(), __ATOMIC_RELEASE);
}

void journal_flush(void) {
    check_size(journal_position());
    for (size_t done = 0; done < journal.used;) {
        ssize_t written =
            pwrite(journal.file, journal.ring->bytes + done, journal.used - done, journal.ring->base + done);
        if (written < 0 && errno != EINTR)
            recorder_fail("cannot write to %s: %s", recorder.folder, strerror(errno));
        done += MAX(written, 0);
    }
    __atomic_store_n(&journal.ring->base, journal_position(), __ATOMIC_RELEASE);
    journal.used = 0;
}

static size_t padded(size_t length) { return (length + 7) & ~(size_t)7; }

void *journal_reserve(enum journal_record type, size_t length) {
    size_t size = 8 + padded(length);
    if (journal.used + size > journal.room)
        journal_flush();
    uint64_t *record = (uint64_t *)(journal.ring->bytes + journal.used);
    journal.used += size;
    record[0] = length << 8 | type;
    return record + 1;
}

static void append_bytes(const void *bytes, size_t length) {
    for (size_t done = 0, count; done < length; done += count) {
        if (journal.used == journal.room)
            journal_flush();
        count = MIN(length - done, journal.room - journal.used);
        memcpy(journal.ring->bytes + journal.used, (const char *)bytes + done, count);
        journal.used += count;
    }
}

void journal_append(enum journal_record type, const void *head, size_t head_length, const void *tail,
                    size_t tail_length) {
    uint64_t header = (head_length + tail_length) << 8 | type;
    append_bytes(&header, sizeof header);
    append_bytes(head, head_length);
    append_bytes(tail, tail_length);
    journal.used = padded(journal.used);
}

void journal_note(const char *key, const char *format, ...) {
    static char text[16 << 10];
    size_t length = snprintf(text, 64, "%s", key) + 1;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, sizeof text - length, format, arguments);
    va_end(arguments);
    journal_append(RECORD_NOTE, NULL, 0, text, length + strlen(text + length));
}

void journal_detach(void) {
    if (journal.ring)
        munmap(journal.ring, sizeof *journal.ring);
    if (journal.file >= 0)
        close(journal.file);
    journal.ring = NULL;
    journal.file = -1;
}

void journal_close(void) {
    journal_commit();
    journal_flush();
    unlink(journal.ring_path);
    journal_detach();
}

void journal_abandon(const char *cause) {
    if (journal.ring) {
        /* Drop the call that was half written, which may reach back into the file. */
        if (journal.ring->end < journal.ring->base)
            journal.ring->base = journal.ring->end;
        journal.used = journal.ring->end - journal.ring->base;
        journal.room = JOURNAL_RING_BYTES;
        journal_note("ending", "recording stopped: %s", cause);
        journal_commit();
    }
    journal_detach();
}
