// Arithmetic, rounded to the element's type after each step. Its fp8 is that of an MI300.
#include "library.hpp"

#include <cmath>
#include <cstdint>
#include <cstring>

namespace {

struct Narrow {
    int fraction, bias;
    unsigned sign, largest;

    double decode(unsigned code) const {
        unsigned size = code & (sign - 1), exponent = std::max(size >> fraction, 1u);
        double value = std::ldexp(size - ((exponent - 1) << fraction), int(exponent) - bias - fraction);
        return code & sign ? -value : value;
    }

    unsigned encode(double value) const {
        int exponent = value == 0 ? 1 : std::max(std::ilogb(value) + bias, 1);
        unsigned size = ((exponent - 1) << fraction) +
                        std::lrint(std::ldexp(std::fabs(value), bias + fraction - exponent));
        return std::min(size, largest) | (value < 0 && size ? sign : 0);
    }
};

Narrow narrow_of(ncclDataType_t type) {
    return type == ncclFloat16      ? Narrow{10, 15, 0x8000, 0x7bff}
           : type == ncclBfloat16   ? Narrow{7, 127, 0x8000, 0x7f7f}
           : type == ncclFloat8e4m3 ? Narrow{3, 8, 0x80, 0x7f}
                                    : Narrow{2, 16, 0x80, 0x7f};
}

template <class T> T load(const char *bytes, size_t size = sizeof(T)) {
    T value = 0;
    memcpy(&value, bytes, size);
    return value;
}

double read_float(const char *bytes, ncclDataType_t type) {
    return type == ncclFloat64   ? load<double>(bytes)
           : type == ncclFloat32 ? load<float>(bytes)
                                 : narrow_of(type).decode(load<unsigned>(bytes, size_of(type)));
}

void write_float(char *bytes, ncclDataType_t type, double value) {
    float single = value;
    unsigned code = size_of(type) <= 2 ? narrow_of(type).encode(value) : 0;
    memcpy(bytes,
           type == ncclFloat64   ? (void *)&value
           : type == ncclFloat32 ? (void *)&single
                                 : &code,
           size_of(type));
}

__int128 read_integer(const char *bytes, ncclDataType_t type) {
    int spare_bits = 64 - 8 * size_of(type);
    uint64_t value = load<uint64_t>(bytes, size_of(type));
    return type % 2 ? __int128(value) : int64_t(value << spare_bits) >> spare_bits;
}

template <class T> T apply(ncclRedOp_t op, T a, T b) {
    return op == ncclProd ? a * b : op == ncclMax ? std::max(a, b) : op == ncclMin ? std::min(a, b) : a + b;
}

void combine_one(char *into, const char *from, ncclDataType_t type, ncclRedOp_t op) {
    if (type >= ncclFloat16)
        return write_float(into, type, apply(op, read_float(into, type), read_float(from, type)));
    __int128 a = read_integer(into, type), b = read_integer(from, type);
    uint64_t result = op == ncclProd ? uint64_t(a) * uint64_t(b) : apply(op, a, b);
    memcpy(into, &result, size_of(type));
}

} // namespace

size_t size_of(ncclDataType_t type) {
    static const size_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    return sizes[type];
}

void combine(Bytes &into, const Bytes &from, ncclDataType_t type, ncclRedOp_t op) {
    for (size_t at = 0; at < into.size(); at += size_of(type))
        combine_one(&into[at], &from[at], type, op);
}

void scale(Bytes &values, ncclDataType_t type, const Bytes &factor) {
    for (size_t at = 0; at < values.size(); at += size_of(type))
        combine_one(&values[at], factor.data(), type, ncclProd);
}

void scale_down(Bytes &values, ncclDataType_t type, int divisor) {
    if (type >= ncclFloat16) {
        Bytes factor(size_of(type), 0);
        write_float(factor.data(), type, 1.0 / divisor);
        return scale(values, type, factor);
    }
    for (size_t at = 0; at < values.size(); at += size_of(type)) {
        uint64_t quotient = read_integer(&values[at], type) / divisor;
        memcpy(&values[at], &quotient, size_of(type));
    }
}
