/* Copies LANES stretches of one signal side by side onto a "tape", an array of vectors. */
#pragma once

#include "vector.h"

enum { PIECE = 128 }; /* samples that are copied from each lane in turn */

/* Samples, and what lies beyond their ends. */
typedef struct {
    const float *samples;
    ptrdiff_t count;
    PadMode mode;
} Padded;

/* The sample at a position outside the signal. Beyond the mirror image there are zeros. */
INLINE float mirrored_sample(const Padded *signal, ptrdiff_t position) {
    const ptrdiff_t count = signal->count, repeated_edge = signal->mode == PAD_SYMMETRIC;
    position = position < 0 ? -position - repeated_edge : 2 * (count - 1) + repeated_edge - position;
    return position >= 0 && position < count ? signal->samples[position] : 0.0f;
}

static void pad(const Padded *signal, ptrdiff_t start, int count, float *restrict piece) {
    if (signal->mode == PAD_ZEROS) {
        memset(piece, 0, count * sizeof *piece);
        return;
    }
    for (int i = 0; i < count; i++) {
        piece[i] = mirrored_sample(signal, start + i);
    }
}

/* `count` samples from `start`. If some are padding, they are put together in `spare`. */
INLINE const float *padded_piece(const Padded *signal, ptrdiff_t start, int count, float *spare) {
    if (start >= 0 && start + count <= signal->count) {
        return signal->samples + start;
    }
    const int before = min_count(count, max_count(0, -start));
    const int inside = max_count(0, min_count(count - before, signal->count - (start + before)));
    pad(signal, start, before, spare);
    if (inside) {
        memcpy(spare + before, signal->samples + start + before, inside * sizeof *spare);
    }
    pad(signal, start + before + inside, count - before - inside, spare + before + inside);
    return spare;
}

/* Fills every `stride`-th vector of the tape. `length` is a multiple of 4. */
static void fill_tape(const Padded *signal, const ptrdiff_t starts[LANES], ptrdiff_t length, Vector *tape, int stride) {
    float spare[LANES][PIECE];
    for (ptrdiff_t done = 0; done < length; done += PIECE) {
        const int count = min_count(PIECE, length - done);
        const float *pieces[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            pieces[lane] = padded_piece(signal, starts[lane] + done, count, spare[lane]);
        }
        for (int i = 0; i < count; i += 4) {
            Vector columns[4];
            load_columns(pieces, i, columns);
            UNROLLED for (int k = 0; k < 4; k++) tape[(done + i + k) * stride] = columns[k];
        }
    }
}
