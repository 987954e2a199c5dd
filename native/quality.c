/* The measures of one clip. speechpack/features/quality.py defines them, and is the reference. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

enum {
    SPECTRUM_FRAMES = 16,
    LOWEST_BINS = 3, /* these hold the offset and hum, and do not count as the strongest band */
};

static const double ACTIVE = 0.0031622776601683794; /* -25 dB, of the speech level */
static const float EMPTY_BAND = 1e-7f;              /* -70 dB, of the strongest band */
static const double CLIPPING_MARGIN = 0.005;        /* of the range */

/* A clip cut into frames. The last frame ends with the clip. */
typedef struct {
    const float *samples;
    ptrdiff_t num_samples, size, count;
    float *energies;
} Frames;

/* Integers that have the order of the floats from 0 up. Rounding can make an energy negative, which counts as 0. */
static int32_t order_of(float energy) {
    int32_t bits;
    memcpy(&bits, &energy, sizeof bits);
    return bits < 0 ? 0 : bits;
}

/* The energy that sorting would put at `rank`, found a byte at a time in four passes. */
static float ranked_energy(const Frames *frames, ptrdiff_t rank) {
    uint32_t found = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
        ptrdiff_t counts[256] = {0};
        for (ptrdiff_t i = 0; i < frames->count; i++) {
            uint32_t byte = ((uint32_t)order_of(frames->energies[i]) ^ found) >> shift;
            if (byte < 256) { /* else a higher byte differs from those that were found */
                counts[byte]++;
            }
        }
        uint32_t byte = 0;
        while (rank >= counts[byte]) {
            rank -= counts[byte++];
        }
        found |= byte << shift;
    }
    float energy;
    memcpy(&energy, &found, sizeof energy);
    return energy;
}

/* Finds the levels, and which frames are active. Returns the least energy of an active frame. */
static float measure_levels(const Frames *frames, Quality *quality) {
    float loudest = frames->energies[0];
    for (ptrdiff_t i = 1; i < frames->count; i++) {
        loudest = frames->energies[i] > loudest ? frames->energies[i] : loudest;
    }
    quality->speech = fmax(ranked_energy(frames, frames->count * 9 / 10), loudest * ACTIVE);
    quality->noise = ranked_energy(frames, frames->count / 20);
    quality->end = frames->energies[frames->count - 1];

    const float threshold = (float)fmin(quality->speech * ACTIVE, loudest);
    quality->active = quality->lead = quality->tail = 0;
    for (ptrdiff_t i = 0; i < frames->count; i++) {
        if (frames->energies[i] >= threshold) {
            quality->lead = quality->active++ == 0 ? i : quality->lead;
            quality->tail = frames->count - 1 - i;
        }
    }
    return threshold;
}

/* Copies windows from evenly spread active frames one after the other, and returns how many. `windows` is zeros. */
static int gather_windows(const Frames *frames, float threshold, ptrdiff_t active, int win, float *windows) {
    const ptrdiff_t every = 1 + active / SPECTRUM_FRAMES, length = min_count(win, frames->num_samples);
    int count = 0;
    for (ptrdiff_t i = 0, skip = 0; i < frames->count; i++) {
        if (frames->energies[i] >= threshold && skip-- == 0) {
            const ptrdiff_t start = min_count(i * frames->size, frames->num_samples - length);
            memcpy(windows + count++ * win, frames->samples + start, length * sizeof *windows);
            skip = every - 1;
        }
    }
    return count;
}

/* The highest bin with any real energy in the sum of some spectra. It adds them up in the first. */
static int highest_bin(float *spectra, int count, int bins) {
    for (int number = 1; number < count; number++) {
        for (int bin = 0; bin < bins; bin++) {
            spectra[bin] += spectra[number * bins + bin];
        }
    }
    float strongest = 0;
    for (int bin = LOWEST_BINS; bin < bins; bin++) {
        strongest = spectra[bin] > strongest ? spectra[bin] : strongest;
    }
    int highest = bins - 1;
    while (highest > 0 && spectra[highest] < strongest * EMPTY_BAND) {
        highest--;
    }
    return highest;
}

static bool measure_bandwidth(const Routines *routines, const Plan *plan, const Frames *frames, float threshold,
                              Quality *quality) {
    const int win = plan->framing.win, bins = plan->outputs[0].width;
    float *windows = calloc(SPECTRUM_FRAMES * (win + bins), sizeof *windows);
    if (!windows) {
        return false;
    }
    float *spectra = windows + SPECTRUM_FRAMES * win;
    const int count = gather_windows(frames, threshold, quality->active, win, windows);
    const Job job = {.samples = windows, .num_samples = SPECTRUM_FRAMES * win, .num_frames = count, .rows = &spectra};
    const bool has_memory = routines->analyse(plan, &job);
    quality->highest_bin = highest_bin(spectra, count, bins);
    free(windows);
    return has_memory;
}

/* `frame_size` is from 1 to `count`. The plan has one output, the power of windows that do not overlap. */
bool measure_quality(const Routines *routines, const Plan *bandwidth_plan, const float *samples, ptrdiff_t count,
                     ptrdiff_t frame_size, double low, double high, Quality *quality) {
    const ptrdiff_t num_frames = count / frame_size;
    const Frames frames = {samples, count, frame_size, num_frames, malloc(num_frames * sizeof(float))};
    if (!frames.energies) {
        return false;
    }
    const double margin = CLIPPING_MARGIN * (high - low);
    quality->clipped = routines->count_outside(samples, count, (float)(low + margin), (float)(high - margin));
    quality->dc = routines->measure_frames(samples + count % frame_size, num_frames, frame_size, frames.energies);
    quality->dc /= num_frames;
    const float threshold = measure_levels(&frames, quality);
    const bool has_memory = measure_bandwidth(routines, bandwidth_plan, &frames, threshold, quality);
    free(frames.energies);
    return has_memory;
}
