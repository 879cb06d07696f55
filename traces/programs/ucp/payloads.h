/* Buffers for the message programs, and the datatypes that describe them. */
#ifndef PAYLOADS_H
#define PAYLOADS_H

#include "completion.h"

#include <string.h>

/* In ints. Between them the sizes take every protocol: inline, copied, in fragments and by rendezvous. */
enum { SMALL = 24, MEDIUM = 5000, LARGE = 80000, MARGIN = 16 };
static const int sizes[] = {0, 1, SMALL, MEDIUM, LARGE};
#define BYTES(ints) ((ints) * sizeof(int))

static int out_with_margins[MARGIN + LARGE + MARGIN], in_with_margins[MARGIN + LARGE + MARGIN];
static int *const out = out_with_margins + MARGIN, *const in = in_with_margins + MARGIN;

/* Gives this rank new data to send, and blanks the place for what it receives. */
static inline void renew(int count) {
    renew_patterns();
    fill(out, count, rank);
    blank(in_with_margins, MARGIN + count + MARGIN);
}

static inline void expect_from_left(const char *call, int count) {
    expect_filled(call, in, count, left);
    expect_blank(call, in - MARGIN, MARGIN);
    expect_blank(call, in + count, MARGIN);
}

/* Cuts a buffer in two at a byte, with an empty entry between the parts. */
enum { PIECES = 3 };
static inline void cut(ucp_dt_iov_t pieces[PIECES], int *buffer, int count, size_t at) {
    pieces[0] = (ucp_dt_iov_t){buffer, at};
    pieces[1] = (ucp_dt_iov_t){NULL, 0};
    pieces[2] = (ucp_dt_iov_t){(char *)buffer + at, BYTES(count) - at};
}

#endif
