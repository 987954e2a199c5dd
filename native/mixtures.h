/* How well frames fit the aligner's states. Each lane is a frame, so every sum has the same order in all sets. */
#pragma once

#include <math.h>

#include "vector.h"

enum { VECTORS_AT_ONCE = 4, FRAMES_AT_ONCE = VECTORS_AT_ONCE * LANES };

/* The greater of `best` and the log-likelihood under one Gaussian. */
INLINE void try_gaussian(const float *gaussian, int width, float columns[][FRAMES_AT_ONCE], Vector *best) {
    const float *scales = gaussian, *shifts = gaussian + width;
    Vector sums[VECTORS_AT_ONCE];
    UNROLLED for (int k = 0; k < VECTORS_AT_ONCE; k++) sums[k] = broadcast(gaussian[2 * width]);
    for (int column = 0; column < width; column++) {
        const Vector scale = broadcast(scales[column]), shift = broadcast(shifts[column]);
        UNROLLED for (int k = 0; k < VECTORS_AT_ONCE; k++) {
            const Vector distance = load(columns[column] + k * LANES) * scale + shift;
            sums[k] -= distance * distance;
        }
    }
    UNROLLED for (int k = 0; k < VECTORS_AT_ONCE; k++) best[k] = larger(sums[k], best[k]);
}

static void score_states(const Mixtures *mixtures, const float *frames, ptrdiff_t num_frames, float *scores) {
    const int width = mixtures->width, num_states = mixtures->num_states;
    float columns[MAX_WIDTH][FRAMES_AT_ONCE], found[FRAMES_AT_ONCE];
    for (ptrdiff_t first = 0; first < num_frames; first += FRAMES_AT_ONCE) {
        const ptrdiff_t count = min_count(FRAMES_AT_ONCE, num_frames - first);
        for (int frame = 0; frame < FRAMES_AT_ONCE; frame++) {
            for (int column = 0; column < width; column++) {
                columns[column][frame] = frame < count ? frames[(first + frame) * width + column] : 0;
            }
        }
        for (int state = 0; state < num_states; state++) {
            Vector best[VECTORS_AT_ONCE];
            UNROLLED for (int k = 0; k < VECTORS_AT_ONCE; k++) best[k] = broadcast(-INFINITY);
            for (ptrdiff_t number = mixtures->firsts[state]; number < mixtures->stops[state]; number++) {
                try_gaussian(mixtures->gaussians + number * (2 * width + 1), width, columns, best);
            }
            memcpy(found, best, sizeof found);
            for (int frame = 0; frame < count; frame++) {
                scores[(first + frame) * num_states + state] = found[frame];
            }
        }
    }
}
