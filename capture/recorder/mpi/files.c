/* The calls on a file other than reads and writes. The library is never asked about a file: views and
 * pointers are worked out here, and sizes come from the file system. */
#include "files.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "../map.h"

/* The open files, by handle. MPI_File is a pointer in every binary interface. */
static struct map files;

/* What a call has learned at its entry. */
struct entry {
    struct file *file;
    word handle;
    struct file_state before;
};

/* MPI_File_open and MPI_File_close take a pointer to the handle, and all other calls the handle itself. */
static word handle_of(const struct call *call) {
    word handle = call_argument(call, ROLE_FILE), pointer = call_argument(call, ROLE_HANDLE);
    return pointer && memory_readable(pointer, sizeof handle, TRUST_IN_USE) ? *(const word *)pointer : handle;
}

struct file *file_of(struct call *call) {
    struct file *file = map_get(&files, handle_of(call));
    call->event.field[FIELD_OBJECT] = file ? file->id : 0;
    return file;
}

void file_release(struct file *file) {
    file->references--;
    if (file->references > 0)
        return;
    file_view_release(&file->view);
    free(file->path);
    free(file);
}

struct file_state file_stat(struct file *file) {
    struct file_state state = file_state_of(file->path, file->times);
    state.known &= state.size >= 0 && state.identity == file->identity;
    file->size_seen = state.known ? state.size : 0;
    return state;
}

struct file_state file_stat_if_cheap(struct file *file) {
    return file_state_is_cheap() ? file_stat(file) : (struct file_state){0};
}

void file_describe_view(struct event *event, const struct file *file, int64_t start) {
    const struct file_view *view = &file->view;
    int64_t values[] = {view->displacement, view->etype ? view->etype->id : 0,
                        view->filetype ? view->filetype->id : 0, view->representation};
    memcpy(event_add_list(event, ROLE_VIEW, 4), values, sizeof values);
    event_add(event, ROLE_FIRST, start);
}

/* ROMIO takes a prefix that names a file system, as in "lustre:/scratch/a". */
static const char *without_prefix(const char *name) {
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");
    bool may_have_prefix = length > 1 && name[length] == ':';
    return may_have_prefix && file_state_of(name, TIMES_REMOTE).size < 0 ? name + length + 1 : name;
}

static struct file_state state_of_argument(const struct call *call) {
    char name[PATH_MAX];
    if (!mpi_read_text(call, ROLE_PATH, name, sizeof name))
        return (struct file_state){0};
    const char *path = without_prefix(name);
    return file_state_of(path, file_times_of(path));
}

static enum whence whence_of(const struct call *call) {
    int whence = call_argument(call, ROLE_WHENCE);
    return whence == abi.seek_end ? WHENCE_END : whence == abi.seek_cur ? WHENCE_POINTER : WHENCE_START;
}

static int mode_of(const struct call *call) { return abi_neutral_file_mode(call_argument(call, ROLE_MODE)); }

static bool depends_on_size(const struct call *call) {
    return call->operation->variant == VARIANT_GET_SIZE ||
           (call_takes(call, ROLE_WHENCE) && whence_of(call) == WHENCE_END);
}

static void describe(struct call *call) {
    struct entry *entry = call->subject = cached_calloc(1, sizeof *entry);
    enum variant variant = call->operation->variant;
    if (call_takes(call, ROLE_MODE))
        event_add(&call->event, ROLE_MODE, mode_of(call));
    if (call_takes(call, ROLE_WHENCE))
        event_add(&call->event, ROLE_WHENCE, whence_of(call));
    if (call_takes(call, ROLE_REPRESENTATION))
        event_add(&call->event, ROLE_REPRESENTATION, mpi_representation(call));
    call_add_output(call, call_argument(call, ROLE_HANDLE), sizeof(word));
    if (call_takes(call, ROLE_PATH)) {
        entry->before = state_of_argument(call);
        if (call->operation->kind == KIND_OPEN_FILE)
            file_state_settle(&entry->before);
        return;
    }
    struct file *file = entry->file = file_of(call);
    if (!file)
        return;
    file->references++;
    entry->handle = handle_of(call);
    if (call_takes(call, ROLE_ANSWER) || call_takes(call, ROLE_WHENCE))
        file_describe_view(&call->event, file, file->pointer);
    if (depends_on_size(call) || variant == VARIANT_CLOSE_FILE || variant == VARIANT_SYNC_FILE)
        entry->before = file_stat(file);
}

/* The end of the file as an offset in the view. It is UNKNOWN_OFFSET if the size changed during the call,
 * or if the library may still hold writes that extend the file. */
static int64_t end_in_view(const struct file *file, const struct file_state *before,
                           const struct file_state *after) {
    int64_t size = MAX(before->size, 0);
    bool is_certain = before->known && after->known && size == after->size && size >= file->written_to;
    return is_certain ? file_view_end(&file->view, size) : UNKNOWN_OFFSET;
}

static void define(const struct file *file, const struct call *call) {
    struct event definition = {
        .operation = OPERATION_verbatim_file,
        .field = {[FIELD_HANDLE] = file->id, [FIELD_OBJECT] = call->event.field[FIELD_OBJECT]}};
    size_t length = file->path ? strlen(file->path) : 0;
    int64_t *bytes = event_add_list(&definition, ROLE_PATH, length);
    for (size_t i = 0; i < length; i++)
        bytes[i] = (unsigned char)file->path[i];
    event_add(&definition, ROLE_MODE, mode_of(call));
    event_define(&definition);
}

static struct file_state opened(struct call *call, const struct entry *entry) {
    struct file *file = recorder_allocate(1, sizeof *file);
    char name[PATH_MAX];
    if (mpi_read_text(call, ROLE_PATH, name, sizeof name))
        file->path = realpath(without_prefix(name), NULL);
    file->times = file_times_of(file->path);
    struct file_state after = file_state_of(file->path, file->times);
    file->references = 1;
    file->identity = after.identity;
    file->size_seen = MAX(after.size, 0);
    file_view_set(&file->view, 0, mpi_type_byte(), mpi_type_byte(), REPRESENTATION_NATIVE);
    if (mode_of(call) & FILE_MODE_APPEND)
        file->pointer = end_in_view(file, &entry->before, &after);
    file->id = call->event.field[FIELD_HANDLE] = event_new_handle();
    define(file, call);
    map_put(&files, handle_of(call), file);
    return after;
}

static struct file_state closed(const struct entry *entry) {
    /* Another thread may have been given the same handle already. */
    if (map_get(&files, entry->handle) == entry->file)
        map_remove(&files, entry->handle);
    struct file_state after = file_stat(entry->file);
    file_state_settle(&after);
    event_undefine(entry->file->id);
    file_release(entry->file);
    return after;
}

static void set_view(struct file *file, const struct call *call) {
    /* MPI_DISPLACEMENT_CURRENT is negative in every binary interface. */
    file_view_set(&file->view, MAX(call->event.field[FIELD_DISPLACEMENT], UNKNOWN_OFFSET),
                  mpi_type(abi_handle(call_argument(call, ROLE_OLD_TYPE))),
                  mpi_type(abi_handle(call_argument(call, ROLE_TARGET_TYPE))), mpi_representation(call));
    file->pointer = 0;
}

/* Compares our file pointer with the one from MPI_File_get_position. If they disagree, the library may go
 * on from either, so the pointer becomes unknown. */
static void compare_pointer(struct file *file, int64_t given) {
    int64_t pointer = file_view_advance(&file->view, 0, given);
    file->pointer = file->pointer == UNKNOWN_OFFSET || file->pointer == pointer ? pointer : UNKNOWN_OFFSET;
}

/* Records the answer of a call that succeeded on an open file, and applies its effect on the view, pointer
 * or size. Returns the file's state afterwards, if that was read. */
static struct file_state apply_call(struct call *call, const struct entry *entry) {
    struct file *file = entry->file;
    struct file_state after = {0};
    if (depends_on_size(call) || call->operation->variant == VARIANT_SYNC_FILE)
        after = file_stat(file);
    int64_t given = 0;
    if (call_takes(call, ROLE_ANSWER) &&
        memory_copy(&given, call_argument(call, ROLE_ANSWER), sizeof given)) {
        enum variant variant = call->operation->variant;
        enum question question = variant == VARIANT_GET_SIZE      ? QUESTION_SIZE
                                 : variant == VARIANT_BYTE_OFFSET ? QUESTION_BYTE_OFFSET
                                                                  : QUESTION_POSITION;
        mpi_write_answer(call->event.seq, question, given, 0);
    }
    switch (call->operation->variant) {
    case VARIANT_CLOSE_FILE:
        return closed(entry);
    case VARIANT_SET_VIEW:
        set_view(file, call);
        break;
    case VARIANT_SET_SIZE:
        file->size_seen = 0;
        file->written_to = MIN(file->written_to, mpi_scalar(call, ROLE_SIZE));
        break;
    case VARIANT_POSITION:
        compare_pointer(file, given);
        break;
    case VARIANT_SEEK:
        if (whence_of(call) != WHENCE_POINTER)
            file->pointer = whence_of(call) == WHENCE_END ? end_in_view(file, &entry->before, &after) : 0;
        file->pointer = file_view_advance(&file->view, file->pointer, call->event.field[FIELD_DISPLACEMENT]);
        break;
    default:
        break;
    }
    return after;
}

static void leave(struct call *call) {
    struct entry *entry = call->subject;
    struct file_state after = {0};
    if (call->result == 0 && call->operation->kind == KIND_OPEN_FILE)
        after = opened(call, entry);
    else if (call->result == 0 && entry->file)
        after = apply_call(call, entry);
    else if (entry->file && call->operation->variant == VARIANT_SET_VIEW)
        entry->file->view.displacement = UNKNOWN_OFFSET; /* a failed call may have dropped the old view */
    file_state_write(&entry->before, call->event.seq, MARK_INITIAL);
    file_state_write(&after, call->event.seq, MARK_FINAL);
    if (entry->file)
        file_release(entry->file);
    cached_free(entry);
}

const struct handler mpi_file_handler = {.describe = describe, .exit = leave};
