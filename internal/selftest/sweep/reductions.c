#include "sweep.h"

static const struct number types[] = {{"MPI_INT8_T", 1, SIGNED},  {"MPI_UINT8_T", 1, UNSIGNED},
                                      {"MPI_INT16_T", 2, SIGNED}, {"MPI_UINT16_T", 2, UNSIGNED},
                                      {"MPI_INT", 4, SIGNED},     {"MPI_UNSIGNED", 4, UNSIGNED},
                                      {"MPI_LONG", 8, SIGNED},    {"MPI_UNSIGNED_LONG", 8, UNSIGNED},
                                      {"MPI_INT64_T", 8, SIGNED}, {"MPI_UINT64_T", 8, UNSIGNED},
                                      {"MPI_FLOAT", 4, FLOATING}, {"MPI_DOUBLE", 8, FLOATING}};
static const char *const operators[] = {"MPI_MAX", "MPI_MIN",  "MPI_SUM",  "MPI_PROD", "MPI_LAND",
                                        "MPI_LOR", "MPI_LXOR", "MPI_BAND", "MPI_BOR",  "MPI_BXOR"};
/* 67 leaves a tail after any vector instructions, and a long one takes another algorithm. */
enum { SHORT = 67, LONG = 20003, OFFSET = 8 };

static void reduce_in_other_ways(struct memory memory, char *from, char *to, int count,
                                 const struct number *number) {
    word type = abi_predefined(number->name), sum = HANDLE(SUM);
    fill_numbers(memory, from, count, number, "MPI_SUM");
    fill(memory, to, count * number->size);
    MPI(Reduce, from, to, count, type, sum, ranks - 1, world);
    MPI(Scan, from, to, count, type, sum, world);
    MPI(Reduce_scatter_block, from, to, count / ranks, type, sum, world);
    MPI(Allreduce, abi.in_place, from, count, type, sum, world);
}

void sweep_reductions(struct memory memory) {
    int64_t size = OFFSET + 8 * LONG;
    char *sources = acquire(memory, size), *results = acquire(memory, size);
    char *from = sources + OFFSET, *to = results + OFFSET;
    EACH (type, types) {
        EACH (op, operators) {
            if (!is_defined_for(type, *op))
                continue;
            fill_numbers(memory, from, SHORT, type, *op);
            fill(memory, to, SHORT * type->size);
            MPI(Allreduce, from, to, SHORT, abi_predefined(type->name), abi_predefined(*op), world);
        }
        if (type->size > 2 && type->class != UNSIGNED) {
            reduce_in_other_ways(memory, from, to, SHORT, type);
            reduce_in_other_ways(memory, from, to, LONG, type);
        }
    }
    /* These come last because many libraries crash in them on device memory. */
    EACH (type, types) {
        word request = 0;
        fill_numbers(memory, from, LONG, type, "MPI_BOR");
        if (is_defined_for(type, "MPI_BOR")) {
            MPI(Iallreduce, from, to, LONG, abi_predefined(type->name), HANDLE(BOR), world, &request);
            MPI(Wait, &request, abi.status_ignore);
        }
    }
    release(memory, results, size);
    release(memory, sources, size);
}
