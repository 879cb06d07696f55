/* Decodes arguments from the library's binary interface to the values that a trace holds, as the roles and
 * encodings in the table of operations direct. */
#include <stdio.h>
#include <string.h>

#include "../safe_copy.h"
#include "../site.h"
#include "mpi.h"

int64_t mpi_neutral_rank(int rank) {
    if (rank >= 0)
        return rank;
    return rank == abi.any_source  ? ANY
           : rank == abi.proc_null ? NO_PEER
           : rank == abi.root      ? THIS_ROOT
                                   : STRANGER;
}

COLD static void find_operators(word *handles) {
    for (int i = OPERATOR_MAX; i <= OPERATOR_NO_OP; i++) {
        char name[32];
        snprintf(name, sizeof name, "MPI_%s", operator_names[i]);
        handles[i] = abi_predefined(name);
    }
}

static enum operator neutral_operator(word handle) {
    static word handles[OPERATOR_LIMIT];
    if (!handles[OPERATOR_NO_OP])
        find_operators(handles);
    for (int i = OPERATOR_MAX; i <= OPERATOR_NO_OP; i++)
        if (handles[i] == handle)
            return i;
    return OPERATOR_USER;
}

static int64_t neutral_assertions(int mode) {
    return (mode & abi.mode_nocheck ? FLAG_NO_CHECK : 0) | (mode & abi.mode_nostore ? FLAG_NO_STORE : 0) |
           (mode & abi.mode_noput ? FLAG_NO_PUT : 0) | (mode & abi.mode_noprecede ? FLAG_NO_PRECEDE : 0) |
           (mode & abi.mode_nosucceed ? FLAG_NO_SUCCEED : 0);
}

#define ID_OF(lookup)                                                                                        \
    ({                                                                                                       \
        __auto_type found = (lookup);                                                                        \
        found ? found->id : 0;                                                                               \
    })

/* Turns one argument, or one item of an array, into its value in the trace. A handle becomes the id of its
 * definition, or 0 if it is not known. */
__attribute__((always_inline)) static inline int64_t decode(const struct call *call, enum encoding encoding,
                                                            word value) {
    switch (encoding) {
    case ENCODING_COUNT:
        return call->operation->large_count ? (int64_t)value : (int)value;
    case ENCODING_WORD:
        return value;
    case ENCODING_RANK:
        return mpi_neutral_rank(value);
    case ENCODING_TAG:
        return (int)value == abi.any_tag ? ANY : (int)value < 0 ? STRANGER : (int)value;
    case ENCODING_COMM:
        return ID_OF(mpi_comm(abi_handle(value)));
    case ENCODING_WIN:
        return ID_OF(mpi_window(abi_handle(value)));
    case ENCODING_TYPE:
        return ID_OF(mpi_type(abi_handle(value)));
    case ENCODING_OP:
        return neutral_operator(abi_handle(value));
    case ENCODING_ASSERT:
        return neutral_assertions(value);
    case ENCODING_LOCK:
        return (int)value == abi.lock_exclusive ? FLAG_EXCLUSIVE : 0;
    case ENCODING_ORDER:
        return (int)value == abi.order_fortran;
    case ENCODING_DISTRIBUTION:
        return (int)value == abi.distribute_block ? 0 : (int)value == abi.distribute_cyclic ? 1 : 2;
    case ENCODING_DARG:
        return (int)value == abi.distribute_default ? 0 : (int)value;
    default:
        return (int)value;
    }
}

enum encoding mpi_encoding(const struct call *call, enum role role) {
    return call->operation->params[call->operation->position[role] - 1].encoding;
}

static size_t item_size(const struct call *call, enum encoding encoding) {
    if (encoding == ENCODING_TYPE)
        return abi.handle_size;
    return encoding == ENCODING_WORD || (encoding == ENCODING_COUNT && call->operation->large_count) ? 8 : 4;
}

NOINLINE int64_t mpi_item(const struct call *call, enum role role, int64_t index) {
    enum encoding encoding = mpi_encoding(call, role);
    word array = call_argument(call, role);
    return decode(call, encoding,
                  item_size(call, encoding) == 8 ? ((word *)array)[index] : ((uint32_t *)array)[index]);
}

NOINLINE int64_t mpi_scalar(const struct call *call, enum role role) {
    return call_takes(call, role) ? decode(call, mpi_encoding(call, role), call_argument(call, role)) : 0;
}

int64_t mpi_length(const struct call *call) {
    if (!call_takes(call, ROLE_LENGTH))
        return 1;
    bool is_count = mpi_encoding(call, ROLE_LENGTH) == ENCODING_COUNT;
    return decode(call, is_count ? ENCODING_COUNT : ENCODING_INT, call_argument(call, ROLE_LENGTH));
}

bool mpi_array_readable(const struct call *call, enum role role, int64_t length) {
    return length >= 0 && length <= MAX_LIST_LENGTH &&
           memory_readable(call_argument(call, role), length * item_size(call, mpi_encoding(call, role)),
                           TRUST_IN_USE);
}

word mpi_handle_at(const struct call *call, enum role role) {
    word pointer = call_argument(call, role);
    return memory_readable(pointer, abi.handle_size, TRUST_IN_USE) ? abi_handle_at(pointer, 0) : 0;
}

void mpi_set_buffer(struct buffer *buffer, const struct call *call, enum side arguments) {
    bool send = arguments == SIDE_SEND;
    buffer->segment_count = 1;
    buffer->first.address = call_argument(call, send ? ROLE_SEND_BUFFER : ROLE_RECV_BUFFER);
    buffer->first.count =
        decode(call, ENCODING_COUNT, call_argument(call, send ? ROLE_SEND_COUNT : ROLE_RECV_COUNT));
    enum role type = send ? ROLE_SEND_TYPE : ROLE_RECV_TYPE;
    buffer->first.type = call_takes(call, type) ? mpi_type(abi_handle(call_argument(call, type))) : NULL;
}

bool mpi_read_text(const struct call *call, enum role role, char *text, size_t room) {
    word from = call_argument(call, role);
    /* The string may end just before an unmapped page, so it is copied a page at a time. */
    for (size_t done = 0, length; done < room; done += length) {
        length = MIN(room - done, MEMORY_PAGE - (from + done) % MEMORY_PAGE);
        if (safe_copy(text + done, from + done, length) != length)
            return false;
        if (memchr(text + done, 0, length))
            return true;
    }
    return false;
}

enum representation mpi_representation(const struct call *call) {
    char name[16];
    if (!mpi_read_text(call, ROLE_REPRESENTATION, name, sizeof name))
        return REPRESENTATION_OTHER;
    return strcasecmp(name, "native") == 0       ? REPRESENTATION_NATIVE
           : strcasecmp(name, "external32") == 0 ? REPRESENTATION_EXTERNAL32
                                                 : REPRESENTATION_OTHER;
}

/* The length of an array, or -1 if only the call's handler can know it. */
static int64_t array_length(const struct call *call, enum role role) {
    if (role == ROLE_DESTINATIONS && call_takes(call, ROLE_OUT_DEGREE))
        return mpi_scalar(call, ROLE_OUT_DEGREE);
    if (!call_takes(call, ROLE_LENGTH))
        return -1;
    int64_t length = mpi_scalar(call, ROLE_LENGTH);
    if (role == ROLE_DESTINATIONS) /* a graph's edges */
        return length > 0 && mpi_array_readable(call, ROLE_OFFSETS, length)
                   ? mpi_item(call, ROLE_OFFSETS, length - 1)
                   : -1;
    return length;
}

NOINLINE static void decode_array(struct call *call, const struct param *param) {
    int64_t length = array_length(call, param->role);
    if (!mpi_array_readable(call, param->role, length))
        return;
    /* Looking up a type can write its definition, but adds nothing to this event. */
    int64_t *items = event_add_list(&call->event, param->role, length);
    for (int64_t i = 0; i < length; i++)
        items[i] = mpi_item(call, param->role, i);
}

/* Stores an argument in the event's field for its role, or in the event's arguments if the role has no
 * field. The table holds each field's index plus one, so that 0 means none. */
static void decode_scalar(struct call *call, enum role role, enum encoding encoding, word value) {
    static const unsigned char field_plus_one[ROLE_LIMIT] = {
        [ROLE_COMM] = FIELD_OBJECT + 1,
        [ROLE_WIN] = FIELD_OBJECT + 1,
        [ROLE_PEER] = FIELD_PEER + 1,
        [ROLE_TAG] = FIELD_TAG + 1,
        [ROLE_SOURCE] = FIELD_SOURCE + 1,
        [ROLE_SOURCE_TAG] = FIELD_SOURCE_TAG + 1,
        [ROLE_DISPLACEMENT] = FIELD_DISPLACEMENT + 1,
        [ROLE_TARGET_COUNT] = FIELD_TARGET_COUNT + 1,
        [ROLE_TARGET_TYPE] = FIELD_TARGET_TYPE + 1,
        [ROLE_OP] = FIELD_OPERATOR + 1,
        [ROLE_ASSERT] = FIELD_FLAGS + 1,
        [ROLE_LOCK_TYPE] = FIELD_FLAGS + 1,
    };
    if (field_plus_one[role])
        call->event.field[field_plus_one[role] - 1] |= decode(call, encoding, value);
    else
        event_add(&call->event, role, mpi_scalar(call, role));
}

/* The size of what the library writes through an argument with the role, or 0 if it is no output. */
static size_t output_size(const struct call *call, enum role role) {
    switch (role) {
    case ROLE_REQUESTS:
        return MAX(mpi_length(call), 0) * abi.handle_size;
    case ROLE_STATUSES:
        return MAX(mpi_length(call), 0) * abi.status_size;
    case ROLE_INDICES:
        return MAX(mpi_length(call), 0) * sizeof(int);
    case ROLE_STATUS:
        return abi.status_size;
    case ROLE_REQUEST:
    case ROLE_MESSAGE:
    case ROLE_HANDLE:
        return abi.handle_size;
    case ROLE_FLAG:
    case ROLE_INDEX:
    case ROLE_OUT_COUNT:
        return sizeof(int);
    case ROLE_ADDRESS_OUT:
    case ROLE_POSITION:
    case ROLE_ANSWER:
        return sizeof(word);
    default:
        return 0;
    }
}

/* The bits of an argument that go into a descriptor's key. The upper half of an int's word is undefined.
 * Tags are left out, since loops often change only those. */
static word key_mask(const struct call *call, enum encoding encoding) {
    switch (encoding) {
    case ENCODING_TAG:
        return 0;
    case ENCODING_OPAQUE:
    case ENCODING_WORD:
        return UINTPTR_MAX;
    case ENCODING_COMM:
    case ENCODING_WIN:
    case ENCODING_TYPE:
    case ENCODING_OP:
        return abi_handle(UINTPTR_MAX);
    default:
        return item_size(call, encoding) == 8 ? UINTPTR_MAX : UINT32_MAX;
    }
}

void mpi_read_signature(const struct call *call, struct signature *signature) {
    const struct operation *operation = call->operation;
    /* A message or group handle may be reused for another object, and the items of an array may change,
     * without the key changing. */
    signature->is_keyed = !call_takes(call, ROLE_MESSAGE) && !call_takes(call, ROLE_GROUP);
    for (int i = 0; i < operation->param_count; i++) {
        const struct param *param = &operation->params[i];
        bool is_of_buffer = param->role >= ROLE_SEND_BUFFER && param->role <= ROLE_RECV_TYPE;
        signature->decoded |= (param->role != ROLE_OTHER && param->role != ROLE_LENGTH && !is_of_buffer) << i;
        signature->key_masks[i] = key_mask(call, param->encoding);
        signature->is_keyed &= !param->array;
    }
}

/* Hashes the call's site, operation and arguments into the key of its descriptor. */
static uint64_t key_of(const struct call *call, const struct signature *signature) {
    const word *arguments = call->arguments, *masks = signature->key_masks;
    uint64_t origin = (uint64_t)call->event.operation << 32 | call->event.site->id;
    uint64_t key = descriptor_key_part(0, origin, arguments[0] & masks[0]);
#pragma GCC unroll 6
    for (int i = 1; i < ABI_MAX_PARAMS; i += 2) {
        if (i >= call->operation->param_count)
            break;
        key += descriptor_key_part(i + 1, arguments[i] & masks[i], arguments[i + 1] & masks[i + 1]);
    }
    return key;
}

NOINLINE FLATTEN static void decode_all(struct call *call, const struct signature *signature) {
    clear_memory(call->event.field, sizeof call->event.field);
    for (unsigned left = signature->decoded; left; left &= left - 1) {
        size_t i = __builtin_ctz(left);
        const struct param *param = &call->operation->params[i];
        if (param->encoding == ENCODING_OPAQUE) {
            size_t size = output_size(call, param->role);
            if (size > 0)
                call_add_output(call, call->arguments[i], size);
        } else if (param->array) {
            decode_array(call, param);
        } else {
            decode_scalar(call, param->role, param->encoding, call->arguments[i]);
        }
    }
    for (int i = 0; call->key && i < call->operation->param_count; i++)
        call->has_derived_type |= call->operation->params[i].encoding == ENCODING_TYPE &&
                                  !mpi_type_is_predefined(abi_handle(call->arguments[i]));
}

void mpi_decode(struct call *call, const struct signature *signature) {
    call->event.site = site_find(call->return_address, call->frame);
    if (!signature->is_keyed || !descriptor_lookup(call, key_of(call, signature)))
        decode_all(call, signature);
}

void mpi_decode_tags(struct call *call) {
    if (call_takes(call, ROLE_TAG))
        call->event.field[FIELD_TAG] = decode(call, ENCODING_TAG, call_argument(call, ROLE_TAG));
    if (call_takes(call, ROLE_SOURCE_TAG))
        call->event.field[FIELD_SOURCE_TAG] =
            decode(call, ENCODING_TAG, call_argument(call, ROLE_SOURCE_TAG));
}
