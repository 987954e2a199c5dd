/* The spectra of LANES frames at once.
 *
 * The n_fft real samples of a frame are taken as n_fft / 2 complex points: even samples are the real parts, and odd
 * ones the imaginary parts. These go through an FFT, and `untangle` finds the real transform from the result.
 */
#pragma once

#include "fft.h"

/* The FFT's first stage, which here applies the window as it reads. */
INLINE void windowed_stage(int radix, const Plan *plan, const Vector *restrict frame, Complex *restrict points) {
    const ptrdiff_t span = plan->fft.size / radix, stride = plan->fft.block_stride;
    const Twiddle *twiddles = plan->fft.stages[0].twiddles;
    const float *window = plan->window;
    for (ptrdiff_t j = 0; j < span; j++, twiddles += radix - 1) {
        Complex x[MAX_RADIX];
        UNROLLED for (int r = 0; r < radix; r++) {
            ptrdiff_t n = 2 * (j + r * span);
            x[r] = (Complex){frame[n] * window[n], frame[n + 1] * window[n + 1]};
        }
        butterfly(radix, x, twiddles, points + j, stride);
    }
}

/* (|x| ** 2 + eps) ** (power / 2) */
INLINE Vector strength(Complex x, Vector eps, int power) {
    Vector square = x.re * x.re + x.im * x.im + eps;
    return power == 1 ? root(square) : square;
}

/* Points k and half - k together give bins k and half - k. Only the bins that an output needs are computed. */
INLINE void untangle(int power, const Plan *plan, const Complex *restrict points, Vector *restrict spectrum) {
    const int half = plan->framing.n_fft / 2, bins = plan->bins, *places = plan->fft.places;
    const Twiddle *twiddles = plan->untangling;
    const Vector eps = broadcast(plan->framing.eps);
    for (int k = 0; k <= half / 2 && k < bins; k++) {
        Complex point = points[places[k]], mirror = points[places[half - k]];
        Complex of_even_samples = {point.re + mirror.re, point.im - mirror.im};
        Complex of_odd_samples = rotated((Complex){point.re - mirror.re, point.im + mirror.im}, twiddles[k]);
        spectrum[k] = strength(plus(of_even_samples, of_odd_samples), eps, power);
        if (half - k < bins) {
            spectrum[half - k] = strength(minus(of_even_samples, of_odd_samples), eps, power);
        }
    }
}

/* From the n_fft samples of `frame` to the plan's bins of `spectrum`. `points` is working space. */
static void transform(const Plan *plan, const Vector *frame, Complex *points, Vector *spectrum) {
    WITH_CONSTANT_RADIX(plan->fft.stages[0].radix, windowed_stage, plan, frame, points);
    finish_blocks(&plan->fft, points);
    if (plan->framing.power == 1) {
        untangle(1, plan, points, spectrum);
    } else {
        untangle(2, plan, points, spectrum);
    }
}
