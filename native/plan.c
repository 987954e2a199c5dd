/* Builds the tables of one transform. They are computed in double precision, and serve every instruction set. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

/* The radix for blocks of this size, or 0 if none fits. Eights are the quickest, and gain most by coming last. */
static int radix_for(int size) {
    if (size % 5 == 0) {
        return 5;
    }
    if (size % 3 == 0) {
        return 3;
    }
    int rest = size;
    while (rest % 8 == 0) {
        rest /= 8;
    }
    if (rest == 1) {
        return 8;
    }
    if (rest == 2 || rest == 4) {
        return size == 2 ? 2 : 4;
    }
    return 0;
}

/* The size must be even, with no prime factor above 5, and large enough for two stages. */
bool can_transform(int n_fft) {
    if (n_fft <= 16 || n_fft > MAX_SIZE || n_fft % 2) {
        return false;
    }
    int size = n_fft / 2;
    while (size > 1 && radix_for(size)) {
        size /= radix_for(size);
    }
    return size == 1;
}

/* exp(-2 pi i * part / whole) */
static Twiddle turn_back(int part, int whole) {
    const double angle = 2 * M_PI * part / whole;
    return (Twiddle){(float)cos(angle), (float)-sin(angle)};
}

static bool add_stages(Plan *plan) {
    for (int size = plan->framing.n_fft / 2; size > 1;) {
        const int radix = radix_for(size);
        Twiddle *twiddles = malloc(size * sizeof *twiddles);
        if (!twiddles) {
            return false;
        }
        plan->stages[plan->num_stages++] = (Stage){radix, size, twiddles};
        for (int j = 0; j < size / radix; j++) {
            for (int r = 1; r < radix; r++) {
                *twiddles++ = turn_back(j * r, size);
            }
        }
        size /= radix;
    }
    /* Blocks that were a power of two apart would compete for the same few lines of the cache. */
    plan->block_stride = plan->stages[1].size + 1;
    return true;
}

/* Each stage sends a point to the block that its lowest remaining digit names. */
static int place_of(const Plan *plan, int point) {
    int place = 0;
    for (int number = 0; number < plan->num_stages; number++) {
        const Stage *stage = &plan->stages[number];
        place += point % stage->radix * (number == 0 ? plan->block_stride : stage->size / stage->radix);
        point /= stage->radix;
    }
    return place;
}

/* `window` has framing->win values. The caller fills in the outputs, and then calls `finish_plan`. */
Plan *new_plan(const Framing *framing, const float *window, int num_outputs) {
    const int half = framing->n_fft / 2;
    Plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        return NULL;
    }
    plan->framing = *framing;
    plan->window = calloc(framing->n_fft, sizeof *plan->window);
    plan->places = calloc(half + 1, sizeof *plan->places);
    plan->untangling = calloc(half / 2 + 1, sizeof *plan->untangling);
    plan->outputs = calloc(num_outputs, sizeof *plan->outputs);
    if (!plan->window || !plan->places || !plan->untangling || !plan->outputs || !add_stages(plan)) {
        free_plan(plan);
        return NULL;
    }
    plan->num_outputs = num_outputs;
    for (int i = 0; i < framing->win; i++) {
        plan->window[i] = window[i] / 2;
    }
    for (int k = 0; k <= half; k++) {
        plan->places[k] = place_of(plan, k % half);
    }
    for (int k = 0; k <= half / 2; k++) {
        Twiddle twiddle = turn_back(k, framing->n_fft);
        plan->untangling[k] = (Twiddle){twiddle.im, -twiddle.re}; /* times -i */
    }
    return plan;
}

/* From the first weight that is not zero to the last. */
static Band band_of(const float *weights, int bins) {
    int first = 0, stop = bins;
    while (stop > 0 && weights[stop - 1] == 0) {
        stop--;
    }
    while (first < stop && weights[first] == 0) {
        first++;
    }
    return (Band){first, stop - first};
}

/* `weights` is (output->width, bins). */
bool set_filters(Output *output, const float *weights, int bins) {
    output->bands = calloc(output->width, sizeof *output->bands);
    if (!output->bands) {
        return false;
    }
    size_t total = 0;
    for (ptrdiff_t filter = 0; filter < output->width; filter++) {
        output->bands[filter] = band_of(weights + filter * bins, bins);
        total += round_up(output->bands[filter].count, TAPS_AT_ONCE);
    }
    float *next = output->weights = calloc(total + 1, sizeof *output->weights);
    if (!next) {
        return false;
    }
    for (ptrdiff_t filter = 0; filter < output->width; filter++) {
        const Band band = output->bands[filter];
        memcpy(next, weights + filter * bins + band.first, band.count * sizeof *next);
        next += round_up(band.count, TAPS_AT_ONCE);
    }
    return true;
}

static int larger(int a, int b) { return a > b ? a : b; }

void finish_plan(Plan *plan) {
    for (const Output *output = plan->outputs; output < plan->outputs + plan->num_outputs; output++) {
        plan->max_width = larger(plan->max_width, output->width);
        if (!output->bands) {
            plan->bins = larger(plan->bins, output->width);
            continue;
        }
        for (const Band *band = output->bands; band < output->bands + output->width; band++) {
            plan->bins = larger(plan->bins, band->first + band->count);
        }
    }
}

void free_plan(Plan *plan) {
    for (int number = 0; number < plan->num_stages; number++) {
        free(plan->stages[number].twiddles);
    }
    for (int number = 0; number < plan->num_outputs; number++) {
        free(plan->outputs[number].bands);
        free(plan->outputs[number].weights);
    }
    free(plan->window);
    free(plan->places);
    free(plan->untangling);
    free(plan->outputs);
    free(plan);
}
