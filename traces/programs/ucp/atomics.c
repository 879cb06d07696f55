/* Atomics. For each one that goes wrong, the matrix prints one line. */
#include "mapping.h"

#include <stdio.h>

enum { CELL = 64, LOCK = 32, GUARDED = 128 };

static const struct variant {
    const char *name;
    ucp_atomic_op_t op;
    bool fetching, matching;
} variants[] = {
    {"add", UCP_ATOMIC_OP_ADD, false, false},
    {"and", UCP_ATOMIC_OP_AND, false, false},
    {"or", UCP_ATOMIC_OP_OR, false, false},
    {"xor", UCP_ATOMIC_OP_XOR, false, false},
    {"fetch-add", UCP_ATOMIC_OP_ADD, true, false},
    {"fetch-and", UCP_ATOMIC_OP_AND, true, false},
    {"fetch-or", UCP_ATOMIC_OP_OR, true, false},
    {"fetch-xor", UCP_ATOMIC_OP_XOR, true, false},
    {"swap", UCP_ATOMIC_OP_SWAP, true, false},
    {"compare-swap", UCP_ATOMIC_OP_CSWAP, true, true},
    {"failing-compare-swap", UCP_ATOMIC_OP_CSWAP, true, false},
};

static uint64_t result_of(ucp_atomic_op_t op, uint64_t old, uint64_t operand, uint64_t replacement) {
    switch (op) {
    case UCP_ATOMIC_OP_ADD:
        return old + operand;
    case UCP_ATOMIC_OP_AND:
        return old & operand;
    case UCP_ATOMIC_OP_OR:
        return old | operand;
    case UCP_ATOMIC_OP_XOR:
        return old ^ operand;
    case UCP_ATOMIC_OP_SWAP:
        return operand;
    default:
        return old == operand ? replacement : old;
    }
}

/* Sets bits all over the word, so that sums carry and signs matter. */
static uint64_t word(int key, size_t bytes) {
    return pattern(key, 0) * 0x9e3779b97f4a7c15u >> (64 - 8 * bytes);
}

/* Every rank stores the same value in its cell, and works on the cell to its right. */
static void try_variant(struct variant variant, size_t bytes, bool by_endpoint) {
    renew_patterns();
    uint64_t old = word(0, bytes), operand = variant.matching ? old : word(1, bytes), reply = word(2, bytes);
    uint64_t want = result_of(variant.op, old, operand, reply);
    blank(exposed + CELL, 2);
    memcpy(exposed + CELL, &old, bytes);
    meet();
    MUST(atomic(variant.op, &operand, variant.fetching ? &reply : NULL, bytes, right, remote(right, CELL)));
    if (by_endpoint)
        flush_endpoint(right);
    else
        flush_worker();
    meet();
    char name[64];
    snprintf(name, sizeof name, "%s of %zu bytes", variant.name, bytes);
    expect(name, memcmp(exposed + CELL, &want, bytes) == 0 && (!variant.fetching || reply == old) &&
                     exposed[CELL + bytes / sizeof(int)] == BLANK);
}

MAPPED_SCENARIO(matrix) {
    for (size_t bytes = 4; bytes <= 8; bytes += 4)
        for (int by_endpoint = 0; by_endpoint < 2; by_endpoint++)
            for (int i = 0; i < LENGTH(variants); i++)
                try_variant(variants[i], bytes, by_endpoint);
}

/* As UCX's own tests do: neighbouring words of memory that is mapped anew, and one flush for them all. */
SCENARIO(side_by_side) {
    enum { WORDS = 20 };
    for (int i = 0; i < LENGTH(variants); i++) {
        open_mapping(REGISTERED);
        fill(exposed, WORDS, i);
        meet();
        int want[WORDS];
        for (int place = 0; place < WORDS; place++) {
            int old = pattern(i, place), operand = variants[i].matching ? old : pattern(i + 1, place),
                reply = place;
            want[place] = operand;
            MUST(atomic(variants[i].op, &want[place], variants[i].fetching ? &reply : NULL, sizeof old, right,
                        remote(right, place)));
            want[place] = result_of(variants[i].op, old, operand, place);
        }
        settle();
        expect_equal(variants[i].name, exposed, want, WORDS);
        close_mapping();
    }
}

MAPPED_SCENARIO(one_compare_and_swap) {
    enum { BEFORE = 1000 }; /* a word that stays blank may have been polled and cleared */
    exposed[CELL] = BEFORE;
    meet();
    expect("the old value", compare_and_swap(BEFORE, out[0], right, CELL) == BEFORE);
    settle();
    expect_filled("the new value", exposed + CELL, 1, left);
}

/* The sum carries out of its 32 bits. */
MAPPED_SCENARIO(beside_a_neighbour) {
    const int two = 2;
    fill(exposed + CELL + 1, 1, rank);
    meet();
    MUST(atomic(UCP_ATOMIC_OP_ADD, &two, NULL, sizeof two, right, remote(right, CELL)));
    settle();
    expect("the sum", exposed[CELL] == BLANK + two);
    expect_filled("the neighbour", exposed + CELL + 1, 1, rank);
}

MAPPED_SCENARIO(every_completion) {
    int sum = BLANK;
    FOR_EACH_STYLE(style) {
        for (int fetching = 0; fetching < 2; fetching++) {
            struct operation operation;
            int operand = pattern(rank, fetching), old = sum;
            ucp_request_param_t *param = prepare(&operation, style, PLAIN_CALLBACK);
            param->op_attr_mask |= fetching ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0;
            param->reply_buffer = &old;
            operation.returned =
                ucp_atomic_op_nbx(endpoints[right], UCP_ATOMIC_OP_ADD, &operand, 1, AT(right, CELL),
                                  with_datatype(param, ucp_dt_make_contig(sizeof old)));
            MUST(complete(&operation));
            flush_endpoint(right);
            expect("the old value", old == sum);
            sum += operand;
        }
    }
}

/* The operand and the reply may be one variable. */
MAPPED_SCENARIO(reply_over_the_operand) {
    int value = out[0];
    MUST(atomic(UCP_ATOMIC_OP_SWAP, &value, &value, sizeof value, right, remote(right, CELL)));
    settle();
    expect("the old value", value == BLANK);
    expect_filled("the new value", exposed + CELL, 1, left);
}

static uint64_t fetch_legacy(ucp_atomic_fetch_op_t op, uint64_t operand, uint64_t reply, size_t bytes) {
    MUST(finish(ucp_atomic_fetch_nb(endpoints[right], op, operand, &reply, bytes, AT(right, CELL),
                                    ignore_completion)));
    return reply;
}

static void post_legacy(ucp_atomic_post_op_t op, uint64_t operand, size_t bytes) {
    MUST(ucp_atomic_post(endpoints[right], op, operand, bytes, AT(right, CELL)));
    flush_endpoint(right);
}

MAPPED_SCENARIO(legacy_calls) {
    for (size_t bytes = 4; bytes <= 8; bytes += 4) {
        fetch_legacy(UCP_ATOMIC_FETCH_OP_SWAP, 0xf0, 0, bytes);
        post_legacy(UCP_ATOMIC_POST_OP_ADD, 0x101, bytes);
        post_legacy(UCP_ATOMIC_POST_OP_AND, 0x13f, bytes);
        post_legacy(UCP_ATOMIC_POST_OP_OR, 0x1003, bytes);
        post_legacy(UCP_ATOMIC_POST_OP_XOR, 0x110, bytes);
        expect("ucp_atomic_post", fetch_legacy(UCP_ATOMIC_FETCH_OP_FADD, 1, 0, bytes) == 0x1023);
        /* A small number that comes back may be the doing of an owner that polls. */
        enum { TOKEN = 0x5ca1ab1e };
        expect("ucp_atomic_fetch_nb", fetch_legacy(UCP_ATOMIC_FETCH_OP_SWAP, TOKEN, 0, bytes) == 0x1024);
        expect("ucp_atomic_fetch_nb", fetch_legacy(UCP_ATOMIC_FETCH_OP_CSWAP, TOKEN, 7, bytes) == TOKEN);
        expect("ucp_atomic_fetch_nb", fetch_legacy(UCP_ATOMIC_FETCH_OP_FADD, 0, 0, bytes) == 7);
    }
}

#define TRY_BLOCKING_CALLS(bits)                                                                             \
    do {                                                                                                     \
        uint##bits##_t old;                                                                                  \
        MUST(ucp_atomic_swap##bits(endpoints[right], 10, AT(right, CELL), &old));                            \
        MUST(ucp_atomic_add##bits(endpoints[right], 5, AT(right, CELL)));                                    \
        flush_endpoint(right);                                                                               \
        MUST(ucp_atomic_fadd##bits(endpoints[right], 3, AT(right, CELL), &old));                             \
        expect("ucp_atomic_fadd" #bits, old == 15);                                                          \
        MUST(ucp_atomic_cswap##bits(endpoints[right], 18, 40, AT(right, CELL), &old));                       \
        MUST(ucp_atomic_cswap##bits(endpoints[right], 18, 50, AT(right, CELL), &old));                       \
        expect("ucp_atomic_cswap" #bits, old == 40);                                                         \
    } while (0)

MAPPED_SCENARIO(blocking_calls) {
    TRY_BLOCKING_CALLS(32);
    TRY_BLOCKING_CALLS(64);
}

MAPPED_SCENARIO(counter) {
    const int rounds = setting("ROUNDS", 50);
    for (int round = 0; round < rounds; round++)
        fetch(UCP_ATOMIC_OP_ADD, 1, 0, CELL);
    settle();
    expect("the count", rank != 0 || exposed[CELL] == BLANK + rounds * ranks);
}

/* Only the lock orders the gets and puts. */
MAPPED_SCENARIO(spin_lock) {
    enum { ROUNDS = 10 };
    for (int round = 0; round < ROUNDS; round++) {
        int count;
        while (compare_and_swap(BLANK, rank, 0, LOCK) != BLANK)
            progress();
        get(&count, 1, 0, GUARDED);
        count++;
        put(&count, 1, 0, GUARDED);
        flush_endpoint(0);
        fetch(UCP_ATOMIC_OP_SWAP, BLANK, 0, LOCK);
    }
    settle();
    expect("the count", rank != 0 || exposed[GUARDED] == BLANK + ROUNDS * ranks);
}
