/* The ways in which a program can learn that an operation is complete. */
#ifndef COMPLETION_H
#define COMPLETION_H

#include "peers.h"

enum style {
    BY_TEST,
    BY_CALLBACK,
    BY_FORCED_CALLBACK, /* which may run inside the call */
    IN_OWN_REQUEST,
    STYLES
};

#define FOR_EACH_STYLE(style) for (enum style style = 0; style < STYLES && (renew_patterns(), true); style++)

/* Which of the callbacks' signatures a call takes. */
enum callback { PLAIN_CALLBACK, TAG_CALLBACK, LENGTH_CALLBACK };

enum { REQUEST_ROOM = 1024 };

struct operation {
    enum style style;
    ucp_request_param_t param;
    ucs_status_ptr_t returned;
    bool called_back;
    ucs_status_t status;
    size_t length; /* that a receive's callback was given */
    _Alignas(64) char own_request[REQUEST_ROOM];
};

static inline void note_completion(void *request, ucs_status_t status, void *argument) {
    (void)request;
    struct operation *operation = argument;
    expect("one callback for an operation", !operation->called_back);
    operation->status = status;
    operation->called_back = true;
}

static inline void note_length(void *request, ucs_status_t status, size_t length, void *argument) {
    ((struct operation *)argument)->length = length;
    note_completion(request, status, argument);
}

static inline void note_tag(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                            void *argument) {
    note_length(request, status, status == UCS_OK ? info->length : 0, argument);
}

/* Returns the parameters for a call, whose result then belongs in `operation->returned`. */
static inline ucp_request_param_t *prepare(struct operation *operation, enum style style,
                                           enum callback callback) {
    *operation = (struct operation){.style = style};
    ucp_request_param_t *param = &operation->param;
    if (style == BY_TEST)
        return param;
    param->op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param->user_data = operation;
    if (callback == PLAIN_CALLBACK)
        param->cb.send = note_completion;
    else if (callback == TAG_CALLBACK)
        param->cb.recv = note_tag;
    else
        param->cb.recv_stream = note_length;
    if (style == BY_FORCED_CALLBACK)
        param->op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    if (style == IN_OWN_REQUEST) {
        /* The library's part of a request lies before its address. */
        param->op_attr_mask |= UCP_OP_ATTR_FIELD_REQUEST;
        param->request = operation->own_request + REQUEST_ROOM;
    }
    return param;
}

static inline ucp_request_param_t *with_datatype(ucp_request_param_t *param, ucp_datatype_t datatype) {
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    param->datatype = datatype;
    return param;
}

static inline ucp_request_param_t *with_flags(ucp_request_param_t *param, uint32_t flags) {
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param->flags = flags;
    return param;
}

static inline ucs_status_t complete(struct operation *operation) {
    if (operation->style == BY_TEST)
        return finish(operation->returned);
    if (!UCS_PTR_IS_PTR(operation->returned)) {
        expect("no callback after an immediate completion", !operation->called_back);
        return UCS_PTR_STATUS(operation->returned);
    }
    while (!operation->called_back)
        progress();
    if (operation->style == IN_OWN_REQUEST)
        expect("the caller's own request", operation->returned == operation->param.request);
    else
        ucp_request_free(operation->returned);
    return operation->status;
}

/* The legacy calls require a callback. */
static inline void ignore_completion(void *request, ucs_status_t status) { (void)request, (void)status; }

#endif
