/* The journal's layout, shared by the recorder that writes it and the converter that reads it.
 *
 * A journal is a sequence of records of 64-bit words. The recorder appends to a mapped ring and
 * empties the ring into the journal file when it is full, so a whole journal is the file up to the
 * ring's `base`, then the ring up to its `end`. Journals outlive releases: every enum here only
 * grows at its end, and any other change needs a new JOURNAL_VERSION. */
#ifndef VERBATIM_JOURNAL_H
#define VERBATIM_JOURNAL_H

#include <stdint.h>

#define JOURNAL_MAGIC 0x4d49544142524556 /* "VERBATIM" */
#define JOURNAL_VERSION 1
#define JOURNAL_RING_BYTES (256 << 10)

struct journal_header {
    uint64_t magic, version;
};

struct journal_ring {
    uint64_t base, end; /* offsets in the journal; only whole calls lie before `end` */
    unsigned char bytes[JOURNAL_RING_BYTES];
};

/* A record starts with one word: its type in the low byte, and above it the length in bytes of
 * its body, which is padded to a whole word. */
enum journal_record {
    RECORD_NOTE = 1, /* text: key, NUL, value */
    RECORD_NAME,     /* an operation's number, then its name */
    RECORD_SITE,     /* a site's number and offset, then text: module, NUL, build id */
    RECORD_DATA,     /* payload bytes */
    RECORD_ENTRY,    /* journal_entry, the fields that are not zero, then the arguments */
    RECORD_EXIT,     /* journal_exit; it follows the call's completions and exit snapshots */
    RECORD_SNAPSHOT,
    RECORD_COMPLETION,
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
