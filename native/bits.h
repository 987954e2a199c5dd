/* Reads a stream of bits, the highest of each byte first. It never reads outside its bytes: past them there are zeros,
 * and the caller asks `is_overrun` before it trusts what it got. */
#pragma once

#include "vector.h"

enum { PEEKED_BITS = 57 }; /* a word of 64 bits, less up to 7 that were read before */

typedef struct {
    const uint8_t *bytes;
    size_t size;
    size_t position; /* in bits */
} Bits;

INLINE bool is_overrun(const Bits *bits) { return bits->position > 8 * bits->size; }

INLINE bool has_word_at(const Bits *bits, size_t position) { return position / 8 + 8 <= bits->size; }

/* The bits from a position on, at the top of a word. All 8 bytes must exist. */
INLINE uint64_t word_at(const uint8_t *bytes, size_t position) {
    uint64_t word;
    memcpy(&word, bytes + position / 8, sizeof word);
    return __builtin_bswap64(word) << position % 8;
}

static uint64_t peek_near_end(const Bits *bits) {
    uint8_t last[8] = {0};
    if (bits->position / 8 < bits->size) {
        memcpy(last, bits->bytes + bits->position / 8, bits->size - bits->position / 8);
    }
    return word_at(last, bits->position % 8);
}

INLINE uint64_t peek(const Bits *bits) {
    return has_word_at(bits, bits->position) ? word_at(bits->bytes, bits->position) : peek_near_end(bits);
}

/* The zeros at the top of a word. For a word of only zeros it gives 63 or 64. */
INLINE int leading_zeros(uint64_t word) {
#ifdef __LZCNT__
    return (int)_lzcnt_u64(word);
#else
    return __builtin_clzll(word | 1);
#endif
}

/* The next 0 to 32 bits, as a number. */
INLINE uint32_t take(Bits *bits, int count) {
    const uint64_t word = peek(bits);
    bits->position += count;
    return count ? (uint32_t)(word >> (64 - count)) : 0;
}

/* The same in two's complement. */
INLINE int32_t take_signed(Bits *bits, int count) {
    const int64_t word = (int64_t)peek(bits);
    bits->position += count;
    return count ? (int32_t)(word >> (64 - count)) : 0;
}

/* Counts the zeros before the next one, and passes that too. */
static size_t take_unary(Bits *bits) {
    const size_t start = bits->position;
    while (!is_overrun(bits)) {
        const int zeros = leading_zeros(peek(bits));
        if (zeros < PEEKED_BITS) {
            bits->position += zeros + 1;
            break;
        }
        bits->position += PEEKED_BITS;
    }
    return bits->position - start - 1;
}
