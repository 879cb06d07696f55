/* The layout of a journal, the file that a rank writes while it runs. The recorder writes it, and the
 * converter reads it.
 *
 * A journal is a sequence of records of 64-bit words. The recorder appends to a memory-mapped buffer, the
 * ring, and flushes the ring to the journal file when it is full. So a whole journal is the file up to the
 * ring's `base`, followed by the ring up to its `end`.
 *
 * A journal that has a size cap, or that "check --follow" reads, continues from NAME.journal in files
 * called NAME.POSITION.chapter. The oldest chapters are replaced by NAME.summary. The verbatim-guard
 * process beside each rank copies the ring to NAME.tail, for machines that cannot see the ring and for
 * when the ring is gone.
 *
 * Later releases must read old journals. So every enum here only grows at its end, and any other change
 * needs a new JOURNAL_VERSION. */
#ifndef VERBATIM_JOURNAL_H
#define VERBATIM_JOURNAL_H

#include <stdint.h>

#define JOURNAL_MAGIC 0x4d49544142524556 /* "VERBATIM" */
#define JOURNAL_VERSION 3
#define JOURNAL_RING_BYTES (256 << 10)
#define JOURNAL_FOLLOWER "follower" /* a file that exists while "check --follow" is reading */
/* The file in the trace folder that names the launch for which "record" created the folder. */
#define JOURNAL_CLAIM ".launch"
#define JOURNAL_TAIL_SECONDS 1   /* between two copies of the ring to the tail file */
#define JOURNAL_SHORTAGE ".full" /* ends the name of a file that says that a rank ran short of disk space */

struct journal_header {
    uint64_t magic, version;
};

struct journal_ring {
    uint64_t base, end; /* offsets in the journal; only whole calls lie before `end` */
    unsigned char bytes[JOURNAL_RING_BYTES];
};

/* The header of a tail file. The ring's bytes follow it. */
struct journal_tail {
    uint64_t base, end;
    uint64_t is_last; /* the rank has died, and wrote nothing more */
};

/* A record starts with a header word: the type in the low byte, a checksum in the next two bytes, and
 * above them the length of the body in bytes. The body is padded with zeros to a whole word. Version 1 had
 * no checksum. */
#define JOURNAL_LENGTH_SHIFT 24

/* Returns a record's checksum, shifted to its place in the header word. `sum` is the xor of the record's
 * words, except the time and count of a failed poll, which are updated later. */
static inline uint64_t journal_check(uint64_t sum) {
    sum ^= sum >> 32;
    return ((sum ^ sum >> 16) & 0xffff) << 8;
}

enum journal_record {
    RECORD_NOTE = 1, /* text: key, NUL, value */
    RECORD_NAME,     /* an operation's number, then its name */
    RECORD_SITE,     /* a site's number and offset, then text: module, NUL, build id */
    RECORD_DATA,     /* payload bytes */
    RECORD_ENTRY,    /* journal_entry, the fields that are not zero, then the arguments */
    RECORD_EXIT,     /* journal_exit; it follows the call's completions and exit snapshots */
    RECORD_SNAPSHOT,
    RECORD_COMPLETION,
    RECORD_FORM,        /* journal_form; this and the next two are only in version 2 */
    RECORD_BRIEF_ENTRY, /* the next seq's entry, with its one snapshot */
    RECORD_BRIEF_EXIT,  /* the exit of the last brief entry, with its completion and its one snapshot */
    RECORD_SOURCE_SITE, /* a site's number and line, then text: its file */

    /* A short record is a compact form of a long one, used when the values fit. Its type implies its
     * length, so the header word has the bit fields of journal_short_bits in place of the length. */
    RECORD_SHORT_EXIT,         /* of a call that succeeded, and has no handle */
    RECORD_SHORT_COMPLETION,   /* with OUTCOME_DONE */
    RECORD_SHORT_STATUS,       /* the same with wider fields; a word with the source and tag follows */
    RECORD_SHORT_SNAPSHOT,     /* at offset 0 of segment 0; a word with the digest follows */
    RECORD_SHORT_REPEAT,       /* the same, but the digest is that of the previous short snapshot */
    RECORD_SHORT_COVERED,      /* a PART_COVERED snapshot with the owner of the last long snapshot */
    RECORD_SHORT_BASE,         /* the seq from which ages count until the next entry */
    RECORD_SHORT_ENTRY = 0x80, /* for the next seq; the number of words that follow is added to the type */
};

/* The width of each bit field, from the lowest bit. An age is the latest seq minus the seq that is meant.
 * In a snapshot or a completion, RECORD_SHORT_BASE may replace the latest seq, so that a persistent request
 * stays within reach. A gap is the time in nanoseconds since the last entry or short exit. */
enum journal_short_bits {
    ENTRY_DESCRIPTOR_BITS = 11,
    ENTRY_GAP_BITS = 29,

    EXIT_AGE_BITS = 8,
    EXIT_GAP_BITS = 32,

    BASE_SEQ_BITS = 40,

    COMPLETION_AGE_BITS = 8,
    COMPLETION_BYTES_BITS = 12, /* holds the length plus one, so that -1 fits */
    COMPLETION_SOURCE_BITS = 10,
    COMPLETION_TAG_BITS = 10,

    STATUS_AGE_BITS = 16,
    STATUS_BYTES_BITS = 24, /* holds the length plus one, so that -1 fits */

    SNAPSHOT_MARKS_BITS = 11,
    SNAPSHOT_SIDE_BITS = 2,
    SNAPSHOT_PART_BITS = 4,
    SNAPSHOT_KEPT_BITS = 1, /* set if the bytes were kept, at the end of the payloads so far */
    SNAPSHOT_AGE_BITS = 9,
    SNAPSHOT_LENGTH_BITS = 13,

    /* In RECORD_SHORT_COVERED, these follow the marks. Their unit is a digest block. */
    COVERED_START_BITS = 22,
    COVERED_LENGTH_BITS = 7,
};

/* Only version 2 has brief records, for small blocking sends and receives. What such calls have in common
 * is written once, as a journal_form. A brief record's header word has these bit fields in place of the
 * length. */
enum journal_brief_shift {
    BRIEF_WORDS_SHIFT = JOURNAL_LENGTH_SHIFT, /* how many words follow */
    BRIEF_FORM_SHIFT = BRIEF_WORDS_SHIFT + 4,
    BRIEF_FLAGS_SHIFT = BRIEF_FORM_SHIFT + 6,
    BRIEF_TIME_SHIFT = BRIEF_FLAGS_SHIFT + 6, /* nanoseconds since the last brief record */
};

/* Each flag but the last says that an optional word follows. The words come in this order. */
enum journal_brief_flag {
    BRIEF_TIME = 1,    /* the time, if the first word has no room for it */
    BRIEF_ADDRESS = 2, /* the form's new address */
    BRIEF_STATUS = 4,  /* a receive's source and tag in one word, then its length */
    BRIEF_BYTES = 8,   /* the buffer's bytes, which take their place in the payloads */
    BRIEF_DIGEST = 16, /* or their digest */
    BRIEF_UNTOUCHED = 32,
};

#define JOURNAL_FORMS 64

struct journal_form {
    uint32_t number, operation, site, thread;
    int64_t object, peer, tag, address, count, type, size;
};

enum journal_field {
    FIELD_OBJECT,
    FIELD_PEER,
    FIELD_TAG,
    FIELD_SOURCE,
    FIELD_SOURCE_TAG,
    FIELD_SEND_ADDRESS,
    FIELD_SEND_COUNT,
    FIELD_SEND_TYPE,
    FIELD_SEND_SEGMENTS,
    FIELD_SEND_ALLOCATION,
    FIELD_RECV_ADDRESS,
    FIELD_RECV_COUNT,
    FIELD_RECV_TYPE,
    FIELD_RECV_SEGMENTS,
    FIELD_RECV_ALLOCATION,
    FIELD_DISPLACEMENT,
    FIELD_TARGET_COUNT,
    FIELD_TARGET_TYPE,
    FIELD_OPERATOR,
    FIELD_FLAGS,
    FIELD_HANDLE,
    FIELD_PARENT,
    FIELD_STREAM,
    FIELD_COUNT
};

/* A short entry holds only its differences from the previous short entry with the same descriptor number.
 * So writer and reader keep an array of values for each number: the journal_fields, and then these. All
 * values start as zero. */
enum journal_descriptor_value {
    DESCRIPTOR_OPERATION = FIELD_COUNT,
    DESCRIPTOR_SITE,
    DESCRIPTOR_THREAD,
    DESCRIPTOR_ARG_COUNT,
    DESCRIPTOR_LISTS_AGES, /* 1 if the arguments are one list of seqs, which are given as ages */
    DESCRIPTOR_ARGS,
    DESCRIPTOR_VALUES = 64
};

/* Each change in a short entry has 32 bits: the index of a value, and above it a signed number to add to
 * that value. If the number is CHANGE_FOLLOWS, the next 64 bits are added instead. */
#define CHANGE_INDEX_BITS 6
#define CHANGE_FOLLOWS (-(1 << (31 - CHANGE_INDEX_BITS)))

struct journal_entry {
    int64_t seq, time;
    uint32_t site, fields; /* bit i of `fields` is set if field i follows */
    uint32_t operation, thread;
};

struct journal_exit {
    int64_t seq, time, polls;
    int64_t result, handle;
};

struct journal_snapshot {
    int64_t owner;
    uint8_t side, part;
    uint16_t marks;
    uint32_t segment;
    int64_t offset, length;
    uint64_t digest, changed;
    int64_t data;
};

struct journal_completion {
    int64_t request, tag, bytes;
    int32_t outcome, source;
};

#endif
