/* Every predefined operation on every type it is defined for, and reductions whose result depends on the
 * order of evaluation. Three ranks. */
#include "scenario.h"

#include <complex.h>
#include <stdint.h>

enum { COUNT = 37, LONG_COUNT = 50000 };

/* From -2 to 3, or from 0 to 5, so that no product of three overflows any type. */
static int small(int owner, int index, bool is_signed) { return pattern(owner, index) % 6 - 2 * is_signed; }

/* Reduces with `op`, and compares with folding `a` and `b` by `step`. `operand` uses `owner` and `i`. */
#define CHECK(type, datatype, op, operand, step)                                                             \
    do {                                                                                                     \
        type mine[COUNT] = {0}, want[COUNT], got[COUNT] = {0};                                               \
        renew_patterns();                                                                                    \
        for (int owner = 0; owner < ranks; owner++)                                                          \
            for (int i = 0; i < COUNT; i++) {                                                                \
                type b = (type)(operand), a = owner ? want[i] : b;                                           \
                want[i] = owner ? (type)(step) : b;                                                          \
                mine[i] = owner == rank ? b : mine[i];                                                       \
            }                                                                                                \
        MPI_Allreduce(mine, got, COUNT, datatype, op, WORLD);                                                \
        bool same = true;                                                                                    \
        for (int i = 0; i < COUNT; i++)                                                                      \
            same &= got[i] == want[i];                                                                       \
        expect(#op "/" #datatype, same);                                                                     \
    } while (0)

#define SMALL(type) small(owner, i, (type)-1 < 1)
#define ARITHMETIC(type, datatype, operand)                                                                  \
    CHECK(type, datatype, MPI_SUM, operand, a + b);                                                          \
    CHECK(type, datatype, MPI_PROD, operand, (a * b))
#define EXTREMES(type, datatype, operand)                                                                    \
    CHECK(type, datatype, MPI_MIN, operand, a < b ? a : b);                                                  \
    CHECK(type, datatype, MPI_MAX, operand, a > b ? a : b)
#define LOGICAL(type, datatype)                                                                              \
    CHECK(type, datatype, MPI_LAND, pattern(owner, i) % 3, (a && b));                                        \
    CHECK(type, datatype, MPI_LOR, pattern(owner, i) % 3, a || b);                                           \
    CHECK(type, datatype, MPI_LXOR, pattern(owner, i) % 3, !a != !b)
#define BITWISE(type, datatype)                                                                              \
    CHECK(type, datatype, MPI_BAND, pattern(owner, i), (a & b));                                             \
    CHECK(type, datatype, MPI_BOR, pattern(owner, i), a | b);                                                \
    CHECK(type, datatype, MPI_BXOR, pattern(owner, i), a ^ b)
#define NUMBER(type, datatype)                                                                               \
    ARITHMETIC(type, datatype, SMALL(type));                                                                 \
    EXTREMES(type, datatype, SMALL(type))
#define INTEGER(type, datatype)                                                                              \
    NUMBER(type, datatype);                                                                                  \
    LOGICAL(type, datatype);                                                                                 \
    BITWISE(type, datatype)
#define BOTH_SIGNS(type, datatype, unsigned_type, unsigned_datatype)                                         \
    INTEGER(type, datatype);                                                                                 \
    INTEGER(unsigned_type, unsigned_datatype);                                                               \
    EXTREMES(unsigned_type, unsigned_datatype, small(owner, i, true))

/* The macros expand to a lot of code, which would take long to optimise. */
#pragma GCC optimize("O0")

SCENARIO(integers) {
    BOTH_SIGNS(signed char, MPI_SIGNED_CHAR, unsigned char, MPI_UNSIGNED_CHAR);
    BOTH_SIGNS(short, MPI_SHORT, unsigned short, MPI_UNSIGNED_SHORT);
    BOTH_SIGNS(int, MPI_INT, unsigned, MPI_UNSIGNED);
    BOTH_SIGNS(long, MPI_LONG, unsigned long, MPI_UNSIGNED_LONG);
    BOTH_SIGNS(long long, MPI_LONG_LONG, unsigned long long, MPI_UNSIGNED_LONG_LONG);
}

SCENARIO(sized_integers) {
    BOTH_SIGNS(int8_t, MPI_INT8_T, uint8_t, MPI_UINT8_T);
    BOTH_SIGNS(int16_t, MPI_INT16_T, uint16_t, MPI_UINT16_T);
    BOTH_SIGNS(int32_t, MPI_INT32_T, uint32_t, MPI_UINT32_T);
    BOTH_SIGNS(int64_t, MPI_INT64_T, uint64_t, MPI_UINT64_T);
}

SCENARIO(other_integers) {
    NUMBER(MPI_Aint, MPI_AINT);
    NUMBER(MPI_Offset, MPI_OFFSET);
    NUMBER(MPI_Count, MPI_COUNT);
    NUMBER(MPI_Fint, MPI_INTEGER);
    BITWISE(unsigned char, MPI_BYTE);
    LOGICAL(bool, MPI_C_BOOL);
}

#define GAUSSIAN (small(owner, i, true) + I * small(owner, COUNT + i, true))

SCENARIO(floating_point) {
    NUMBER(float, MPI_FLOAT);
    NUMBER(double, MPI_DOUBLE);
    NUMBER(long double, MPI_LONG_DOUBLE);
    NUMBER(float, MPI_REAL);
    NUMBER(double, MPI_DOUBLE_PRECISION);
    ARITHMETIC(float complex, MPI_C_FLOAT_COMPLEX, GAUSSIAN);
    ARITHMETIC(double complex, MPI_C_DOUBLE_COMPLEX, GAUSSIAN);
    ARITHMETIC(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, GAUSSIAN);
}

/* The first pair is a tie, which the lowest index wins. The padding differs between ranks. */
#define LOCATIONS(type, datatype)                                                                            \
    do {                                                                                                     \
        union {                                                                                              \
            struct {                                                                                         \
                type value;                                                                                  \
                int index;                                                                                   \
            } pairs[2];                                                                                      \
            int padding[16];                                                                                 \
        } mine, got = {0};                                                                                   \
        fill(mine.padding, LENGTH(mine.padding), rank);                                                      \
        for (int i = 0; i < 2; i++) {                                                                        \
            mine.pairs[i].value = i * rank;                                                                  \
            mine.pairs[i].index = 10 - rank;                                                                 \
        }                                                                                                    \
        MPI_Allreduce(mine.pairs, got.pairs, 2, datatype, MPI_MINLOC, WORLD);                                \
        expect("MPI_MINLOC/" #datatype, got.pairs[0].index == 11 - ranks && got.pairs[1].index == 10);       \
        MPI_Allreduce(mine.pairs, got.pairs, 2, datatype, MPI_MAXLOC, WORLD);                                \
        expect("MPI_MAXLOC/" #datatype,                                                                      \
               got.pairs[0].index == 11 - ranks && got.pairs[1].value == ranks - 1);                         \
    } while (0)

SCENARIO(locations) {
    LOCATIONS(short, MPI_SHORT_INT);
    LOCATIONS(int, MPI_2INT);
    LOCATIONS(long, MPI_LONG_INT);
    LOCATIONS(float, MPI_FLOAT_INT);
    LOCATIONS(double, MPI_DOUBLE_INT);
    LOCATIONS(long double, MPI_LONG_DOUBLE_INT);
}

/* Two huge terms cancel, and whether the small one survives depends on which are added first. */
SCENARIO(cancellation) {
    double mine[COUNT], got[COUNT], terms[] = {1e17, 1.25, -1e17};
    for (int i = 0; i < COUNT; i++)
        mine[i] = terms[(rank + i) % LENGTH(terms)];
    MPI_Allreduce(mine, got, COUNT, MPI_DOUBLE, MPI_SUM, WORLD);
    for (int i = 0; i < COUNT; i++)
        expect("sum", got[i] == 0 || got[i] == terms[1]);
}

SCENARIO(rounded_sum) {
    double mine[COUNT], got[COUNT], want = 0;
    for (int i = 0; i < COUNT; i++)
        mine[i] = 1.0 / pattern(rank, i);
    for (int owner = 0; owner < ranks; owner++)
        want += 1.0 / pattern(owner, 0);
    MPI_Allreduce(mine, got, COUNT, MPI_DOUBLE, MPI_SUM, WORLD);
    expect("sum", got[0] > want * (1 - 1e-12) && got[0] < want * (1 + 1e-12));
}

/* Only the root gets the result, so no comparison between ranks can stand in for the arithmetic. */
SCENARIO(long_vector) {
    static int mine[LONG_COUNT], got[LONG_COUNT], want[LONG_COUNT];
    fill(mine, LONG_COUNT, rank);
    for (int owner = 0; owner < ranks; owner++)
        for (int i = 0; i < LONG_COUNT; i++)
            want[i] += pattern(owner, i);
    MPI_Reduce(mine, got, LONG_COUNT, MPI_INT, MPI_SUM, 0, WORLD);
    if (rank == 0)
        expect_equal("sums", got, want, LONG_COUNT);
}

/* No sketch is sure to show a wrong element of these, so they must be kept. */
SCENARIO(short_vectors) {
    enum { SHORT_COUNT = 300, SHARE = 40 };
    int mine[SHORT_COUNT], got[SHORT_COUNT];
    fill(mine, SHORT_COUNT, rank);
    MPI_Reduce(mine, got, SHORT_COUNT, MPI_INT, MPI_MAX, 0, WORLD);
    MPI_Scan(mine, got, SHORT_COUNT, MPI_INT, MPI_MIN, WORLD);
    MPI_Reduce_scatter_block(mine, got, SHARE, MPI_INT, MPI_MAX, WORLD);
    MPI_Allreduce(mine, got, SHORT_COUNT, MPI_INT, MPI_BOR, WORLD);
}

/* The values tie often, and the pairs take more than one piece to pack. */
SCENARIO(long_locations_and_products) {
    enum { PAIRS = 6000 };
    static struct {
        double value;
        int index;
    } mine[PAIRS], got[PAIRS];
    static double factors[PAIRS], products[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        mine[i].value = (i >> rank) % 2;
        mine[i].index = (i + rank) % ranks;
        factors[i] = 1.0 / pattern(rank, i);
    }
    MPI_Allreduce(mine, got, PAIRS, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    MPI_Reduce(factors, products, PAIRS, MPI_DOUBLE, MPI_PROD, 0, WORLD);
}

SCENARIO(local) {
    int operand = pattern(rank, 0), total = pattern(rank, 1);
    MPI_Reduce_local(&operand, &total, 1, MPI_INT, MPI_SUM);
    expect("sum", total == operand + pattern(rank, 1));
}

static void keep_first(void *earlier, void *later, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++)
        ((int *)later)[i] = ((int *)earlier)[i];
}

SCENARIO(user_defined) {
    int mine[COUNT], got[COUNT];
    MPI_Op op;
    MPI_Op_create(keep_first, false, &op);
    fill(mine, COUNT, rank);
    MPI_Allreduce(mine, got, COUNT, MPI_INT, op, WORLD);
    expect_filled("first rank's values", got, COUNT, 0);
    MPI_Op_free(&op);
}
