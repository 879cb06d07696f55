#include "journal_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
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

#include "converter.h"
#include "disk_space.h"
#include "settings.h"

/* Leaves room in a path for the names of the journal's files. */
enum { FOLDER_MAX = PATH_MAX - 256 };

/* A trace holds the job's memory, so like a core file it is readable only by its owner. */
enum { PRIVATE_FILE = 0600, PRIVATE_FOLDER = 0700 };

enum { REMEMBERED_CHAPTERS = 4096 };

struct file {
    int descriptor;
    struct stat identity;
    uint64_t start; /* its position in the journal */
    char path[PATH_MAX];
};

static struct file head = {.descriptor = -1}, chapter = {.descriptor = -1};
static uint64_t chapter_starts[REMEMBERED_CHAPTERS], chapter_count;
static struct journal_ring *ring;
static char name[128], journals[FOLDER_MAX], stem[PATH_MAX - 64], ring_path[PATH_MAX], tail_path[PATH_MAX];

const char *journal_name(void) { return name; }

/* Creates a folder and its parents. Returns the absolute path, since the program may change its directory
 * later. */
static char *make_folder(const char *path) {
    static char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        bool is_last = slash[strspn(slash, "/")] == 0;
        *slash = 0;
        mkdir(partial, is_last ? PRIVATE_FOLDER : 0777);
        *slash = '/';
    }
    char *absolute = realpath(path, NULL);
    if (!absolute || strlen(absolute) >= FOLDER_MAX - 16) {
        int error = absolute                                              ? ENAMETOOLONG
                    : errno == ENOENT && mkdir(path, PRIVATE_FOLDER) == 0 ? ENOENT
                                                                          : errno;
        recorder_fail("cannot create %s: %s", path, strerror(error));
    }
    return absolute;
}

static void open_file(struct file *file, int flags) {
    int descriptor = open(file->path, O_RDWR | O_CLOEXEC | flags, PRIVATE_FILE);
    if (descriptor < 0 || fstat(descriptor, &file->identity) != 0)
        recorder_fail("cannot %s %s: %s", flags ? "create" : "open", file->path, strerror(errno));
    file->descriptor = recorder_renumber_descriptor(descriptor);
    if (file->descriptor < 0)
        recorder_fail("cannot keep %s open: %s", file->path, strerror(EMFILE));
    if (file == &head)
        flock(file->descriptor, LOCK_EX | LOCK_NB); /* tells "verbatim collect" that we are running */
}

/* A program may close descriptors that are not its own, and open its own files under their numbers. */
static bool is_still_ours(const struct file *file, struct stat *now) {
    return file->descriptor >= 0 && fstat(file->descriptor, now) == 0 &&
           now->st_ino == file->identity.st_ino && now->st_dev == file->identity.st_dev;
}

static void close_file(struct file *file) {
    struct stat now;
    if (is_still_ours(file, &now))
        close(file->descriptor);
    file->descriptor = -1;
}

/* Writing past RLIMIT_FSIZE would raise SIGXFSZ in the job. */
static bool within_size_limit(uint64_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

static void check_size(uint64_t size) {
    if (!within_size_limit(size))
        recorder_fail("the journal reached the file size limit (ulimit -f)");
}

/* Creates and maps the file at ring_path. Returns 0, or an errno value. */
static int map_ring(void) {
    int file = open(ring_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
    if (file < 0)
        return errno;
    /* A store to a hole in a mapped file raises SIGBUS when there is no room. */
    int error = posix_fallocate(file, 0, sizeof *ring);
    void *mapped = error ? MAP_FAILED : mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED) {
        error = error ? error : errno;
        unlink(ring_path);
    } else {
        ring = mapped;
        flock(file, LOCK_EX | LOCK_NB); /* the lock lasts as long as the mapping */
    }
    close(file);
    return error;
}

/* Shared mappings are not reliable on network and parallel file systems. */
static bool is_node_local(const char *folder) {
    struct statfs system;
    return statfs(folder, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC);
}

/* The ring goes in /dev/shm if possible, because a store to a mapped file whose disk has failed raises
 * SIGBUS. */
static void open_ring(void) {
    check_size(sizeof *ring);
    snprintf(ring_path, sizeof ring_path, "/dev/shm/verbatim-%s.ring", name);
    int error = map_ring();
    if (error && is_node_local(head.path)) {
        snprintf(ring_path, sizeof ring_path, "%s.ring", stem);
        error = map_ring();
    }
    if (error)
        recorder_fail("cannot create %s: %s", ring_path, strerror(error));
}

static char host[65];

static void choose_name(void) {
    gethostname(host, sizeof host - 1);
    for (char *c = host; *c; c++)
        if (*c <= ' ' || *c == '/' || (*c == '.' && c == host))
            *c = '_';
    /* Ranks in containers of their own may have the same pid. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(name, sizeof name, "%s-%d-%lx-%lx", host, getpid(), now.tv_sec, now.tv_nsec);
}

struct journal_ring *journal_files_open(const char *folder) {
    if (!recorder.folder)
        recorder.folder = make_folder(folder);
    snprintf(journals, sizeof journals, "%s/journals", recorder.folder);
    bool is_first_here = mkdir(journals, PRIVATE_FOLDER) == 0;
    choose_name();
    const char *scratch = settings_text("VERBATIM_SCRATCH", NULL);
    char *home = scratch ? make_folder(scratch) : NULL;
    snprintf(stem, sizeof stem, "%.*s/%s", FOLDER_MAX, home ? home : journals, name);
    free(home);
    snprintf(head.path, sizeof head.path, "%s.journal", stem);
    open_file(&head, O_CREAT | O_EXCL);
    /* If the journal is in scratch, a link shows on every machine that the rank exists, and where its
     * journal is. */
    static char link[PATH_MAX];
    snprintf(link, sizeof link, "%s/%s.journal", journals, name);
    if (scratch && strcmp(link, head.path) != 0 && symlink(head.path, link) != 0) {
        int error = errno;
        unlink(head.path);
        recorder_fail("cannot create %s: %s", link, strerror(error));
    }
    open_ring();
    static char notice[PATH_MAX];
    snprintf(notice, sizeof notice, "%s/%s" JOURNAL_SHORTAGE, journals, scratch ? host : "disk");
    disk_space_start(head.descriptor, notice);
    snprintf(tail_path, sizeof tail_path, "%s.tail", stem);
    converter_start(name, ring_path, tail_path, is_first_here);
    return ring;
}

static struct file *last_file(void) { return chapter.start ? &chapter : &head; }

const char *journal_files_write(const void *bytes, size_t length, uint64_t position) {
    struct file *file = last_file();
    struct stat now;
    if (!is_still_ours(file, &now)) {
        open_file(file, 0);
    } else if (now.st_nlink == 0) {
        journal_files_remove_ring();
        recorder_fail("%s has been removed", file->path);
    }
    if (disk_space_is_short(file->descriptor, position + length))
        return "No space left but what the job itself may need";
    position -= file->start;
    check_size(position + length);
    for (size_t done = 0; done < length;) {
        ssize_t written =
            pwrite(file->descriptor, (const char *)bytes + done, length - done, position + done);
        int error = written < 0 ? errno : written == 0 ? EIO : 0;
        if (error == ENOSPC || error == EDQUOT)
            return strerror(error);
        if (error && error != EINTR)
            recorder_fail("cannot write to %s: %s", file->path, strerror(error));
        done += MAX(written, 0);
    }
    return NULL;
}

static void name_chapter(uint64_t start, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s.%lu.chapter", stem, start);
}

/* Removes the last chapter, unless the file before it has been discarded. */
static bool remove_last_chapter(void) {
    static char previous_path[PATH_MAX];
    uint64_t previous = chapter_count > 1 ? chapter_starts[(chapter_count - 2) % REMEMBERED_CHAPTERS] : 0;
    name_chapter(previous, previous_path);
    struct stat file;
    bool is_whole =
        stat(previous ? previous_path : head.path, &file) == 0 && previous + file.st_size == chapter.start;
    if (!is_whole)
        return false;
    close_file(&chapter);
    unlink(chapter.path);
    chapter_count--;
    name_chapter(chapter.start = previous, chapter.path);
    if (previous)
        open_file(&chapter, 0);
    return true;
}

uint64_t journal_files_cut(uint64_t position) {
    while (chapter.start > position && remove_last_chapter())
        ;
    struct file *file = last_file();
    position = MAX(position, file->start);
    if (truncate(file->path, position - file->start) != 0)
        recorder_fail("cannot shorten %s: %s", file->path, strerror(errno));
    return position;
}

bool journal_files_end(const void *bytes, size_t length, uint64_t position) {
    struct file *file = last_file();
    struct stat now;
    position -= file->start;
    return is_still_ours(file, &now) && within_size_limit(position + length) &&
           ftruncate(file->descriptor, position) == 0 &&
           pwrite(file->descriptor, bytes, length, position) == (ssize_t)length;
}

void *journal_files_copy(size_t length) {
    struct stat now;
    void *copy = !chapter.start && is_still_ours(&head, &now) ? malloc(length) : NULL;
    if (copy && pread(head.descriptor, copy, length, 0) == (ssize_t)length)
        return copy;
    free(copy);
    return NULL;
}

void journal_files_start_chapter(uint64_t position) {
    close_file(&chapter);
    chapter.start = chapter_starts[chapter_count++ % REMEMBERED_CHAPTERS] = position;
    name_chapter(position, chapter.path);
    open_file(&chapter, O_CREAT | O_EXCL);
}

bool journal_files_are_followed(void) {
    static char marker[PATH_MAX];
    snprintf(marker, sizeof marker, "%s/" JOURNAL_FOLLOWER, journals);
    return chapter.start || access(marker, F_OK) == 0;
}

void journal_files_remove_ring(void) {
    unlink(ring_path);
    unlink(tail_path);
}

void journal_files_close(void) {
    if (ring)
        munmap(ring, sizeof *ring);
    ring = NULL;
    close_file(&chapter);
    close_file(&head);
}
