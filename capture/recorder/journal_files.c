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

#include "settings.h"

/* Programs count on getting the lowest descriptors, above all those that they have just closed. */
enum { FIRST_DESCRIPTOR = 200, FOLDER_MAX = PATH_MAX - 256 };

struct file {
    int descriptor;
    struct stat identity;
    uint64_t start; /* its position in the journal */
    char path[PATH_MAX];
};

static struct file head = {.descriptor = -1}, chapter = {.descriptor = -1};
static struct journal_ring *ring;
static char name[128], journals[FOLDER_MAX], stem[PATH_MAX - 64], ring_path[PATH_MAX];

const char *journal_name(void) { return name; }

/* Returns its absolute path, since the program may change its directory later. */
static char *make_folder(const char *path) {
    static char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(partial, 0777);
        *slash = '/';
    }
    char *absolute = realpath(path, NULL);
    if (!absolute || strlen(absolute) >= FOLDER_MAX - 16) {
        int error = absolute ? ENAMETOOLONG : errno == ENOENT && mkdir(path, 0777) == 0 ? ENOENT : errno;
        recorder_fail("cannot create %s: %s", path, strerror(error));
    }
    return absolute;
}

static void open_file(struct file *file, int flags) {
    int descriptor = open(file->path, O_RDWR | O_CLOEXEC | flags, 0666);
    if (descriptor < 0 || fstat(descriptor, &file->identity) != 0)
        recorder_fail("cannot %s %s: %s", flags ? "create" : "open", file->path, strerror(errno));
    if ((file->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR)) < 0)
        file->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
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

/* Passing RLIMIT_FSIZE would raise SIGXFSZ in the job. */
static void check_size(uint64_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        recorder_fail("the journal reached the file size limit (ulimit -f)");
}

/* Returns the cause if it fails. */
static int map_ring(void) {
    int file = open(ring_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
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
        flock(file, LOCK_EX | LOCK_NB); /* it lasts as long as the mapping */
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

/* Memory is the first choice, because a store to a file whose disk has failed raises SIGBUS. */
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

static void choose_name(void) {
    char host[65] = "";
    gethostname(host, sizeof host - 1);
    for (char *c = host; *c; c++)
        if (*c <= ' ' || *c == '/' || (*c == '.' && c == host))
            *c = '_';
    /* A "verbatim record" that wraps one rank knows its own journals by their last part. */
    snprintf(name, sizeof name, "%s-%d-%lx-%x", host, getpid(), time(NULL),
             atoi(settings_text("VERBATIM_PARENT_CONVERTS", "0")));
}

struct journal_ring *journal_files_open(const char *folder) {
    if (!recorder.folder)
        recorder.folder = make_folder(folder);
    snprintf(journals, sizeof journals, "%s/journals", recorder.folder);
    mkdir(journals, 0777);
    choose_name();
    const char *scratch = settings_text("VERBATIM_SCRATCH", NULL);
    char *home = scratch ? make_folder(scratch) : NULL;
    snprintf(stem, sizeof stem, "%.*s/%s", FOLDER_MAX, home ? home : journals, name);
    free(home);
    snprintf(head.path, sizeof head.path, "%s.journal", stem);
    open_file(&head, O_CREAT | O_EXCL);
    /* The link shows on every machine that the rank exists, and where its journal is. */
    static char link[PATH_MAX];
    snprintf(link, sizeof link, "%s/%s.journal", journals, name);
    if (scratch && strcmp(link, head.path) != 0 && symlink(head.path, link) != 0) {
        int error = errno;
        unlink(head.path);
        recorder_fail("cannot create %s: %s", link, strerror(error));
    }
    open_ring();
    return ring;
}

void journal_files_write(const void *bytes, size_t length, uint64_t position) {
    struct file *file = chapter.start ? &chapter : &head;
    struct stat now;
    if (!is_still_ours(file, &now)) {
        open_file(file, 0);
    } else if (now.st_nlink == 0) {
        journal_files_remove_ring();
        recorder_fail("%s has been removed", file->path);
    }
    position -= file->start;
    check_size(position + length);
    for (size_t done = 0; done < length;) {
        ssize_t written =
            pwrite(file->descriptor, (const char *)bytes + done, length - done, position + done);
        if (written <= 0 && (written == 0 || errno != EINTR))
            recorder_fail("cannot write to %s: %s", file->path, strerror(written ? errno : EIO));
        done += MAX(written, 0);
    }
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
    snprintf(chapter.path, sizeof chapter.path, "%s.%lu.chapter", stem, chapter.start = position);
    open_file(&chapter, O_CREAT | O_EXCL);
}

bool journal_files_are_followed(void) {
    static char marker[PATH_MAX];
    snprintf(marker, sizeof marker, "%s/" JOURNAL_FOLLOWER, journals);
    return access(marker, F_OK) == 0;
}

void journal_files_remove_ring(void) { unlink(ring_path); }

void journal_files_close(void) {
    if (ring)
        munmap(ring, sizeof *ring);
    ring = NULL;
    close_file(&chapter);
    close_file(&head);
}
