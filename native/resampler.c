/* The tables for one change of rate, which resample.h uses, and the correction of its first samples.
 *
 * The filter is a sinc under a Kaiser window. Its constants are fitted to the response of soxr's "HQ". No function of
 * the C library that rounds in its own way is used, so that every system gets the same tables.
 */
#include <math.h>
#include <stdlib.h>

#include "kernel.h"

static const double CUTOFF = 0.95687183; /* of the lower rate's Nyquist frequency */

enum {
    LEAST_BLOCK = 1024, /* samples at the lower rate; in smaller blocks, the margins take too large a share */
    MOST_BLOCK = 1 << 15,
};

/* The rates in lowest terms. A "period" is the time of `in` samples at the one rate, and of `out` at the other. */
typedef struct {
    int in, out, lower, higher;
    int periods; /* in a block */
} Ratio;

typedef struct {
    double cutoff;     /* a share of the Nyquist frequency */
    double half_width; /* in samples */
    double beta;
    double droop; /* the loss at the Nyquist frequency; it grows with the 12th power of the frequency */
} Filter;

/* How soxr takes a ratio that needs interpolation: the filter and the interpolation, in one order or the other. */
typedef struct {
    Filter first, second;
    double first_scale, second_scale; /* a filter's own samples for each sample that it reads */
    int rate;                         /* between the two, in the terms of the ratio */
} Steps;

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

/* soxr takes the simplest ratios in one step, with a whole number of taps, and this is that filter to 5e-7. For the
 * others it chains longer ones. If it must interpolate, the chain also droops by 0.01 dB at the top of the band. */
static Filter filter_for(const Ratio *ratio) {
    if (ratio->higher > 4 || (ratio->in == 4 && ratio->out == 1)) {
        return (Filter){CUTOFF, .half_width = 101.9, .beta = 13.70, .droop = ratio->lower > 1 ? 0.003 : 0};
    }
    const int taps_on_each_side = round_up((int)ceil(96.5 * ratio->higher), ratio->out == 4 ? 4 : 2);
    return (Filter){CUTOFF, .half_width = (taps_on_each_side + 0.5) / ratio->higher, .beta = 13.04};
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

/* The filter's response at a distance from its centre, in samples. */
static double impulse_response(const Filter *filter, double time) {
    const double across = time / filter->half_width;
    if (time == 0 || fabs(across) >= 1) {
        return time == 0 ? filter->cutoff : 0;
    }
    const double window = bessel(filter->beta * sqrt(1 - across * across)) / bessel(filter->beta);
    return sine_of_turns(filter->cutoff * time / 2) / (M_PI * time) * window;
}

/* `frequency` is a share of the lower rate's Nyquist frequency. */
static double drooping_gain(const Filter *filter, double frequency) {
    const double cube = frequency * frequency * frequency;
    return 1 - filter->droop * (cube * cube) * (cube * cube);
}

/* The gains are the transform of the filter at the higher rate. They also undo the factor that two FFTs bring. */
static bool add_gains(Resampler *resampler, const Ratio *ratio) {
    const Filter filter = filter_for(ratio);
    const int size = ratio->higher * ratio->periods;
    const int num_taps = (int)ceil(filter.half_width * ratio->higher / ratio->lower);
    const double step = (double)ratio->lower / ratio->higher;
    double *cosines = malloc(size * sizeof *cosines), *taps = malloc(num_taps * sizeof *taps);
    resampler->bins = ratio->lower * ratio->periods / 2;
    resampler->gains = malloc(resampler->bins * sizeof *resampler->gains);
    const bool has_memory = cosines && taps && resampler->gains;
    for (int i = 0; has_memory && i < size; i++) {
        cosines[i] = cosine_of_turns((double)i / size);
    }
    for (int i = 1; has_memory && i < num_taps; i++) {
        taps[i] = impulse_response(&filter, i * step);
    }
    for (int bin = 0; has_memory && bin < resampler->bins; bin++) {
        double sum = filter.cutoff;
        for (int i = 1; i < num_taps; i++) {
            sum += 2 * taps[i] * cosines[i * bin % size];
        }
        sum *= drooping_gain(&filter, (double)bin / resampler->bins);
        resampler->gains[bin] = (float)(sum * step / resampler->in.fft.size);
    }
    free(cosines);
    free(taps);
    return has_memory;
}

/* The weight of a sample that is so many samples away. `scale` counts the filter's own samples in each. */
static double weight_at(const Filter *filter, double scale, double distance) {
    return scale * impulse_response(filter, distance * scale);
}

static Steps steps_for(const Ratio *ratio) {
    const Filter filter = filter_for(ratio), interpolation = {.cutoff = 0.903, .half_width = 7.3, .beta = 14};
    if (2 * ratio->in > 3 * ratio->out && ratio->in < 2 * ratio->out) {
        return (Steps){interpolation, filter, 2.0 * ratio->out / ratio->in, 0.5, .rate = 2 * ratio->out};
    }
    const int rate = ratio->in < 2 * ratio->out ? 2 * ratio->in : ratio->in;
    return (Steps){filter, interpolation, (double)ratio->lower / ratio->in, 1, rate};
}

/* Between its steps, soxr drops what the first has spread to before the start, and the second then misses that. If a
 * clip starts in mid-wave, this shows in its first frames. So the weights give what soxr's first results lack. Ratios
 * of 4 and more have further steps, and get no correction. */
static bool add_onset(Resampler *resampler, const Ratio *ratio) {
    if (filter_for(ratio).droop == 0 || ratio->higher >= 4 * ratio->lower) {
        return true;
    }
    const Steps steps = steps_for(ratio);
    const double reach = steps.second.half_width / steps.second_scale;
    const int outputs = resampler->onset_outputs = (int)ceil(reach * ratio->out / steps.rate);
    const int inputs = resampler->onset_inputs = (int)ceil(steps.first.half_width / steps.first_scale);
    double *weights = resampler->onset_weights = calloc(outputs * inputs, sizeof *weights);
    for (int early = 1; weights && early < reach; early++) {
        for (int input = 0; input < inputs; input++) {
            const double before = input + (double)early * ratio->in / steps.rate;
            const double dropped = weight_at(&steps.first, steps.first_scale, before);
            for (int output = 0; dropped != 0 && output < outputs; output++) {
                const double after = early + (double)output * steps.rate / ratio->out;
                weights[output * inputs + input] += dropped * weight_at(&steps.second, steps.second_scale, after);
            }
        }
    }
    return weights != NULL;
}

void correct_onset(const Resampler *resampler, const float *samples, ptrdiff_t count, float *result,
                   ptrdiff_t new_count) {
    const int inputs = resampler->onset_inputs;
    for (int output = 0; output < min_count(resampler->onset_outputs, new_count); output++) {
        double lacking = 0;
        for (int input = 0; input < min_count(inputs, count); input++) {
            lacking += resampler->onset_weights[output * inputs + input] * samples[input];
        }
        result[output] -= (float)lacking;
    }
}

static bool lay_out(Blocks *blocks, const Ratio *ratio, int period) {
    blocks->margin = (int)ceil(filter_for(ratio).half_width / ratio->lower) * period;
    blocks->hop = ratio->periods * period - 2 * blocks->margin;
    return build_fft(&blocks->fft, ratio->periods * period);
}

Resampler *new_resampler(int rate, int new_rate) {
    const Ratio ratio = ratio_of(rate, new_rate);
    Resampler *resampler = calloc(1, sizeof *resampler);
    if (resampler && !(lay_out(&resampler->in, &ratio, ratio.in) && lay_out(&resampler->out, &ratio, ratio.out) &&
                       add_gains(resampler, &ratio) && add_onset(resampler, &ratio))) {
        free_resampler(resampler);
        return NULL;
    }
    return resampler;
}

void free_resampler(Resampler *resampler) {
    free_fft(&resampler->in.fft);
    free_fft(&resampler->out.fft);
    free(resampler->gains);
    free(resampler->onset_weights);
    free(resampler);
}
