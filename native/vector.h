/* A vector of LANES floats, on which + - * and / work lane by lane. Four neighbouring lanes are a "quad".
 *
 * The header that INSTRUCTION_SET names supplies:
 *
 *   broadcast(x)                  x in every lane
 *   root(x)                       the square root
 *   larger(a, b), smaller(a, b)   a > b ? a : b, and a < b ? a : b
 *   zip_low(a, b), zip_high(a, b) in each quad, a0 b0 a1 b1, and a2 b2 a3 b3
 *   load_quads(rows, column)      in quad q, the four floats at rows[4 * q] + column
 *   store_quads(rows, column, x)  the reverse
 */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "kernel.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")

#include INSTRUCTION_SET

typedef int32_t Integers __attribute__((vector_size(sizeof(Vector))));

#ifdef _WIN32
#define ALIGNED_ALLOC(alignment, size) _aligned_malloc(size, alignment)
#define ALIGNED_FREE _aligned_free
#else
#define ALIGNED_ALLOC aligned_alloc
#define ALIGNED_FREE free
#endif

static Vector *new_vectors(ptrdiff_t count) {
    return ALIGNED_ALLOC(64, round_up(count * sizeof(Vector), 64));
}

INLINE Vector load(const float *unaligned) {
    Vector x;
    memcpy(&x, unaligned, sizeof x);
    return x;
}

/* Transposes the 4 x 4 matrix that each quad of these four vectors forms. */
INLINE void transpose_quads(Vector x[4]) {
    Vector even_low = zip_low(x[0], x[2]), even_high = zip_high(x[0], x[2]);
    Vector odd_low = zip_low(x[1], x[3]), odd_high = zip_high(x[1], x[3]);
    x[0] = zip_low(even_low, odd_low);
    x[1] = zip_high(even_low, odd_low);
    x[2] = zip_low(even_high, odd_high);
    x[3] = zip_high(even_high, odd_high);
}

/* Four columns of LANES rows, as a vector for each column. */
INLINE void load_columns(const float *const rows[LANES], int first, Vector columns[4]) {
    UNROLLED for (int i = 0; i < 4; i++) columns[i] = load_quads(rows + i, first);
    transpose_quads(columns);
}

/* The reverse. It overwrites `columns`. */
INLINE void store_columns(float *const rows[LANES], int first, Vector columns[4]) {
    transpose_quads(columns);
    UNROLLED for (int i = 0; i < 4; i++) store_quads(rows + i, first, columns[i]);
}

/* The natural logarithm of finite values from 0 up. Below 1e-38 it gives -87 to -88, which is under any floor. */
INLINE Vector logarithm(Vector x) {
    const int32_t bits_of_root_half = 0x3f3504f3, fraction_bits = 23;
    const float ln_2 = 0.6931471805599453f;

    /* x = m * 2 ** exponent, with m from sqrt(1/2) to sqrt(2) */
    Integers shifted = (Integers)x - bits_of_root_half;
    Vector exponent = __builtin_convertvector(shifted >> fraction_bits, Vector);
    Vector m = (Vector)((shifted & ((1 << fraction_bits) - 1)) + bits_of_root_half);

    /* ln m = 2 atanh s. Since |s| < 0.18, four terms of the series are within 3e-8. */
    Vector s = (m - 1.0f) / (m + 1.0f), square = s * s;
    Vector series = 2.0f + square * (2.0f / 3 + square * (2.0f / 5 + square * (2.0f / 7)));
    return exponent * ln_2 + s * series;
}
