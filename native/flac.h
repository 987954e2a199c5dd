/* From the frames of a FLAC stream to samples.
 *
 * Each sample is predicted from those before it, so one subframe cannot fill a vector. Frames are therefore read a
 * "group" at a time, and the group's subframes are then restored side by side, one in each lane.
 */
#pragma once

#include "flac_frames.h"

enum {
    GROUP = 16,     /* subframes */
    ROW_SLACK = 80, /* for whole quads, and since rows that were a power of two apart would compete for the cache */
    MAX_SHIFT = 15,
    NARROW_DEPTH = 32 - MAX_SHIFT, /* enough for 16 bits and their side channel */
    MAX_FALSE_HEADERS = 32,
};

_Static_assert(GROUP >= (int)MAX_FLAC_CHANNELS && GROUP % LANES == 0, "a group holds whole frames, and whole vectors");

typedef uint32_t Words __attribute__((vector_size(sizeof(Vector))));

/* Gives some subframes room for `count` values each. They must be freed even if this fails. */
static bool allocate_rows(Subframe *subframes, int num_rows, int count) {
    bool has_memory = true;
    for (int number = 0; number < num_rows; number++) {
        subframes[number].values = malloc((count + ROW_SLACK) * sizeof(int32_t));
        has_memory &= subframes[number].values != NULL;
    }
    return has_memory;
}

static void free_rows(Subframe *subframes, int num_rows) {
    for (int number = 0; number < num_rows; number++) {
        free(subframes[number].values);
    }
}

/* Adds the prediction to the residuals from `start` to `stop`. `taps` is from the order up to `start`. */
INLINE void restore_alone(int taps, const Subframe *subframe, int start, int stop) {
    int32_t *values = subframe->values;
    const int shift = subframe->shift;
    int64_t coefficients[MAX_ORDER];
    for (int tap = 0; tap < taps; tap++) {
        coefficients[tap] = subframe->coefficients[tap];
    }
    for (int i = start; i < stop; i++) {
        int64_t sum = 0;
        UNROLLED for (int tap = taps - 1; tap >= 0; tap--) sum += coefficients[tap] * values[i - 1 - tap];
        values[i] = (int32_t)((uint32_t)values[i] + (uint32_t)(sum >> shift));
    }
}

/* The same for LANES narrow subframes, from sample MAX_ORDER on.
 *
 * A sum may need over 32 bits, but the sample that comes of it has NARROW_DEPTH at most. With every shift raised to
 * MAX_SHIFT, that sample is the top of a 32-bit word, and what overflows above it is not needed. */
INLINE void restore_in_lanes(int taps, Subframe *const lanes[LANES], int stop) {
    Words coefficients[MAX_ORDER] = {0}, recent[MAX_ORDER + 4] = {0}; /* the oldest sample first */
    float *rows[LANES];                                   /* the transposing functions only move bits */
    for (int lane = 0; lane < LANES; lane++) {
        const Subframe *subframe = lanes[lane];
        rows[lane] = (float *)subframe->values;
        for (int tap = 0; tap < taps; tap++) {
            coefficients[tap][lane] = (uint32_t)subframe->coefficients[taps - 1 - tap] << (MAX_SHIFT - subframe->shift);
            recent[tap][lane] = subframe->values[MAX_ORDER - taps + tap];
        }
    }
    for (int i = MAX_ORDER; i < stop; i += 4) {
        Vector columns[4];
        load_columns((const float *const *)rows, i, columns);
        UNROLLED for (int k = 0; k < 4; k++) {
            Words sum = (Words)columns[k] << MAX_SHIFT;
            UNROLLED for (int tap = 0; tap < taps; tap++) sum += coefficients[tap] * recent[k + tap];
            recent[taps + k] = (Words)((Integers)sum >> MAX_SHIFT);
            columns[k] = (Vector)recent[taps + k];
        }
        UNROLLED for (int tap = 0; tap < taps; tap++) recent[tap] = recent[tap + 4];
        store_columns(rows, i, columns);
    }
}

/* Calls function(taps, ...) with a constant that is at least the order. Encoders' defaults are 8 and 12. */
#define WITH_CONSTANT_TAPS(order, function, ...) \
    if (order <= 8) {                            \
        function(8, __VA_ARGS__);                \
    } else if (order <= 12) {                    \
        function(12, __VA_ARGS__);               \
    } else {                                     \
        function(MAX_ORDER, __VA_ARGS__);        \
    }

/* Takes 1 to LANES subframes. The lanes that are left over repeat the first. */
static void restore_narrow(Subframe *const *subframes, int count) {
    Subframe *lanes[LANES];
    int order = 0, stop = 0;
    for (int lane = 0; lane < LANES; lane++) {
        lanes[lane] = subframes[lane < count ? lane : 0];
        order = max_count(order, lanes[lane]->order);
        stop = max_count(stop, round_up(lanes[lane]->count, 4));
    }
    for (int lane = 0; lane < count; lane++) {
        memset(lanes[lane]->values + lanes[lane]->count, 0, (stop - lanes[lane]->count) * sizeof(int32_t));
    }
    WITH_CONSTANT_TAPS(order, restore_in_lanes, lanes, stop);
}

static void restore(Subframe *subframes, int count) {
    Subframe *narrow[GROUP];
    int num_narrow = 0;
    for (Subframe *subframe = subframes; subframe < subframes + count; subframe++) {
        restore_alone(subframe->order, subframe, subframe->order, min_count(MAX_ORDER, subframe->count));
        if (subframe->order == 0 || subframe->count <= MAX_ORDER) {
            continue;
        }
        if (subframe->depth <= NARROW_DEPTH) {
            narrow[num_narrow++] = subframe;
        } else {
            WITH_CONSTANT_TAPS(subframe->order, restore_alone, subframe, MAX_ORDER, subframe->count);
        }
    }
    for (int first = 0; first < num_narrow; first += LANES) {
        restore_narrow(narrow + first, min_count(LANES, num_narrow - first));
    }
}

static void add_wasted_bits(const Subframe *subframe) {
    uint32_t *values = (uint32_t *)subframe->values;
    for (int i = 0, count = subframe->count, wasted = subframe->wasted; wasted && i < count; i++) {
        values[i] <<= wasted;
    }
}

/* Makes left and right of two channels, of which one is their difference. */
static void separate_sides(int channel_code, uint32_t *restrict first, uint32_t *restrict second, int count) {
    for (int i = 0; i < count; i++) {
        if (channel_code == LEFT_SIDE) {
            second[i] = first[i] - second[i];
        } else if (channel_code == SIDE_RIGHT) {
            first[i] += second[i];
        } else {
            const uint32_t side = second[i], sum = first[i] << 1 | (side & 1);
            first[i] = (int32_t)(sum + side) >> 1;
            second[i] = (int32_t)(sum - side) >> 1;
        }
    }
}

INLINE void interleave(int channels, const Subframe *subframes, float scale, float *restrict samples) {
    for (int i = 0, count = subframes->count; i < count; i++) {
        for (int channel = 0; channel < channels; channel++) {
            samples[i * channels + channel] = subframes[channel].values[i] * scale;
        }
    }
}

static void write_frame(const FlacFormat *format, int channel_code, const Subframe *subframes, float *samples) {
    for (int channel = 0; channel < format->channels; channel++) {
        add_wasted_bits(&subframes[channel]);
    }
    if (channel_code >= LEFT_SIDE) {
        separate_sides(channel_code, (uint32_t *)subframes[0].values, (uint32_t *)subframes[1].values,
                       subframes->count);
    }
    const float scale = 1.0f / (1 << (format->depth - 1));
    switch (format->channels) { /* only a constant number of channels is vectorised */
    case 1: interleave(1, subframes, scale, samples); break;
    case 2: interleave(2, subframes, scale, samples); break;
    default: interleave(format->channels, subframes, scale, samples); break;
    }
}

/* Reads the next frame and counts it, if it is the one that is due, is whole, and has room. */
static bool read_next(Bits *bits, const FlacFormat *format, FlacJob *job, FlacFrame *frame, Subframe *subframes) {
    if (!read_header(bits, format, frame) || (job->number >= 0 && frame->number != job->number) ||
        frame->count > job->room - job->count || !read_body(bits, format, frame, subframes)) {
        return false;
    }
    job->number = frame->number + (frame->numbers_samples ? frame->count : 1);
    job->count += frame->count;
    job->used = bits->position / 8;
    return true;
}

static bool decode_flac(const FlacFormat *format, const uint8_t *bytes, size_t size, FlacJob *job) {
    Subframe subframes[GROUP];
    const bool has_memory = allocate_rows(subframes, GROUP, min_count(job->room, MAX_FLAC_BLOCK));
    const int channels = format->channels, most_frames = GROUP / channels;
    Bits bits = {bytes, size, 0};
    float *next = job->samples;
    for (int count = most_frames; has_memory && count == most_frames;) {
        FlacFrame frames[GROUP];
        count = 0;
        while (count < most_frames && read_next(&bits, format, job, &frames[count], subframes + count * channels)) {
            count++;
        }
        restore(subframes, count * channels);
        for (int number = 0; number < count; number++) {
            write_frame(format, frames[number].channel_code, subframes + number * channels, next);
            next += frames[number].count * channels;
        }
    }
    free_rows(subframes, GROUP);
    return has_memory;
}

/* Samples look like a header about once in a gigabyte. A file that is made of headers must not take for ever. */
static bool find_flac_frame(const FlacFormat *format, const uint8_t *bytes, size_t size, FlacFrame *found) {
    bool has_memory = true, is_found = false;
    for (size_t offset = 0, tried = 0; offset < size && has_memory && !is_found && tried < MAX_FALSE_HEADERS;
         offset++) {
        Bits bits = {bytes, size, 8 * offset};
        if (bytes[offset] == 0xFF && read_header(&bits, format, found)) {
            Subframe subframes[MAX_FLAC_CHANNELS];
            has_memory = allocate_rows(subframes, format->channels, found->count);
            is_found = has_memory && read_body(&bits, format, found, subframes);
            free_rows(subframes, format->channels);
            tried++;
        }
    }
    found->count = is_found ? found->count : 0;
    return has_memory;
}
