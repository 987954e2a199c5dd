/* Builds the tables of one short-time spectrum. They serve every instruction set. */
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

bool can_transform(int n_fft) { return n_fft <= MAX_SIZE && n_fft % 2 == 0 && has_fft(n_fft / 2); }

/* `window` has framing->win values. The caller fills in the outputs, and then calls `finish_plan`. */
Plan *new_plan(const Framing *framing, const float *window, int num_outputs) {
    const int half = framing->n_fft / 2;
    Plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        return NULL;
    }
    plan->framing = *framing;
    plan->window = calloc(framing->n_fft, sizeof *plan->window);
    plan->untangling = calloc(half / 2 + 1, sizeof *plan->untangling);
    plan->outputs = calloc(num_outputs, sizeof *plan->outputs);
    if (!plan->window || !plan->untangling || !plan->outputs || !build_fft(&plan->fft, half)) {
        free_plan(plan);
        return NULL;
    }
    plan->num_outputs = num_outputs;
    for (int i = 0; i < framing->win; i++) {
        plan->window[i] = window[i] / 2;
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

void finish_plan(Plan *plan) {
    for (const Output *output = plan->outputs; output < plan->outputs + plan->num_outputs; output++) {
        plan->max_width = max_count(plan->max_width, output->width);
        if (!output->bands) {
            plan->bins = max_count(plan->bins, output->width);
            continue;
        }
        for (const Band *band = output->bands; band < output->bands + output->width; band++) {
            plan->bins = max_count(plan->bins, band->first + band->count);
        }
    }
}

void free_plan(Plan *plan) {
    free_fft(&plan->fft);
    for (int number = 0; number < plan->num_outputs; number++) {
        free(plan->outputs[number].bands);
        free(plan->outputs[number].weights);
    }
    free(plan->window);
    free(plan->untangling);
    free(plan->outputs);
    free(plan);
}
