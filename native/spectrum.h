/* From samples to rows of features.
 *
 * Frames are taken a "tile" at a time. In a tile, each lane has a run of `steps` consecutive frames. With 4 lanes
 * and 3 steps:
 *
 *     lane     0  1  2  3
 *     step 0:  0  3  6  9
 *     step 1:  1  4  7 10
 *     step 2:  2  5  8 11
 *
 * The samples under each lane's run are copied side by side onto a tape. The frames of one
 * step are then the stretch of tape from step * hop, and samples that frames share have been moved only once. All
 * work up to the finished features is done on vectors, and only those are turned back into rows.
 */
#pragma once

#include "real_fft.h"
#include "tape.h"

enum { TAPE_HOPS = 4096 }; /* at most this many samples of hops are on the tape, so that it stays in the cache */

typedef struct {
    Vector *tape, *frame, *spectrum, *filtered;
    Complex *points;
    float *unused_row; /* where a lane writes that has no frame left */
} Scratch;

static int most_steps(const Framing *framing) { return 1 + TAPE_HOPS / framing->hop; }

static ptrdiff_t tape_length(const Framing *framing, ptrdiff_t steps) {
    return round_up((steps - 1) * framing->hop + framing->n_fft, 4);
}

static bool allocate_scratch(Scratch *scratch, const Plan *plan) {
    const Framing *framing = &plan->framing;
    *scratch = (Scratch){
        .tape = new_vectors(tape_length(framing, most_steps(framing))),
        .frame = new_vectors(framing->n_fft),
        .spectrum = new_vectors(plan->bins + TAPS_AT_ONCE),
        .filtered = new_vectors(plan->max_width),
        .points = (Complex *)new_vectors(2 * room_for(&plan->fft)),
        .unused_row = malloc(plan->max_width * sizeof(float)),
    };
    if (!scratch->tape || !scratch->frame || !scratch->spectrum || !scratch->filtered || !scratch->points ||
        !scratch->unused_row) {
        return false;
    }
    /* These are only ever multiplied by zero, but must not be NaN. */
    memset(scratch->frame + framing->win, 0, (framing->n_fft - framing->win) * sizeof(Vector));
    memset(scratch->spectrum + plan->bins, 0, TAPS_AT_ONCE * sizeof(Vector));
    return true;
}

static void free_scratch(Scratch *scratch) {
    ALIGNED_FREE(scratch->tape);
    ALIGNED_FREE(scratch->frame);
    ALIGNED_FREE(scratch->spectrum);
    ALIGNED_FREE(scratch->filtered);
    ALIGNED_FREE(scratch->points);
    free(scratch->unused_row);
}

/* The sum of (x - centre) ** power, in four strands so that the additions need not wait for each other. */
INLINE Vector sum_of_powers(const Vector *frame, int count, Vector centre, int power) {
    Vector sums[4] = {0};
    int i = 0;
    for (; i + 4 <= count; i += 4) {
        UNROLLED for (int k = 0; k < 4; k++) {
            Vector x = frame[i + k] - centre;
            sums[k] += power == 1 ? x : x * x;
        }
    }
    for (; i < count; i++) {
        Vector x = frame[i] - centre;
        sums[0] += power == 1 ? x : x * x;
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Kaldi's steps before the window. The first sample counts as its own predecessor. */
static void centre_and_emphasise(const Framing *framing, const Vector *frame, Vector mean, Vector *restrict result) {
    const float factor = framing->frame_preemphasis;
    Vector previous = frame[0] - mean;
    for (int i = 0, count = framing->win; i < count; i++) {
        Vector sample = frame[i] - mean;
        result[i] = sample - previous * factor;
        previous = sample;
    }
}

static void apply_filters(const Output *output, const Vector *spectrum, Vector *restrict filtered) {
    const float *weights = output->weights;
    for (int filter = 0; filter < output->width; filter++) {
        const Vector *bins = spectrum + output->bands[filter].first, *end = bins + output->bands[filter].count;
        Vector sum = {0};
        for (; bins < end; bins += TAPS_AT_ONCE, weights += TAPS_AT_ONCE) {
            sum += (bins[0] * weights[0] + bins[1] * weights[1]) + (bins[2] * weights[2] + bins[3] * weights[3]);
        }
        filtered[filter] = sum;
    }
}

INLINE Vector scaled(const Output *output, Vector x) {
    if (output->log_factor != 0) {
        x = larger(logarithm(x + output->log_eps) * output->log_factor, broadcast(output->log_floor));
    }
    return smaller(larger(x * output->gain + output->offset, broadcast(output->least)), broadcast(output->most));
}

static void write_rows(const Output output, const Vector *values, float *const rows[LANES]) {
    int column = 0;
    for (; column + 4 <= output.width; column += 4) {
        Vector columns[4];
        UNROLLED for (int k = 0; k < 4; k++) columns[k] = scaled(&output, values[column + k]);
        store_columns(rows, column, columns);
    }
    for (; column < output.width; column++) {
        Vector x = scaled(&output, values[column]);
        for (int lane = 0; lane < LANES; lane++) {
            rows[lane][column] = x[lane];
        }
    }
}

/* One frame in each lane. `numbers` says which of the job's frames they are; those past its end are discarded. */
static void analyse_step(const Plan *plan, const Job *job, const Vector *frame, const ptrdiff_t numbers[LANES],
                         const Scratch *scratch) {
    const Framing *framing = &plan->framing;
    Vector mean = {0};
    if (framing->remove_dc) {
        mean = sum_of_powers(frame, framing->win, mean, 1) / (float)framing->win;
    }
    if (job->energies) {
        Vector energy = sum_of_powers(frame, framing->win, mean, 2);
        for (int lane = 0; lane < LANES && numbers[lane] < job->num_frames; lane++) {
            job->energies[numbers[lane]] = energy[lane];
        }
    }
    if (framing->remove_dc || framing->frame_preemphasis != 0) {
        centre_and_emphasise(framing, frame, mean, scratch->frame);
        frame = scratch->frame;
    }
    transform(plan, frame, scratch->points, scratch->spectrum);

    for (int number = 0; number < plan->num_outputs; number++) {
        const Output *output = &plan->outputs[number];
        float *rows[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            bool is_wanted = numbers[lane] < job->num_frames;
            rows[lane] = is_wanted ? job->rows[number] + numbers[lane] * output->width : scratch->unused_row;
        }
        if (output->bands) {
            apply_filters(output, scratch->spectrum, scratch->filtered);
        }
        write_rows(*output, output->bands ? scratch->filtered : scratch->spectrum, rows);
    }
}

static void analyse_tile(const Plan *plan, const Job *job, ptrdiff_t first, ptrdiff_t steps, const Scratch *scratch) {
    const Framing *framing = &plan->framing;
    ptrdiff_t numbers[LANES], starts[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        numbers[lane] = first + lane * steps;
        bool is_idle = numbers[lane] >= job->num_frames; /* it may read anything, but padding is slow */
        starts[lane] = is_idle ? 0 : (job->first_frame + numbers[lane]) * framing->hop - framing->pad_left;
    }
    const Padded signal = {job->samples, job->num_samples, framing->pad_mode};
    fill_tape(&signal, starts, tape_length(framing, steps), scratch->tape, 1);
    for (ptrdiff_t step = 0; step < steps; step++) {
        analyse_step(plan, job, scratch->tape + step * framing->hop, numbers, scratch);
        for (int lane = 0; lane < LANES; lane++) {
            numbers[lane]++;
        }
    }
}

/* Returns false if there is no memory. */
static bool analyse(const Plan *plan, const Job *job) {
    Scratch scratch;
    const bool has_memory = allocate_scratch(&scratch, plan);
    for (ptrdiff_t done = 0; has_memory && done < job->num_frames;) {
        ptrdiff_t steps = min_count(most_steps(&plan->framing), round_up(job->num_frames - done, LANES) / LANES);
        analyse_tile(plan, job, done, steps, &scratch);
        done += steps * LANES;
    }
    free_scratch(&scratch);
    return has_memory;
}
