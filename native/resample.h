/* Changes a signal's rate, a block at a time: an FFT of one size, the filter's gains, and an inverse FFT of another.
 *
 * The ends of each block wrap around, so blocks overlap and only their middles are kept. The filter is real, so one
 * complex transform takes two blocks, as its real and its imaginary part. Blocks 2n and 2n + 1 share a lane, however
 * many lanes there are.
 */
#pragma once

#include "fft.h"
#include "tape.h"

typedef enum { REAL, IMAGINARY } Part;

/* Reads every other block from `first` on into one part of the points. */
static void read_blocks(const Resampler *resampler, const Padded *signal, ptrdiff_t first, Part part, Complex *points) {
    ptrdiff_t starts[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        starts[lane] = (first + 2 * lane + part) * resampler->in.hop - resampler->in.margin;
    }
    fill_tape(signal, starts, resampler->in.fft.size, (Vector *)points + part, 2);
}

/* Keeps the bins that both rates have. They are put in reverse, which makes the next transform an inverse one. */
static void filter(const Resampler *resampler, const Complex *restrict spectrum, Complex *restrict reversed) {
    const int in_size = resampler->in.fft.size, out_size = resampler->out.fft.size, bins = resampler->bins;
    const int *places = resampler->in.fft.places;
    memset(reversed + bins, 0, (out_size - 2 * bins + 1) * sizeof *reversed);
    reversed[0] = times(spectrum[places[0]], resampler->gains[0]);
    for (int k = 1; k < bins; k++) {
        reversed[out_size - k] = times(spectrum[places[k]], resampler->gains[k]);
        reversed[k] = times(spectrum[places[in_size - k]], resampler->gains[k]);
    }
}

/* Writes the middles of every other block from `first` on. `spare` has room for two. */
static void write_blocks(const Resampler *resampler, const Complex *points, ptrdiff_t first, Part part, float *samples,
                         ptrdiff_t count, float *spare) {
    const int hop = resampler->out.hop, *places = resampler->out.fft.places + resampler->out.margin;
    const ptrdiff_t cut_block = count / hop; /* the first that does not fit whole */
    float *rows[LANES], *cut_row = spare, *unused_row = spare + hop;
    bool has_cut_block = false;
    for (int lane = 0; lane < LANES; lane++) {
        const ptrdiff_t block = first + 2 * lane + part;
        rows[lane] = block < cut_block ? samples + block * hop : block == cut_block ? cut_row : unused_row;
        has_cut_block |= block == cut_block;
    }
    for (int done = 0; done < hop; done += 4) {
        const int column = min_count(done, hop - 4); /* the last four may overlap those before them */
        Vector columns[4];
        UNROLLED for (int k = 0; k < 4; k++) columns[k] = ((const Vector *)&points[places[column + k]])[part];
        store_columns(rows, column, columns);
    }
    if (has_cut_block) {
        memcpy(samples + cut_block * hop, cut_row, count % hop * sizeof *samples);
    }
}

static bool resample(const Resampler *resampler, const float *samples, ptrdiff_t count, float *result,
                     ptrdiff_t new_count) {
    const Padded signal = {samples, count, PAD_ZEROS};
    const ptrdiff_t room = max_count(room_for(&resampler->in.fft), room_for(&resampler->out.fft));
    Complex *points = (Complex *)new_vectors(2 * room), *transformed = (Complex *)new_vectors(2 * room);
    float *spare = malloc(2 * resampler->out.hop * sizeof *spare);
    const bool has_memory = points && transformed && spare;
    for (ptrdiff_t first = 0; has_memory && first * resampler->out.hop < new_count; first += 2 * LANES) {
        read_blocks(resampler, &signal, first, REAL, points);
        read_blocks(resampler, &signal, first, IMAGINARY, points);
        transform_points(&resampler->in.fft, points, transformed);
        filter(resampler, transformed, points);
        transform_points(&resampler->out.fft, points, transformed);
        write_blocks(resampler, transformed, first, REAL, result, new_count, spare);
        write_blocks(resampler, transformed, first, IMAGINARY, result, new_count, spare);
    }
    if (has_memory) {
        correct_onset(resampler, samples, count, result, new_count);
    }
    ALIGNED_FREE(points);
    ALIGNED_FREE(transformed);
    free(spare);
    return has_memory;
}
