/* Single passes over samples or rows. The compiler vectorises those that are written as plain loops. */
#pragma once

#include <math.h>

#include "vector.h"

/* Little-endian integers of 2, 3 or 4 bytes become floats from -1 to 1. */
static void convert(const uint8_t *restrict bytes, int width, ptrdiff_t count, float *restrict samples) {
    if (width == 2) {
        for (ptrdiff_t i = 0; i < count; i++) {
            int16_t value;
            memcpy(&value, bytes + 2 * i, sizeof value);
            samples[i] = value * 0x1p-15f;
        }
    } else if (width == 3) {
        for (ptrdiff_t i = 0; i < count; i++) {
            int32_t value = bytes[3 * i] + bytes[3 * i + 1] * 256 + (int8_t)bytes[3 * i + 2] * 65536;
            samples[i] = value * 0x1p-23f;
        }
    } else {
        for (ptrdiff_t i = 0; i < count; i++) {
            int32_t value;
            memcpy(&value, bytes + 4 * i, sizeof value);
            samples[i] = value * 0x1p-31f;
        }
    }
}

/* Of at least one sample. Both are NaN if any sample is. */
static void find_extremes(const float *samples, ptrdiff_t count, float *low, float *high) {
    Vector lows = broadcast(samples[0]), highs = lows;
    Integers nans = {0};
    ptrdiff_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        Vector a = load(samples + i), b = load(samples + i + LANES);
        lows = smaller(smaller(a, b), lows);
        highs = larger(larger(a, b), highs);
        nans |= (a != a) | (b != b);
    }
    for (; i < count; i++) {
        Vector x = broadcast(samples[i]);
        lows = smaller(x, lows);
        highs = larger(x, highs);
        nans |= x != x;
    }
    float least = samples[0], most = least;
    bool has_nan = false;
    for (int lane = 0; lane < LANES; lane++) {
        least = lows[lane] < least ? lows[lane] : least;
        most = highs[lane] > most ? highs[lane] : most;
        has_nan |= nans[lane] != 0;
    }
    /* Which of 0 and -0 wins depends on the lanes. Adding 0 makes both 0. */
    *low = has_nan ? NAN : least + 0.0f;
    *high = has_nan ? NAN : most + 0.0f;
}

/* How many samples are at or below `low`, plus how many are at or above `high`. */
static ptrdiff_t count_outside(const float *samples, ptrdiff_t count, float low, float high) {
    const ptrdiff_t piece = 1 << 20; /* counting in 32 bits is twice as fast */
    ptrdiff_t total = 0;
    for (ptrdiff_t start = 0; start < count; start += piece) {
        int32_t found = 0;
        for (ptrdiff_t i = start, stop = min_count(start + piece, count); i < stop; i++) {
            found += (samples[i] <= low) + (samples[i] >= high);
        }
        total += found;
    }
    return total;
}

INLINE float sum_of_strands(const Vector strands[STRANDS / LANES]) {
    float __attribute__((vector_size(16))) quads[4], sums;
    memcpy(quads, strands, sizeof quads);
    sums = (quads[0] + quads[1]) + (quads[2] + quads[3]);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Gives the variance of each of some frames that follow each other, and returns the sum of their means. */
static double measure_frames(const float *samples, ptrdiff_t num_frames, ptrdiff_t size, float *variances) {
    double sum_of_means = 0;
    for (ptrdiff_t number = 0; number < num_frames; number++, samples += size) {
        Vector sums[STRANDS / LANES] = {0}, squares[STRANDS / LANES] = {0};
        ptrdiff_t i = 0;
        for (; i + STRANDS <= size; i += STRANDS) {
            UNROLLED for (int k = 0; k < STRANDS / LANES; k++) {
                Vector x = load(samples + i + k * LANES);
                sums[k] += x;
                squares[k] += x * x;
            }
        }
        float sum = sum_of_strands(sums), square = sum_of_strands(squares);
        for (; i < size; i++) {
            sum += samples[i];
            square += samples[i] * samples[i];
        }
        float mean = sum / size;
        variances[number] = square / size - mean * mean;
        sum_of_means += mean;
    }
    return sum_of_means;
}

/* YIN's difference function: for each lag, the sum of squared differences of two windows that are so far apart.
 * They lie evenly around `centre`, so that a changing pitch is measured there. `window` is a multiple of STRANDS. */
static void compare_lags(const float *centre, int window, int num_lags, float *differences) {
    for (int lag = 0; lag < num_lags; lag++) {
        const float *early = centre - (window + lag) / 2, *late = early + lag;
        Vector sums[STRANDS / LANES] = {0};
        for (int i = 0; i < window; i += STRANDS) {
            UNROLLED for (int k = 0; k < STRANDS / LANES; k++) {
                Vector difference = load(early + i + k * LANES) - load(late + i + k * LANES);
                sums[k] += difference * difference;
            }
        }
        differences[lag] = sum_of_strands(sums);
    }
}

/* Taking a few rows at once saves loading and storing the sums. Each column is still summed from top to bottom. */
INLINE void add_few_rows(int num_rows, const float *restrict rows, ptrdiff_t width, const double *restrict origin,
                         double *restrict sum, double *restrict squares, float *restrict least, float *restrict most) {
    for (ptrdiff_t column = 0; column < width; column++) {
        double total = sum[column], square = squares[column];
        float low = least[column], high = most[column];
        UNROLLED for (int row = 0; row < num_rows; row++) {
            float x = rows[row * width + column];
            double deviation = x - origin[column];
            total += deviation;
            square += deviation * deviation;
            low = x < low ? x : low;
            high = x > high ? x : high;
        }
        sum[column] = total;
        squares[column] = square;
        least[column] = low;
        most[column] = high;
    }
}

static void add_rows(const float *rows, ptrdiff_t num_rows, ptrdiff_t width, const Columns *to) {
    ptrdiff_t row = 0;
    for (; row + 4 <= num_rows; row += 4) {
        add_few_rows(4, rows + row * width, width, to->origin, to->sum, to->squares, to->least, to->most);
    }
    for (; row < num_rows; row++) {
        add_few_rows(1, rows + row * width, width, to->origin, to->sum, to->squares, to->least, to->most);
    }
}
