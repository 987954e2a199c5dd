/* Builds the tables for one change of rate. resample.h uses them.
 *
 * The filter is a sinc under a Kaiser window, fitted to the response of soxr's "HQ". No function of the C library that
 * rounds in its own way is used, so that every system gets the same tables.
 */
#include <math.h>
#include <stdlib.h>

#include "kernel.h"

static const double CUTOFF = 0.95687183; /* of the lower rate's Nyquist frequency */
static const double HALF_WIDTH = 97.25;  /* samples at the lower rate */
static const double BETA = 13.04;

enum {
    LEAST_BLOCK = 1024, /* samples at the lower rate; in smaller blocks, the margins take too large a share */
    MOST_BLOCK = 1 << 15,
};

/* The rates in lowest terms. A "period" is the time of `in` samples at the one rate, and of `out` at the other. */
typedef struct {
    int in, out, lower, higher;
    int periods; /* in a block */
} Ratio;

static Ratio ratio_of(int rate, int new_rate) {
    int divisor = rate;
    for (int rest = new_rate; rest;) {
        const int next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    const int in = rate / divisor, out = new_rate / divisor;
    Ratio ratio = {in, out, min_count(in, out), max_count(in, out), .periods = 8};
    while (ratio.lower < LEAST_BLOCK / ratio.periods) {
        ratio.periods *= 2;
    }
    return ratio;
}

/* The rates are at least 1. */
bool can_resample(int rate, int new_rate) {
    const Ratio ratio = ratio_of(rate, new_rate);
    return rate != new_rate && ratio.higher <= MOST_BLOCK / ratio.periods && has_fft(ratio.in * ratio.periods) &&
           has_fft(ratio.out * ratio.periods);
}

/* The modified Bessel function of order 0, by its series. */
static double bessel(double x) {
    double sum = 1, term = 1;
    for (int k = 1; k < 40; k++) {
        term *= x * x / (4.0 * k * k);
        sum += term;
    }
    return sum;
}

/* The filter's response, this many samples of the lower rate from its centre: above 0, and below HALF_WIDTH. */
static double impulse_response(double time) {
    const double across = time / HALF_WIDTH;
    return sine_of_turns(CUTOFF * time / 2) / (M_PI * time) * bessel(BETA * sqrt(1 - across * across)) / bessel(BETA);
}

/* The gains are the transform of the filter at the higher rate. They also undo the factor that two FFTs bring. */
static bool add_gains(Resampler *resampler, const Ratio *ratio) {
    const int size = ratio->higher * ratio->periods, num_taps = (int)ceil(HALF_WIDTH * ratio->higher / ratio->lower);
    const double step = (double)ratio->lower / ratio->higher;
    double *cosines = malloc(size * sizeof *cosines), *taps = malloc(num_taps * sizeof *taps);
    resampler->bins = ratio->lower * ratio->periods / 2;
    resampler->gains = malloc(resampler->bins * sizeof *resampler->gains);
    const bool has_memory = cosines && taps && resampler->gains;
    for (int i = 0; has_memory && i < size; i++) {
        cosines[i] = cosine_of_turns((double)i / size);
    }
    for (int i = 1; has_memory && i < num_taps; i++) {
        taps[i] = impulse_response(i * step);
    }
    for (int bin = 0; has_memory && bin < resampler->bins; bin++) {
        double sum = CUTOFF;
        for (int i = 1; i < num_taps; i++) {
            sum += 2 * taps[i] * cosines[i * bin % size];
        }
        resampler->gains[bin] = (float)(sum * step / resampler->in.fft.size);
    }
    free(cosines);
    free(taps);
    return has_memory;
}

static bool lay_out(Blocks *blocks, const Ratio *ratio, int period) {
    blocks->margin = (int)ceil(HALF_WIDTH / ratio->lower) * period;
    blocks->hop = ratio->periods * period - 2 * blocks->margin;
    return build_fft(&blocks->fft, ratio->periods * period);
}

Resampler *new_resampler(int rate, int new_rate) {
    const Ratio ratio = ratio_of(rate, new_rate);
    Resampler *resampler = calloc(1, sizeof *resampler);
    if (resampler && !(lay_out(&resampler->in, &ratio, ratio.in) && lay_out(&resampler->out, &ratio, ratio.out) &&
                       add_gains(resampler, &ratio))) {
        free_resampler(resampler);
        return NULL;
    }
    return resampler;
}

void free_resampler(Resampler *resampler) {
    free_fft(&resampler->in.fft);
    free_fft(&resampler->out.fft);
    free(resampler->gains);
    free(resampler);
}
