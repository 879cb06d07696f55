#include "journal_writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "converter.h"
#include "disk_space.h"

enum {
    FLUSH_NS = 2000 * 1000 * 1000, /* the ring is flushed this often, even if it is not full */
    FLUSH_ALIGNMENT_NS = 1 << 21,  /* the tick of journal_should_flush_early */
    FEW_BYTES = 64,                /* so many are quicker to copy inline than by memcpy */
    FOLLOWED_CHAPTER = 8 << 20,    /* the length of a chapter if there is no size cap */
    /* When disk space runs short, a journal keeps at most this fraction of itself, but may always keep
     * ALWAYS_KEPT bytes, which hold the notes for its manifest. */
    KEPT_FRACTION = 8,
    ALWAYS_KEPT = 32 << 10,
};

struct journal journal;

static uint64_t chapter_end;
static int64_t flush_time, aligned_flush_time; /* when to flush a ring that is not full */
static bool writing_final_note;

/* The positions at which the journal can be cut: for each power of two, the last end of a step below it. */
static uint64_t step_ends[64];

/* In the child of a fork, the copy of the parent's journal. */
static struct {
    void *bytes;
    uint64_t length;
} inheritance;

/* A capped journal keeps two chapters: the one that is being written, and the one before. */
static uint64_t chapter_length(void) { return recorder.max_size ? recorder.max_size / 2 : FOLLOWED_CHAPTER; }

static uint64_t last_step_end_up_to(uint64_t position) {
    uint64_t end = 0;
    for (int bits = 0; bits < 64; bits++)
        if (step_ends[bits] <= position)
            end = MAX(end, step_ends[bits]);
    return end;
}

/* Truncates the journal to free disk space, and stops recording. The start is kept, because the rest could
 * not be read without it, and because it has the most payload bytes. */
static _Noreturn void give_space_back(const char *shortage) {
    uint64_t written = journal.ring->base, whole = journal_position();
    uint64_t kept = last_step_end_up_to(MAX(written / KEPT_FRACTION, ALWAYS_KEPT));
    if (written <= ALWAYS_KEPT || kept == 0) {
        disk_space_announce_shortage();
        recorder_fail("%s; later calls are not recorded", shortage);
    }
    kept = journal_files_cut(kept);
    __atomic_store_n(&journal.ring->end, kept, __ATOMIC_RELEASE);
    disk_space_announce_shortage();
    recorder_fail(
        "%s; to give space back, the last %lu of this rank's %lu KiB of journal were dropped, and later "
        "calls are not recorded",
        shortage, (whole - kept) >> 10, whole >> 10);
}

static void write_to_file(const void *bytes, size_t length) {
    const char *shortage = journal_files_write(bytes, length, journal.ring->base);
    if (shortage)
        give_space_back(shortage);
}

void journal_open(const char *folder) {
    journal = (struct journal){.ring = journal_files_open(folder)};
    if (inheritance.bytes) {
        write_to_file(inheritance.bytes, inheritance.length);
        journal.ring->base = inheritance.length;
        free(inheritance.bytes);
        inheritance.bytes = NULL;
    } else {
        *(struct journal_header *)journal.ring->bytes =
            (struct journal_header){JOURNAL_MAGIC, JOURNAL_VERSION};
        journal.used = sizeof(struct journal_header);
    }
    chapter_end = chapter_length();
    journal_commit();
    journal_flush();
}

static size_t padded(size_t length) { return (length + 7) & ~(size_t)7; }

/* The xor of the bytes as 64-bit words, the last padded with zeros. */
static uint64_t sum_of(const void *bytes, size_t length) {
    uint64_t sum = 0, word;
    size_t whole = length & ~(size_t)7;
#pragma GCC unroll 4
    for (size_t at = 0; at < whole; at += 8) {
        memcpy(&word, (const char *)bytes + at, 8);
        sum ^= word;
    }
    for (size_t at = whole; at < length; at++)
        sum ^= (uint64_t)((const unsigned char *)bytes)[at] << 8 * (at - whole);
    return sum;
}

void journal_commit(void) {
    if (!journal.ring)
        return;
    __atomic_store_n(&journal.ring->end, journal_position(), __ATOMIC_RELEASE);
}

COLD void journal_flush(void) {
    write_to_file(journal.ring->bytes, journal.used);
    __atomic_store_n(&journal.ring->base, journal_position(), __ATOMIC_RELEASE);
    journal.used = 0;
    flush_time = recorder.now + FLUSH_NS;
    aligned_flush_time = (recorder.now + FLUSH_ALIGNMENT_NS) & -FLUSH_ALIGNMENT_NS;
}

bool journal_should_flush_early(void) {
    return recorder.now >= aligned_flush_time && journal.used >= JOURNAL_RING_BYTES / 8;
}

COLD void journal_prepare_for_abort(void) {
    journal_commit();
    journal_flush();
    /* A batch system is about to kill every rank's verbatim-guard too, so give those time for one more
     * copy of the ring. */
    bool kills_guards = getenv("SLURM_JOB_ID") || getenv("PALS_APID") || getenv("FLUX_JOB_ID");
    if (kills_guards && recorder.job_size > 1)
        nanosleep(&(struct timespec){JOURNAL_TAIL_SECONDS, 300 * 1000 * 1000}, NULL);
}

COLD static void end_chapter(void) {
    journal_flush();
    uint64_t position = journal_position();
    chapter_end = position + chapter_length();
    if (!recorder.max_size && !journal_files_are_followed())
        return;
    journal_files_start_chapter(position);
    journal.chapter++;
    if (!converter_trim(recorder.folder, journal_name(), recorder.max_size) && recorder.max_size)
        recorder_fail("cannot keep the journal within VERBATIM_MAX_SIZE");
}

void journal_end_step(void) {
    if (!journal.ring)
        return;
    static int bits; /* that the position has */
    uint64_t position = journal_position();
    while (position >> bits)
        bits++;
    step_ends[bits] = position;
    __atomic_store_n(&journal.ring->end, position, __ATOMIC_RELEASE);
    if (position >= chapter_end)
        end_chapter();
    else if (recorder.now >= flush_time)
        journal_flush();
}

static void append_bytes(const void *bytes, size_t length) {
    for (size_t done = 0, count; done < length; done += count) {
        if (journal.used >= JOURNAL_RING_ROOM)
            journal_flush();
        count = MIN(length - done, JOURNAL_RING_ROOM - journal.used);
        memcpy(journal.ring->bytes + journal.used, (const char *)bytes + done, count);
        journal.used += count;
    }
}

NOINLINE static void append(enum journal_record type, const void *head, size_t head_length, const void *tail,
                            size_t tail_length) {
    size_t length = head_length + tail_length;
    uint64_t first = length << JOURNAL_LENGTH_SHIFT | type, zeros = 0;
    if (length <= JOURNAL_RING_BYTES / 2) {
        size_t size = 8 + padded(length);
        if (journal.used + size > JOURNAL_RING_ROOM && !writing_final_note)
            journal_flush();
        uint64_t *record = journal_next_record();
        record[size / 8 - 1] = 0;
        if (head_length)
            memcpy(record + 1, head, head_length);
        if (tail_length)
            memcpy(record + 1 + head_length / 8, tail, tail_length);
        /* The checksum is taken from the copy, since the program's buffer may be changing. */
        record[0] = first | journal_check(first ^ sum_of(record + 1, size - 8));
        journal.used += size;
        return;
    }
    first |= journal_check(first ^ sum_of(head, head_length) ^ sum_of(tail, tail_length));
    append_bytes(&first, sizeof first);
    append_bytes(head, head_length);
    append_bytes(tail, tail_length);
    append_bytes(&zeros, padded(length) - length);
}

void journal_append(enum journal_record type, const void *head, size_t head_length, const void *tail,
                    size_t tail_length) {
    if (head_length == 0 && tail_length <= FEW_BYTES && tail_length % 8 == 0 && !writing_final_note)
        journal_write(type, tail, tail_length);
    else
        append(type, head, head_length, tail, tail_length);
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

bool journal_detach(uint64_t inherited) {
    inheritance.length = inherited;
    inheritance.bytes = inherited ? journal_files_copy(inherited) : NULL;
    journal_files_close();
    journal = (struct journal){0};
    return inheritance.bytes;
}

void journal_close(void) {
    journal_commit();
    journal_flush();
    journal_files_remove_ring();
    journal_detach(0);
}

void journal_abandon(const char *cause) {
    if (!journal.ring || journal.ring->end == 0)
        return;
    /* Drop the call that was half written, which may reach back into the file. */
    if (journal.ring->end < journal.ring->base)
        journal.ring->base = journal.ring->end;
    journal.used = journal.ring->end - journal.ring->base;
    writing_final_note = true;
    journal_note("ending", "recording stopped: %s", cause);
    writing_final_note = false;
    journal_commit();
    /* Once the final note is in the file, any machine can read the whole journal. If the ring holds more
     * than that note, it is left as it is, since the disk may be full. */
    if (journal.used <= JOURNAL_FINAL_NOTE &&
        journal_files_end(journal.ring->bytes, journal.used, journal.ring->base))
        journal_files_remove_ring();
}
