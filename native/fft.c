/* Builds the tables of an FFT. They are computed in double precision, and serve every instruction set. */
#include <math.h>
#include <stdlib.h>

#include "kernel.h"

/* By its series, since the C library's own sine differs from one system to the next in its last bit. */
double sine_of_turns(double turns) {
    turns -= floor(turns + 0.5);
    if (fabs(turns) > 0.25) {
        turns = copysign(0.5, turns) - turns;
    }
    const double angle = 2 * M_PI * turns;
    double factor = 1;
    for (int power = 24; power > 0; power -= 2) {
        factor = 1 - factor * angle * angle / (power * (power + 1));
    }
    return angle * factor;
}

double cosine_of_turns(double turns) { return sine_of_turns(turns + 0.25); }

Twiddle turn_back(int part, int whole) {
    const double turns = (double)part / whole;
    return (Twiddle){(float)cosine_of_turns(turns), (float)-sine_of_turns(turns)};
}

/* The radix for blocks of this size, or 0 if none fits. Eights are the quickest, and gain most by coming last. */
static int radix_for(int size) {
    for (int odd = 7; odd >= 3; odd -= 2) {
        if (size % odd == 0) {
            return odd;
        }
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

/* The size must have no prime factor above 7, and be large enough for two stages. */
bool has_fft(int size) {
    if (size <= 8 || size > MAX_SIZE) {
        return false;
    }
    while (size > 1 && radix_for(size)) {
        size /= radix_for(size);
    }
    return size == 1;
}

static bool add_stages(Fft *fft) {
    for (int size = fft->size; size > 1;) {
        const int radix = radix_for(size);
        Twiddle *twiddles = malloc(size * sizeof *twiddles);
        if (!twiddles) {
            return false;
        }
        fft->stages[fft->num_stages++] = (Stage){radix, size, twiddles};
        for (int j = 0; j < size / radix; j++) {
            for (int r = 1; r < radix; r++) {
                *twiddles++ = turn_back(j * r, size);
            }
        }
        size /= radix;
    }
    /* Blocks that were a power of two apart would compete for the same few lines of the cache. */
    fft->block_stride = fft->stages[1].size + 1;
    return true;
}

/* Each stage sends a point to the block that its lowest remaining digit names. */
static int place_of(const Fft *fft, int point) {
    int place = 0;
    for (int number = 0; number < fft->num_stages; number++) {
        const Stage *stage = &fft->stages[number];
        place += point % stage->radix * (number == 0 ? fft->block_stride : stage->size / stage->radix);
        point /= stage->radix;
    }
    return place;
}

/* `fft` starts as zeros. It must be freed even if this fails. */
bool build_fft(Fft *fft, int size) {
    fft->size = size;
    fft->places = calloc(size + 1, sizeof *fft->places);
    if (!fft->places || !add_stages(fft)) {
        return false;
    }
    for (int point = 0; point <= size; point++) {
        fft->places[point] = place_of(fft, point % size);
    }
    return true;
}

void free_fft(Fft *fft) {
    for (int number = 0; number < fft->num_stages; number++) {
        free(fft->stages[number].twiddles);
    }
    free(fft->places);
}
