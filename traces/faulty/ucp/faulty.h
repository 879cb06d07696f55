/* A layer that makes a healthy UCX misbehave in the way that FAULTY names. ../../README.md lists the faults.
 * It wraps the current calls, which UCX's legacy ones go through. Only one thread may communicate.
 * A payload that it copies is never freed, since it does not follow requests. */
#ifndef FAULTY_UCP_H
#define FAULTY_UCP_H

#define _GNU_SOURCE
#include "../fault.h"

#include <dlfcn.h>
#include <ucp/api/ucp.h>

/* UCX's own definition, which a recorder above this layer does not see being called. */
#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

/* payloads.c */

struct payload {
    const void *buffer;
    size_t count;
    ucp_request_param_t param;
};

struct payload payload_of(const void *buffer, size_t count, const ucp_request_param_t *param);
/* 0 for a payload that no fault touches: empty, of a generic datatype, or not of FAULTY_SIZE bytes. */
size_t payload_size(struct payload payload);
/* The same bytes, contiguous, in memory of our own. */
struct payload payload_copy(struct payload payload);
/* What a fault sends instead, or the payload itself. */
struct payload payload_damaged(struct payload payload);

/* delays.c */

struct access {
    ucp_ep_h endpoint;
    bool is_get;
    void *buffer;
    size_t size;
    uint64_t address;
    ucp_rkey_h key;
};

/* Takes a put or get over if the fault is one that delays it. */
bool delay(struct access access);

/* workers.c */

/* Waits for what a call on this endpoint returned. */
void complete(ucp_ep_h endpoint, ucs_status_ptr_t returned);

#endif
