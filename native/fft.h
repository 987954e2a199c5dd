/* LANES complex FFTs at once, by decimation in frequency. Each lane holds one, so lanes never mix.
 *
 * The first stage reads the points and writes `radix` blocks. Each of those is near the size of the first-level cache,
 * and goes through all later stages in place. The points end up out of order, at fft->places.
 */
#pragma once

#include "vector.h"

enum { MAX_RADIX = 8 };

typedef struct {
    Vector re, im;
} Complex;

INLINE Complex plus(Complex a, Complex b) { return (Complex){a.re + b.re, a.im + b.im}; }
INLINE Complex minus(Complex a, Complex b) { return (Complex){a.re - b.re, a.im - b.im}; }
INLINE Complex times(Complex a, float factor) { return (Complex){a.re * factor, a.im * factor}; }
/* a + ib and a - ib */
INLINE Complex plus_i(Complex a, Complex b) { return (Complex){a.re - b.im, a.im + b.re}; }
INLINE Complex minus_i(Complex a, Complex b) { return (Complex){a.re + b.im, a.im - b.re}; }

INLINE Complex rotated(Complex a, Twiddle by) {
    return (Complex){a.re * by.re - a.im * by.im, a.re * by.im + a.im * by.re};
}

/* Discrete Fourier transforms of a few points, in place. */

INLINE void dft2(Complex x[2]) {
    Complex difference = minus(x[0], x[1]);
    x[0] = plus(x[0], x[1]);
    x[1] = difference;
}

INLINE void dft3(Complex x[3]) {
    const float sin_third = 0.8660254037844386f;
    Complex sum = plus(x[1], x[2]);
    Complex cosines = minus(x[0], times(sum, 0.5f)), sines = times(minus(x[1], x[2]), sin_third);
    x[0] = plus(x[0], sum);
    x[1] = minus_i(cosines, sines);
    x[2] = plus_i(cosines, sines);
}

INLINE void dft4(Complex x[4]) {
    Complex even[2] = {x[0], x[2]}, odd[2] = {x[1], x[3]};
    dft2(even);
    dft2(odd);
    x[0] = plus(even[0], odd[0]);
    x[1] = minus_i(even[1], odd[1]);
    x[2] = minus(even[0], odd[0]);
    x[3] = plus_i(even[1], odd[1]);
}

INLINE void dft5(Complex x[5]) {
    const float cos_fifth = 0.30901699437494745f, cos_two_fifths = -0.8090169943749475f;
    const float sin_fifth = 0.9510565162951535f, sin_two_fifths = 0.5877852522924731f;
    Complex outer[2] = {x[1], x[4]}, inner[2] = {x[2], x[3]};
    dft2(outer);
    dft2(inner);
    Complex cosines1 = plus(x[0], plus(times(outer[0], cos_fifth), times(inner[0], cos_two_fifths)));
    Complex cosines2 = plus(x[0], plus(times(outer[0], cos_two_fifths), times(inner[0], cos_fifth)));
    Complex sines1 = plus(times(outer[1], sin_fifth), times(inner[1], sin_two_fifths));
    Complex sines2 = minus(times(outer[1], sin_two_fifths), times(inner[1], sin_fifth));
    x[0] = plus(x[0], plus(outer[0], inner[0]));
    x[1] = minus_i(cosines1, sines1);
    x[2] = minus_i(cosines2, sines2);
    x[3] = plus_i(cosines2, sines2);
    x[4] = plus_i(cosines1, sines1);
}

INLINE void dft7(Complex x[7]) {
    static const float cosines[4] = {1, 0.6234898018587336f, -0.22252093395631434f, -0.900968867902419f};
    static const float sines[4] = {0, 0.7818314824680298f, 0.9749279121818236f, 0.43388373911755823f};
    const Complex first = x[0];
    Complex pairs[4][2]; /* the sum and the difference of points j and 7 - j */
    UNROLLED for (int j = 1; j <= 3; j++) {
        pairs[j][0] = plus(x[j], x[7 - j]);
        pairs[j][1] = minus(x[j], x[7 - j]);
        x[0] = plus(x[0], pairs[j][0]);
    }
    UNROLLED for (int k = 1; k <= 3; k++) {
        Complex even = plus(first, times(pairs[1][0], cosines[k])), odd = times(pairs[1][1], sines[k]);
        UNROLLED for (int j = 2; j <= 3; j++) {
            const int sevenths = j * k % 7;
            even = plus(even, times(pairs[j][0], cosines[sevenths <= 3 ? sevenths : 7 - sevenths]));
            odd = plus(odd, times(pairs[j][1], sevenths <= 3 ? sines[sevenths] : -sines[7 - sevenths]));
        }
        x[k] = minus_i(even, odd);
        x[7 - k] = plus_i(even, odd);
    }
}

INLINE void dft8(Complex x[8]) {
    const float root_half = 0.7071067811865476f;
    Complex even[4] = {x[0], x[2], x[4], x[6]}, odd[4] = {x[1], x[3], x[5], x[7]};
    dft4(even);
    dft4(odd);
    /* Both are turned back by an eighth of a circle. The further quarter for odd[3] comes below. */
    odd[1] = times(minus_i(odd[1], odd[1]), root_half);
    odd[3] = times(minus_i(odd[3], odd[3]), root_half);
    UNROLLED for (int k = 0; k < 2; k++) {
        x[k] = plus(even[k], odd[k]);
        x[k + 4] = minus(even[k], odd[k]);
        x[k + 2] = minus_i(even[k + 2], odd[k + 2]);
        x[k + 6] = plus_i(even[k + 2], odd[k + 2]);
    }
}

/* Calls function(radix, ...) with a constant radix, so that the compiler makes a copy of it for each. */
#define WITH_CONSTANT_RADIX(radix, function, ...) \
    switch (radix) {                              \
    case 2: function(2, __VA_ARGS__); break;      \
    case 3: function(3, __VA_ARGS__); break;      \
    case 4: function(4, __VA_ARGS__); break;      \
    case 5: function(5, __VA_ARGS__); break;      \
    case 7: function(7, __VA_ARGS__); break;      \
    default: function(8, __VA_ARGS__); break;     \
    }

INLINE void dft(int radix, Complex x[MAX_RADIX]) {
    switch (radix) {
    case 2: dft2(x); break;
    case 3: dft3(x); break;
    case 4: dft4(x); break;
    case 5: dft5(x); break;
    case 7: dft7(x); break;
    default: dft8(x); break;
    }
}

/* Transforms a few points, and stores one in each of the blocks that they belong to. */
INLINE void butterfly(int radix, Complex x[MAX_RADIX], const Twiddle *twiddles, Complex *to, ptrdiff_t stride) {
    dft(radix, x);
    to[0] = x[0];
    UNROLLED for (int r = 1; r < radix; r++) to[r * stride] = rotated(x[r], twiddles[r - 1]);
}

INLINE void first_stage(int radix, const Fft *fft, const Complex *restrict points, Complex *restrict blocks) {
    const ptrdiff_t span = fft->size / radix, stride = fft->block_stride;
    const Twiddle *twiddles = fft->stages[0].twiddles;
    for (ptrdiff_t j = 0; j < span; j++, twiddles += radix - 1) {
        Complex x[MAX_RADIX];
        UNROLLED for (int r = 0; r < radix; r++) x[r] = points[j + r * span];
        butterfly(radix, x, twiddles, blocks + j, stride);
    }
}

INLINE void middle_stage(int radix, const Stage *stage, Complex *points, ptrdiff_t count) {
    const ptrdiff_t span = stage->size / radix;
    for (Complex *block = points; block < points + count; block += span * radix) {
        const Twiddle *twiddles = stage->twiddles;
        for (ptrdiff_t j = 0; j < span; j++, twiddles += radix - 1) {
            Complex x[MAX_RADIX];
            UNROLLED for (int r = 0; r < radix; r++) x[r] = block[j + r * span];
            butterfly(radix, x, twiddles, block + j, span);
        }
    }
}

/* In the last stage, all twiddles are 1. */
INLINE void last_stage(int radix, Complex *points, ptrdiff_t count) {
    for (Complex *block = points; block < points + count; block += radix) {
        Complex x[MAX_RADIX];
        UNROLLED for (int r = 0; r < radix; r++) x[r] = block[r];
        dft(radix, x);
        UNROLLED for (int r = 0; r < radix; r++) block[r] = x[r];
    }
}

/* All stages after the first. */
static void finish_blocks(const Fft *fft, Complex *blocks) {
    const Stage *last = fft->stages + fft->num_stages - 1;
    const int count = fft->stages[1].size;
    for (int number = 0; number < fft->stages[0].radix; number++) {
        Complex *block = blocks + number * fft->block_stride;
        for (const Stage *stage = fft->stages + 1; stage < last; stage++) {
            WITH_CONSTANT_RADIX(stage->radix, middle_stage, stage, block, count);
        }
        WITH_CONSTANT_RADIX(last->radix, last_stage, block, count);
    }
}

/* The points that the blocks take, with the gaps between them. */
static ptrdiff_t room_for(const Fft *fft) { return fft->stages[0].radix * fft->block_stride; }

static void transform_points(const Fft *fft, const Complex *points, Complex *blocks) {
    WITH_CONSTANT_RADIX(fft->stages[0].radix, first_stage, fft, points, blocks);
    finish_blocks(fft, blocks);
}
