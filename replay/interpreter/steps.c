/* Reads and runs steps, one at a time. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "interpreter.h"
#include "memory.h"

enum instruction { EVENT, CALL, ALLOCATE, RELEASE, STORE };
enum argument { NUMBER, CONSTANT, VALUE, REFERENCE, LIST, RECORD, UNION, FLOAT, BYTES };
enum width { WIDTH_INT, WIDTH_WORD, WIDTH_HANDLE, WIDTH_COUNT, WIDTH_BYTE, WIDTH_SHORT };
enum source { PATTERN, TILE, DATA_FILE };
enum { MAX_VARIABLES = 1 << 26, PIECE = 1 << 20, LONGEST_TILE = 256 };

/* The memory of a list or a record. */
struct kept {
    struct kept *next;
    _Alignas(16) char bytes[];
};

/* They never move, since a library may write one long after it was given its address. */
static struct variable {
    word value;
    struct kept *kept;
} * variables;

static FILE *input;
static int data_file;

static int64_t next(void) {
    uint64_t bits = 0;
    for (int shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
        byte = getc_unlocked(input);
        if (byte == EOF)
            fail("the plan is cut short");
        bits |= (uint64_t)(byte & 0x7f) << shift;
    }
    return bits & 1 ? ~(bits >> 1) : bits >> 1;
}

static struct variable *next_variable(void) {
    int64_t slot = next();
    if (slot >= MAX_VARIABLES)
        fail("the plan has too many objects alive at once");
    return slot < 0 ? NULL : &variables[slot];
}

struct call {
    const struct name *function;
    struct kept *kept;
};

static char *keep(struct call *call, size_t size) {
    struct kept *kept = calloc(1, sizeof *kept + size + 1);
    if (!kept)
        fail("out of memory");
    kept->next = call->kept;
    return (call->kept = kept)->bytes;
}

static void discard(struct kept *kept) {
    for (struct kept *following; kept; kept = following) {
        following = kept->next;
        free(kept);
    }
}

static size_t next_width(const struct call *call) {
    enum width width = next();
    if (width == WIDTH_HANDLE)
        return abi.handle_size;
    if (width >= WIDTH_BYTE)
        return width == WIDTH_BYTE ? 1 : 2;
    return width == WIDTH_WORD || (width == WIDTH_COUNT && call->function->large_count) ? 8 : 4;
}

static word evaluate(struct call *call, enum argument kind);

static void evaluate_into(struct call *call, char *place, size_t width) {
    word value = evaluate(call, next());
    memcpy(place, &value, width);
}

static word evaluate(struct call *call, enum argument kind) {
    word value = 0;
    switch (kind) {
    case NUMBER:
    case FLOAT:
        return next();
    case CONSTANT:
        return name_resolved(next())->value;
    case VALUE:
        value = next_variable()->value;
        return value + next();
    case REFERENCE:
        return (word)&next_variable()->value;
    case LIST: {
        size_t width = next_width(call), count = next();
        char *list = keep(call, width * count);
        for (size_t i = 0; i < count; i++)
            evaluate_into(call, list + i * width, width);
        return (word)list;
    }
    case RECORD: {
        char *record = keep(call, next());
        for (int64_t left = next(); left > 0; left--) {
            char *field = record + next();
            evaluate_into(call, field, next_width(call));
        }
        return (word)record;
    }
    case BYTES: {
        size_t length = next();
        char *bytes = keep(call, length);
        if (fread(bytes, 1, length, input) != length)
            fail("the plan is cut short");
        return (word)bytes;
    }
    case UNION:
        for (int64_t left = next(); left > 0; left--)
            value |= evaluate(call, next());
    }
    return value;
}

/* Integers and floating-point numbers travel in registers of their own, so one type serves all. */
typedef word (*any_function)(word, word, word, word, word, word, word, word, word, word, word, word, word,
                             double, double);

static void run_call(void) {
    struct call call = {.function = name_resolved(next())};
    struct variable *result = next_variable(), *until = next_variable(), *keeper = next_variable();
    word a[ABI_MAX_PARAMS] = {0}, *integer = a;
    double f[2] = {0}, *floating = f;
    for (int64_t left = next(); left > 0; left--) {
        enum argument kind = next();
        word value = evaluate(&call, kind);
        memcpy(kind == FLOAT ? (void *)floating++ : (void *)integer++, &value, sizeof value);
    }
    do {
        word returned = ((any_function)call.function->value)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7],
                                                             a[8], a[9], a[10], a[11], a[12], f[0], f[1]);
        if (result)
            result->value = returned;
        else if ((int)returned != 0) /* it failed, and may never succeed */
            break;
        if (result && until && (int)until->value == 0)
            shmem_serve_peers();
        if (until && (int)until->value == 0)
            ucp_progress(); /* a peer may be in a UCP call that waits for this rank */
    } while (until && (int)until->value == 0);
    discard(keeper ? keeper->kept : call.kept);
    if (keeper)
        keeper->kept = call.kept;
}

struct content {
    enum source source;
    int64_t position, tile_length;
    char tile[LONGEST_TILE];
};

static void produce(struct content *content, unsigned char *into, int64_t length) {
    int64_t at = content->position, done = 0;
    content->position += length;
    switch (content->source) {
    case PATTERN:
        for (; done < length; done++, at++) {
            for (uint32_t value; at % 4 == 0 && length - done > 4; done += 4, at += 4)
                memcpy(into + done, (value = at / 4, &value), 4);
            into[done] = (uint32_t)(at / 4) >> at % 4 * 8;
        }
        return;
    case TILE:
        for (; done < MIN(length, content->tile_length); done++)
            into[done] = content->tile[(at + done) % content->tile_length];
        for (; done < length; done *= 2)
            memcpy(into + done, into, MIN(done, length - done));
        return;
    case DATA_FILE:
        if (pread(data_file, into, length, at) != length)
            fail("cannot read the plan's data");
    }
}

static void run_store(void) {
    static unsigned char *piece; /* not among the global variables, which SHMEM exposes */
    piece = piece ? piece : (unsigned char *)memory_allocate(KIND_HOST, PIECE, 0);
    char *base = (char *)next_variable()->value;
    enum memory_kind kind = next();
    struct variable *stream = next_variable();
    struct content content = {.source = next()};
    if (content.source != TILE) {
        content.position = next();
    } else {
        content.tile_length = next();
        if (fread(content.tile, content.tile_length, 1, input) != 1)
            fail("the plan is cut short");
    }
    for (int64_t spans = next(); spans > 0; spans--) {
        int64_t offset = next(), length = next(), stride = next();
        for (int64_t count = next(); count > 0; count--, offset += stride)
            for (int64_t done = 0; done < length; done += PIECE) {
                produce(&content, piece, MIN(PIECE, length - done));
                memory_write(kind, base + offset + done, piece, MIN(PIECE, length - done),
                             stream ? (void *)stream->value : NULL);
            }
    }
}

static void run_step(enum instruction instruction) {
    if (instruction == EVENT)
        return progress_note(next());
    if (instruction == CALL)
        return run_call();
    if (instruction == STORE)
        return run_store();
    struct variable *variable = next_variable();
    int64_t size = next(), phase = next();
    if (instruction == ALLOCATE)
        variable->value = (word)memory_allocate(next(), size, phase);
    else
        memory_release(next(), (char *)variable->value, size, phase);
}

void steps_run(int rank) {
    if (!variables)
        variables = (struct variable *)memory_allocate(KIND_HOST, MAX_VARIABLES * sizeof *variables, 0);
    data_file = open(plan_path("%d.data", rank), O_RDONLY | O_CLOEXEC);
    input = fopen(plan_path("%d.steps", rank), "re");
    if (!input)
        fail("the plan has no steps for rank %d", rank);
    for (int byte; (byte = getc_unlocked(input)) != EOF;) {
        ungetc(byte, input);
        run_step(next());
    }
    fclose(input);
}
