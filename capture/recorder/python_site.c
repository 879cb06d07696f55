/* The calling thread has usually released the global interpreter lock, and waiting for it could deadlock.
 * But the thread's own frames do not change while it is in a call. So they are read without that lock, as
 * Python's faulthandler does, through safe copies and with the type of each object checked. Nothing of
 * Python's is written. */
#include "python_site.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "../digest.h"

#include "journal_writer.h"
#include "map.h"
#include "safe_copy.h"

enum {
    FIRST_PYTHON_SITE = 1 << 29, /* above the sites that are return addresses, and below those of kernels */
    MAX_FRAMES = 64,
    /* The names that end in _AT are byte offsets in CPython's objects. */
    TYPE_AT = 8,
    LENGTH_AT = 16,
    STRING_STATE_AT = 32,
    COMPACT_ASCII = 0x60,
    CONSTANTS_AT = 64, /* four ints, among which is the first line of the code */
    FILE_NAME_AT = 112,
    REFERENCE_TAGS = 3, /* low bits of a frame's pointer to its code */
    NONE = -1,
};

/* Offsets in a thread's state, a C frame, a frame, a code object and a string. */
static const struct offsets {
    int minor_version, c_frame, current_frame, code, previous, instruction, instructions, characters;
} known_offsets[] = {
    {11, 56, 8, 32, 48, 56, 184, 48},
    {12, 56, 0, 0, 8, 56, 192, 40},
    {13, NONE, 72, 0, 8, 56, 200, 40},
    {14, NONE, 72, 0, 8, 56, 208, 40},
};

static struct {
    const struct offsets *offsets;
    uintptr_t code_type, string_type;
    uintptr_t (*thread_state)(void);
    int (*line_at)(uintptr_t code, int offset);
} python;

/* A Python source file. */
struct source {
    bool is_user_code; /* not from an installed package or the interpreter itself */
    struct map sites;  /* by line */
    char path[];
};

/* A code object, with a cache of its instructions' sites, since finding a line takes time in proportion to
 * the function's length. The object may be freed and its address reused, so the file's name and first line
 * identify it too. */
struct code {
    uintptr_t name;
    uint64_t constants;    /* the digest of the ints at CONSTANTS_AT */
    struct source *source; /* or NULL */
    struct map sites;      /* by the address of an instruction */
};

static void find_python(void) {
    const unsigned long *version = dlsym(RTLD_DEFAULT, "Py_Version");
    const char *(*describe)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    python.code_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyCode_Type");
    python.string_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyUnicode_Type");
    python.thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.line_at = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    dlerror();
    if (!version || !describe || !python.thread_state || !python.line_at ||
        strstr(describe(), "free-threading"))
        return;
    for (size_t i = 0; i < sizeof known_offsets / sizeof *known_offsets; i++)
        if (*version >> 16 == 0x300u + known_offsets[i].minor_version)
            python.offsets = &known_offsets[i];
}

/* Returns a word of an object, or 0 if it cannot be read. */
static uintptr_t word_at(uintptr_t object, int offset) {
    uintptr_t value;
    return object && safe_copy(&value, object + offset, sizeof value) == sizeof value ? value : 0;
}

static struct source *source_named(uintptr_t name) {
    static struct map sources;
    char path[1024] __attribute__((aligned(8)));
    uintptr_t length = word_at(name, LENGTH_AT);
    bool is_plain = word_at(name, TYPE_AT) == python.string_type &&
                    (word_at(name, STRING_STATE_AT) & COMPACT_ASCII) == COMPACT_ASCII;
    if (!is_plain || length >= sizeof path ||
        safe_copy(path, name + python.offsets->characters, length) != length)
        return NULL;
    path[length] = 0;
    uint64_t key = digest_bytes(path, length, 0);
    struct source *source = map_get(&sources, key);
    if (source)
        return source;
    source = recorder_allocate(1, sizeof *source + length + 1);
    strcpy(source->path, path);
    source->is_user_code = !strstr(path, "-packages/") && !strstr(path, "/lib/python3") &&
                           strncmp(path, "<frozen", strlen("<frozen")) != 0 && strcmp(path, "<shim>") != 0;
    map_put(&sources, key, source);
    return source;
}

/* Returns the entry for the code object at an address, or NULL if that is not a code object. */
static struct code *code_at(uintptr_t address) {
    static struct map codes;
    uintptr_t head[FILE_NAME_AT / sizeof address + 1];
    if (!address || safe_copy(head, address, sizeof head) != sizeof head ||
        head[TYPE_AT / sizeof address] != python.code_type)
        return NULL;
    uintptr_t name = head[FILE_NAME_AT / sizeof address];
    uint64_t constants = digest_bytes((const char *)head + CONSTANTS_AT, 4 * sizeof(int), 0);
    struct code *code = map_get(&codes, address);
    if (code && code->name == name && code->constants == constants)
        return code;
    if (!code) {
        code = recorder_allocate(1, sizeof *code);
        map_put(&codes, address, code);
    }
    free(code->sites.slots);
    *code = (struct code){name, constants, source_named(name), {0}};
    return code;
}

static struct site *site_in(struct source *source, int line) {
    static uint32_t last_id = FIRST_PYTHON_SITE;
    struct site *site = map_get(&source->sites, line);
    if (site)
        return site;
    site = recorder_allocate(1, sizeof *site);
    site->id = ++last_id;
    map_put(&source->sites, line, site);
    int64_t head[] = {site->id, line};
    journal_append(RECORD_SOURCE_SITE, head, sizeof head, source->path, strlen(source->path));
    return site;
}

/* Returns NULL if the frame has not started, or its instruction is outside the code object. */
static struct site *site_of(uintptr_t instruction, struct code *code, uintptr_t address) {
    struct site *site = map_get(&code->sites, instruction);
    if (site)
        return site;
    uintptr_t offset = instruction - (address + python.offsets->instructions);
    int line = offset < 2 * word_at(address, LENGTH_AT) ? python.line_at(address, offset) : 0;
    if (line <= 0)
        return NULL;
    site = site_in(code->source, line);
    map_put(&code->sites, instruction, site);
    return site;
}

struct site *python_site(void) {
    static bool has_searched;
    if (!has_searched)
        find_python();
    has_searched = true;
    const struct offsets *at = python.offsets;
    if (!at)
        return NULL;
    uintptr_t thread = python.thread_state(),
              frame = word_at(at->c_frame == NONE ? thread : word_at(thread, at->c_frame), at->current_frame);
    for (int depth = 0; frame && depth < MAX_FRAMES; depth++, frame = word_at(frame, at->previous)) {
        uintptr_t address = word_at(frame, at->code) & ~(uintptr_t)REFERENCE_TAGS;
        struct code *code = code_at(address);
        bool is_user_code = code && code->source && code->source->is_user_code;
        struct site *site = is_user_code ? site_of(word_at(frame, at->instruction), code, address) : NULL;
        if (site)
            return site;
    }
    return NULL;
}
