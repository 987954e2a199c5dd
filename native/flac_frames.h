/* Reads the frames of a FLAC stream, as section 9 of RFC 9639 describes them. flac.h makes samples of them.
 *
 * The bytes are a user's, and may be anything. Every size that they give is checked before it is used, all arithmetic
 * on their values is unsigned or too wide to overflow, and a frame counts only if both of its CRCs are right.
 */
#pragma once

#include "bits.h"

enum { MAX_ORDER = 32, MAX_FIXED_ORDER = 4 };

/* The channel codes of a frame. Those below LEFT_SIDE count channels that are coded apart. */
enum { LEFT_SIDE = 8, SIDE_RIGHT = 9, MID_SIDE = 10 };

/* One channel of one frame. */
typedef struct {
    int32_t *values; /* `order` samples, and then residuals */
    int count;
    int depth, wasted; /* the bits in a sample, and the zeros that were taken off below them */
    int order, shift;
    int32_t coefficients[MAX_ORDER]; /* the first is for the latest sample; those past `order` are 0 */
} Subframe;

/* Checksums. Both are 0 over bytes that end with their own CRC. */

static uint8_t crc8(const uint8_t *bytes, size_t size) {
    uint8_t crc = 0;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++) {
            crc = (uint8_t)(crc << 1 ^ (crc & 0x80 ? 0x07 : 0));
        }
    }
    return crc;
}

/* The polynomial is x^16 + x^15 + x^2 + 1. Its 64th power has the same terms with each exponent times 64, and a
 * remainder by that power keeps the CRC. Such a long division only adds each word to the 1st, 14th and 16th after it.
 * It leaves one or two rounds of bytes, which are then divided by the polynomial itself. */
static uint16_t crc16(const uint8_t *bytes, size_t size) {
    uint64_t carries[16] = {0};
    for (; size >= 2 * sizeof carries; bytes += sizeof carries, size -= sizeof carries) {
        UNROLLED for (int i = 0; i < 16; i++) {
            uint64_t word;
            memcpy(&word, bytes + 8 * i, sizeof word);
            carries[i] ^= word;
            carries[(i + 1) % 16] ^= carries[i];
            carries[(i + 14) % 16] ^= carries[i];
        }
    }
    uint8_t carried[2 * sizeof carries] = {0};
    memcpy(carried, carries, sizeof carries);
    uint16_t crc = 0;
    for (size_t i = 0; i < size; i++) {
        const unsigned top = crc >> 8 ^ bytes[i] ^ carried[i];
        crc = (uint16_t)(crc << 8 ^ top << 2 ^ top << 1 ^ (__builtin_parity(top) ? 0x8003 : 0));
    }
    return crc;
}

/* Frame headers */

/* A number of up to 36 bits, in the manner of UTF-8, or -1. */
static int64_t read_number(Bits *bits) {
    const int ones = leading_zeros(~peek(bits));
    if (ones == 1 || ones > 7) {
        return -1;
    }
    int64_t number = take(bits, 8) & (0x7F >> ones);
    for (int more = 1; more < ones; more++) {
        if (take(bits, 2) != 2) {
            return -1;
        }
        number = number << 6 | take(bits, 6);
    }
    return number;
}

/* The samples in each channel, or 0. */
static int read_block_size(Bits *bits, int code) {
    switch (code) {
    case 0: return 0;
    case 1: return 192;
    case 6: return (int)take(bits, 8) + 1;
    case 7: return (int)take(bits, 16) + 1;
    default: return code < 6 ? 144 << code : 1 << code;
    }
}

static int read_rate(Bits *bits, int code, int stream_rate) {
    static const int RATES[16] = {0, 88200, 176400, 192000, 8000, 16000, 22050, 24000, 32000, 44100, 48000, 96000};
    switch (code) {
    case 0: return stream_rate;
    case 12: return (int)take(bits, 8) * 1000;
    case 13: return (int)take(bits, 16);
    case 14: return (int)take(bits, 16) * 10;
    default: return RATES[code];
    }
}

/* Returns whether there is a header here, whole and of this format. */
static bool read_header(Bits *bits, const FlacFormat *format, FlacFrame *frame) {
    static const int DEPTHS[8] = {0, 8, 12, -1, 16, 20, 24, 32};
    const int sync = 0x7FFC;
    frame->offset = bits->position / 8;
    if ((int)take(bits, 15) != sync) {
        return false;
    }
    frame->numbers_samples = take(bits, 1);
    const int size_code = take(bits, 4), rate_code = take(bits, 4);
    frame->channel_code = take(bits, 4);
    const int depth = DEPTHS[take(bits, 3)], reserved = take(bits, 1);
    frame->number = read_number(bits);
    frame->count = read_block_size(bits, size_code);
    const int rate = read_rate(bits, rate_code, format->rate);
    bits->position += 8;
    if (is_overrun(bits) || crc8(bits->bytes + frame->offset, bits->position / 8 - frame->offset) != 0) {
        return false;
    }
    const int channels = frame->channel_code < LEFT_SIDE ? frame->channel_code + 1 : 2;
    const bool is_valid = !reserved && frame->channel_code <= MID_SIDE && frame->number >= 0 && frame->count >= 1;
    return is_valid && rate == format->rate && channels == format->channels && (!depth || depth == format->depth);
}

/* Residuals. They are read "folded": 0, 1, 2, 3 stand for 0, -1, 1, -2. */

/* A Rice code is some zeros, which count the high part of its value, a one, and `width` low bits. Finding where a word
 * starts is the slow step, so this takes `group` codes from each. It returns how many codes it read: it stops short
 * at a group that does not fit in its word, and near the end of the bytes. */
INLINE int read_rice_groups(int group, Bits *bits, int width, uint32_t *restrict folded, int count) {
    const Bits start = *bits;
    size_t position = start.position;
    int done = 0;
    for (; done + group <= count && has_word_at(&start, position); done += group) {
        uint64_t word = word_at(start.bytes, position);
        unsigned length = group * (width + 1);
        UNROLLED for (int k = 0; k < group; k++) {
            const unsigned zeros = leading_zeros(word);
            const uint32_t one_and_low_bits = (uint32_t)(word << zeros % 64 >> (63 - width));
            folded[done + k] = ((zeros - 1) << width) + one_and_low_bits;
            word = word << (width + 1) << zeros % 64;
            length += zeros;
        }
        if (length > PEEKED_BITS) {
            break;
        }
        position += length;
    }
    bits->position = position;
    return done;
}

static void read_rice(Bits *bits, int width, uint32_t *folded, int count) {
    for (int done = 0; done < count;) {
        if (width <= 5) {
            done += read_rice_groups(6, bits, width, folded + done, count - done);
        } else if (width <= 10) {
            done += read_rice_groups(4, bits, width, folded + done, count - done);
        } else {
            done += read_rice_groups(2, bits, width, folded + done, count - done);
        }
        if (done < count) {
            const uint32_t high = (uint32_t)take_unary(bits);
            folded[done++] = high << width | take(bits, width);
        }
    }
}

/* A partition that has escaped from Rice coding holds plain numbers. */
static void read_escaped(Bits *bits, uint32_t *folded, int count) {
    const int width = take(bits, 5);
    for (int i = 0; i < count; i++) {
        const int32_t residual = take_signed(bits, width);
        folded[i] = (uint32_t)residual << 1 ^ (uint32_t)(residual >> 31);
    }
}

static bool read_residuals(Bits *bits, const Subframe *subframe) {
    const int count = subframe->count, order = subframe->order;
    const int method = take(bits, 2), partitions = 1 << take(bits, 4), size = count / partitions;
    if (method > 1 || count % partitions || size < order) {
        return false;
    }
    const int width_bits = 4 + method, escape = (1 << width_bits) - 1;
    uint32_t *folded = (uint32_t *)subframe->values;
    for (int start = order, stop = size; stop <= count; start = stop, stop += size) {
        const int width = take(bits, width_bits);
        if (width == escape) {
            read_escaped(bits, folded + start, stop - start);
        } else {
            read_rice(bits, width, folded + start, stop - start);
        }
    }
    for (int i = order; i < count; i++) {
        folded[i] = folded[i] >> 1 ^ -(folded[i] & 1);
    }
    return true;
}

/* Subframes */

static void read_samples(Bits *bits, const Subframe *subframe, int count) {
    for (int i = 0; i < count; i++) {
        subframe->values[i] = take_signed(bits, subframe->depth);
    }
}

static bool read_warm_up(Bits *bits, Subframe *subframe, int order) {
    subframe->order = order;
    read_samples(bits, subframe, order);
    return order <= subframe->count;
}

static bool read_constant(Bits *bits, const Subframe *subframe) {
    const int32_t sample = take_signed(bits, subframe->depth);
    for (int i = 0, count = subframe->count; i < count; i++) {
        subframe->values[i] = sample;
    }
    return true;
}

static bool read_fixed(Bits *bits, Subframe *subframe, int order) {
    static const int32_t PREDICTORS[][MAX_FIXED_ORDER] = {{0}, {1}, {2, -1}, {3, -3, 1}, {4, -6, 4, -1}};
    memcpy(subframe->coefficients, PREDICTORS[order], sizeof *PREDICTORS);
    return read_warm_up(bits, subframe, order) && read_residuals(bits, subframe);
}

static bool read_linear(Bits *bits, Subframe *subframe, int order) {
    if (!read_warm_up(bits, subframe, order)) {
        return false;
    }
    const int precision = take(bits, 4) + 1;
    subframe->shift = take_signed(bits, 5);
    for (int i = 0; i < order; i++) {
        subframe->coefficients[i] = take_signed(bits, precision);
    }
    return precision < 16 && subframe->shift >= 0 && read_residuals(bits, subframe);
}

static bool read_subframe(Bits *bits, Subframe *subframe, int count, int depth) {
    enum { CONSTANT = 0, VERBATIM = 1, FIXED = 8, LINEAR = 32 };
    const int type = take(bits, 7); /* with the zero before it */
    const size_t wasted = take(bits, 1) ? take_unary(bits) + 1 : 0;
    if (is_overrun(bits) || wasted >= (size_t)depth) {
        return false;
    }
    *subframe = (Subframe){.values = subframe->values, .count = count, .depth = depth - wasted, .wasted = wasted};
    if (type == CONSTANT) {
        return read_constant(bits, subframe);
    }
    if (type == VERBATIM) {
        read_samples(bits, subframe, count);
        return true;
    }
    if (type >= FIXED && type <= FIXED + MAX_FIXED_ORDER) {
        return read_fixed(bits, subframe, type - FIXED);
    }
    return type >= LINEAR && type < LINEAR + MAX_ORDER && read_linear(bits, subframe, type - LINEAR + 1);
}

/* Reads what follows a frame's header into a subframe for each channel, and returns whether the frame is whole. */
static bool read_body(Bits *bits, const FlacFormat *format, const FlacFrame *frame, Subframe *subframes) {
    const int code = frame->channel_code, side = code < LEFT_SIDE ? -1 : code == SIDE_RIGHT ? 0 : 1;
    for (int channel = 0; channel < format->channels; channel++) {
        if (!read_subframe(bits, &subframes[channel], frame->count, format->depth + (channel == side))) {
            return false;
        }
    }
    bits->position = round_up(bits->position, 8) + 16;
    return !is_overrun(bits) && crc16(bits->bytes + frame->offset, bits->position / 8 - frame->offset) == 0;
}
