#include "settings.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "journal_writer.h"

enum { DEFAULT_BUDGET = 32 << 20, SMALLEST_MAX_SIZE = 64 << 10 };

static const char *const level_names[] = {"none", "digest", "auto", "full"};

const char *settings_text(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

enum { LAYERS_READ = 1 << 16, LAYERS_DEFAULT = 1 << 17, LAYERS_INVALID = 1 << 18 };

static unsigned parse_layers(const char *text) {
    static const char *const names[] = {
        [LAYER_MPI] = "mpi",       [LAYER_UCP] = "ucp",   [LAYER_SHMEM] = "shmem",
        [LAYER_DEVICE] = "device", [LAYER_NCCL] = "nccl", [LAYER_OFI] = "ofi"};
    if (!text)
        return LAYERS_DEFAULT;
    unsigned layers = 0;
    for (size_t length;; text += length + 1) {
        length = strcspn(text, ",");
        /* An unknown name enables the default layers, so that a call starts the recorder, which then
         * reports the error. */
        unsigned bit = LAYERS_INVALID | LAYERS_DEFAULT;
        for (size_t i = 0; i < sizeof names / sizeof *names; i++)
            if (strlen(names[i]) == length && strncmp(text, names[i], length) == 0)
                bit = 1u << i;
        layers |= bit;
        if (!text[length])
            return layers;
    }
}

static unsigned chosen_layers(void) {
    static atomic_uint cache;
    unsigned layers = atomic_load_explicit(&cache, memory_order_relaxed);
    if (!layers)
        cache = layers = LAYERS_READ | parse_layers(settings_text("VERBATIM_LAYERS", NULL));
    return layers;
}

bool recorder_wants_layer(enum layer layer) { return chosen_layers() & (LAYERS_DEFAULT | 1u << layer); }

bool recorder_layer_was_named(enum layer layer) { return chosen_layers() & 1u << layer; }

static enum level read_level(void) {
    const char *name = settings_text("VERBATIM_DATA", "auto");
    for (enum level level = LEVEL_NONE; level <= LEVEL_FULL; level++)
        if (strcmp(name, level_names[level]) == 0)
            return level;
    recorder_fail("VERBATIM_DATA is \"%s\"; use auto, full, digest or none", name);
}

/* Takes a number, which may end in K, M or G, off the front of a text. Returns -1 if there is none. */
static int64_t take_number(const char **text) {
    if (!isdigit((unsigned char)**text))
        return -1;
    static const char units[] = "KMG";
    int64_t number = strtoll(*text, (char **)text, 10);
    const char *unit = **text ? strchr(units, toupper((unsigned char)**text)) : NULL;
    int shift = unit ? 10 * (unit - units + 1) : 0;
    *text += unit != NULL;
    return number > INT64_MAX >> shift ? INT64_MAX : number << shift;
}

/* Takes "N", "N-M", "N-" or "-M" off the front of a text. */
static bool take_range(const char **text, struct interval *range) {
    range->least = range->most = **text == '-' ? 0 : take_number(text);
    if (**text == '-') {
        ++*text;
        range->most = isdigit((unsigned char)**text) ? take_number(text) : INT64_MAX;
    }
    return range->least >= 0 && range->least <= range->most;
}

static int64_t read_bytes(const char *name, int64_t otherwise, int64_t least) {
    const char *text = settings_text(name, NULL), *rest = text;
    if (!text)
        return otherwise;
    int64_t bytes = take_number(&rest);
    if (bytes < least || *rest)
        recorder_fail("%s is \"%s\"; use a number of bytes from %ld up, such as 64M", name, text, least);
    return bytes;
}

void settings_read(void) {
    recorder.level = read_level();
    recorder.budget = read_bytes("VERBATIM_BUDGET", DEFAULT_BUDGET, 0);
    recorder.max_size = read_bytes("VERBATIM_MAX_SIZE", 0, SMALLEST_MAX_SIZE);
    const char *sizes = settings_text("VERBATIM_SIZES", "-"), *rest = sizes;
    if (!take_range(&rest, &recorder.sizes) || *rest)
        recorder_fail("VERBATIM_SIZES is \"%s\"; use a range of bytes, such as 1K-64M", sizes);
    if (chosen_layers() & LAYERS_INVALID)
        recorder_fail("VERBATIM_LAYERS is \"%s\"; list some of mpi,ucp,ofi,shmem,nccl,device",
                      getenv("VERBATIM_LAYERS"));
}

static const char *rank_from_launcher(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK",      "PMI_RANK",
                                        "PALS_RANKID",          "FLUX_TASK_RANK", "SLURM_PROCID"};
    /* The workers of one torchrun all inherit the rank variables of whatever started it, so RANK comes
     * first. */
    const char *rank = getenv("TORCHELASTIC_RUN_ID") ? settings_text("RANK", NULL) : NULL;
    for (size_t i = 0; !rank && i < sizeof names / sizeof *names; i++)
        rank = settings_text(names[i], NULL);
    return rank;
}

bool settings_select_this_rank(void) {
    const char *list = settings_text("VERBATIM_RANKS", "-"), *rank = rank_from_launcher();
    bool selected = !rank;
    for (const char *rest = list;; rest++) {
        struct interval ranks;
        if (!take_range(&rest, &ranks) || (*rest && *rest != ','))
            recorder_fail("VERBATIM_RANKS is \"%s\"; use a list of ranks, such as 0-3,8", list);
        selected = selected || (atoll(rank) >= ranks.least && atoll(rank) <= ranks.most);
        if (!*rest)
            return selected;
    }
}

void settings_note(void) {
    journal_note("level", "%s", level_names[recorder.level]);
    if (settings_text("VERBATIM_RANKS", NULL))
        journal_note("selected_ranks", "%s", getenv("VERBATIM_RANKS"));
    if (settings_text("VERBATIM_SIZES", NULL))
        journal_note("selected_sizes", "%ld-%ld", recorder.sizes.least, recorder.sizes.most);
    if (settings_text("VERBATIM_STEP", NULL))
        journal_note("job", "VERBATIM_STEP=%s", getenv("VERBATIM_STEP"));
}
