/* The journal's layout, shared by the recorder that writes it and the converter that reads it.
 *
 * A journal is a sequence of records of 64-bit words. The recorder appends to a mapped ring and
 * empties the ring into the journal file when it is full, so a whole journal is the file up to the
 * ring's `base`, then the ring up to its `end`. A journal that is capped or followed goes on from
 * NAME.journal in files NAME.POSITION.chapter, the oldest of which give way to NAME.summary. The rank's
 * guard keeps a copy of the ring in NAME.tail, for machines that cannot see the ring and for when it is gone.
 *
 * Journals outlive releases: every enum here only grows at its end, and any other change needs a
 * new JOURNAL_VERSION. */
#ifndef VERBATIM_JOURNAL_H
#define VERBATIM_JOURNAL_H

#include <stdint.h>

#define JOURNAL_MAGIC 0x4d49544142524556 /* "VERBATIM" */
#define JOURNAL_VERSION 3
#define JOURNAL_RING_BYTES (256 << 10)
#define JOURNAL_FOLLOWER "follower" /* the file that says that "check --follow" is reading */
#define JOURNAL_CLAIM                                                                                        \
    ".launch" /* the file in the trace folder that names the launch that "record" made it for */
#define JOURNAL_TAIL_SECONDS 1   /* between two copies of the ring */
#define JOURNAL_SHORTAGE ".full" /* ends the name of a file that says that a rank ran short of disk space */

struct journal_header {
    uint64_t magic, version;
};

struct journal_ring {
    uint64_t base, end; /* offsets in the journal; only whole calls lie before `end` */
    unsigned char bytes[JOURNAL_RING_BYTES];
};

/* The ring's bytes follow this in a tail file. */
struct journal_tail {
    uint64_t base, end;
    uint64_t is_last; /* the rank has died, and wrote nothing more */
};

/* A record starts with one word: its type in the low byte, a check in the next two, and above them
 * the length in bytes of its body, which is padded with zeros to a whole word. Version 1 had no check. */
#define JOURNAL_LENGTH_SHIFT 24

/* The check, in its place, of a record whose words give `sum` when they are xored. It leaves out
 * the time and count of a failed poll, which are amended later. */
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

    /* Short records say the same as the long ones, where that fits. Their type gives their length, and in its
     * place are the bit fields of journal_short_bits. */
    RECORD_SHORT_EXIT,       /* of a call that succeeded, and has no handle */
    RECORD_SHORT_COMPLETION, /* that is done */
    RECORD_SHORT_STATUS, /* the same with wider fields, and then a word with the source and, above it, the tag
                          */
    RECORD_SHORT_SNAPSHOT,     /* of the start of a first segment, and then its digest */
    RECORD_SHORT_REPEAT,       /* the same, with the digest of the last of those */
    RECORD_SHORT_COVERED,      /* some blocks of the memory that the last long snapshot was of */
    RECORD_SHORT_ENTRY = 0x80, /* of the next seq, plus how many words of changes follow */
};

/* The width of each field, from the lowest. An age is how many entries ago a seq was, and a gap is the
 * nanoseconds since the last entry or short exit. */
enum journal_short_bits {
    ENTRY_DESCRIPTOR_BITS = 11,
    ENTRY_GAP_BITS = 29,

    EXIT_AGE_BITS = 8,
    EXIT_GAP_BITS = 32,

    COMPLETION_AGE_BITS = 8,
    COMPLETION_BYTES_BITS = 12, /* plus one */
    COMPLETION_SOURCE_BITS = 10,
    COMPLETION_TAG_BITS = 10,

    STATUS_AGE_BITS = 16,
    STATUS_BYTES_BITS = 24, /* plus one */

    SNAPSHOT_MARKS_BITS = 11,
    SNAPSHOT_SIDE_BITS = 2,
    SNAPSHOT_PART_BITS = 4,
    SNAPSHOT_KEPT_BITS = 1, /* set if its bytes are the last of the payloads so far */
    SNAPSHOT_AGE_BITS = 9,
    SNAPSHOT_LENGTH_BITS = 13,

    /* These follow the marks, and count blocks. */
    COVERED_START_BITS = 22,
    COVERED_LENGTH_BITS = 7,
};

/* In version 2, a short blocking send or receive has a form for all that it shares with others. In place of a
 * length, the first word of its records has these bit fields. */
enum journal_brief_shift {
    BRIEF_WORDS_SHIFT = JOURNAL_LENGTH_SHIFT, /* how many words follow */
    BRIEF_FORM_SHIFT = BRIEF_WORDS_SHIFT + 4,
    BRIEF_FLAGS_SHIFT = BRIEF_FORM_SHIFT + 6,
    BRIEF_TIME_SHIFT = BRIEF_FLAGS_SHIFT + 6, /* nanoseconds since the last brief record */
};

/* All but the last say which words follow, in this order. */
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

/* A descriptor is the last short entry that had its number, as the fields and then these values. All start as
 * zeros. */
enum journal_descriptor_value {
    DESCRIPTOR_OPERATION = FIELD_COUNT,
    DESCRIPTOR_SITE,
    DESCRIPTOR_THREAD,
    DESCRIPTOR_ARG_COUNT,
    DESCRIPTOR_LISTS_AGES, /* 1 if the arguments are one list of seqs, and are given as ages */
    DESCRIPTOR_ARGS,
    DESCRIPTOR_VALUES = 64
};

/* A change is 32 bits: the index of a value, and above it a signed number to add to that. With the least such
 * number, the next 64 bits are to be added instead. */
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
