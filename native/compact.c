/* Log features in about a fifth of their size. docs/format.md specifies a block, and features/compact.py does the same
 * with numpy. Bits fill each byte from its lowest on. The decoder trusts nothing in its input. */
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

enum { MAX_PARAMETER = 26 };

/* Of a level that has the one to its `left`. The first row has no row `above`. */
static inline int32_t predict(int32_t left, const int32_t *above, int column) {
    if (!above) {
        return left;
    }
    return column ? (5 * left + 6 * above[column] - 3 * above[column - 1] + 4) >> 3 : above[0];
}

/* Encoding */

typedef struct {
    uint8_t *next;
    uint64_t word;
    int used; /* under 8 between calls */
} Writer;

/* Adds up to 56 bits. It writes 8 bytes each time, of which only the full ones are final. */
static inline void put(Writer *writer, uint64_t bits, int count) {
    writer->word |= bits << writer->used;
    writer->used += count;
    memcpy(writer->next, &writer->word, sizeof writer->word);
    writer->next += writer->used / 8;
    writer->word >>= writer->used & ~7;
    writer->used &= 7;
}

static inline void put_unary(Writer *writer, uint32_t zeros) {
    for (; zeros > 48; zeros -= 48) {
        put(writer, 0, 48);
    }
    put(writer, (uint64_t)1 << zeros, zeros + 1);
}

static uint8_t *end_of(const Writer *writer) { return writer->next + (writer->used > 0); }

/* `codes` has room for all of the block's values. Returns the block's end. */
static uint8_t *encode_block(const int32_t *levels, int count, int width, uint32_t *codes, uint8_t *parameters) {
    for (int row = 0; row < count; row++) {
        const int32_t *own = levels + row * width, *above = row ? own - width : NULL;
        uint64_t sum = 0;
        for (int column = 0; column < width; column++) {
            const int32_t error = own[column] - predict(column ? own[column - 1] : 0, above, column);
            sum += codes[row * width + column] = (uint32_t)error << 1 ^ (uint32_t)(error >> 31);
        }
        parameters[row] = 0;
        while ((uint64_t)2 * width << parameters[row] < sum) {
            parameters[row]++;
        }
    }
    Writer low = {.next = parameters + count};
    for (int row = 0; row < count; row++) {
        const int parameter = parameters[row];
        for (int column = 0; column < width; column++) {
            put(&low, codes[row * width + column] & ((1u << parameter) - 1), parameter);
        }
    }
    Writer high = {.next = end_of(&low)};
    for (int row = 0; row < count; row++) {
        const int parameter = parameters[row];
        for (int column = 0; column < width; column++) {
            put_unary(&high, codes[row * width + column] >> parameter);
        }
    }
    return end_of(&high);
}

bool encode_compact(const CompactRows *rows, const int32_t *levels, uint8_t *bytes, int *sizes) {
    uint32_t *codes = malloc((size_t)COMPACT_BLOCK_ROWS * rows->width * sizeof *codes);
    for (ptrdiff_t first = 0; codes && first < rows->count; first += COMPACT_BLOCK_ROWS) {
        const int count = (int)min_count(COMPACT_BLOCK_ROWS, rows->count - first);
        uint8_t *end = encode_block(levels + first * rows->width, count, rows->width, codes, bytes);
        *sizes++ = (int)(end - bytes);
        bytes = end;
    }
    const bool has_memory = codes != NULL;
    free(codes);
    return has_memory;
}

/* Decoding */

/* The 8 bytes at an offset, with zeros past the end. */
static inline uint64_t word_of(const uint8_t *bytes, size_t size, size_t offset) {
    uint64_t word = 0;
    if (offset + sizeof word <= size) {
        memcpy(&word, bytes + offset, sizeof word);
    } else if (offset < size) {
        memcpy(&word, bytes + offset, size - offset);
    }
    return word;
}

/* Returns whether the block is well formed: it has just the codes that it needs, and no level passes the limit. */
static bool decode_block(const uint8_t *bytes, size_t size, int count, int width, int32_t *levels) {
    if (size <= (size_t)count || !bytes[size - 1]) {
        return false;
    }
    size_t low = 8 * count, low_end = low; /* positions are in bits */
    for (int row = 0; row < count; row++) {
        if (bytes[row] > MAX_PARAMETER) {
            return false;
        }
        low_end += (size_t)bytes[row] * width;
    }
    size_t word_start = (low_end + 7) / 8 * 8, high = word_start;
    uint64_t ones = word_of(bytes, size, word_start / 8); /* those that no code has taken yet */
    for (int row = 0; row < count; row++) {
        int32_t *own = levels + row * width, left = 0;
        const int32_t *above = row ? own - width : NULL;
        const int parameter = bytes[row];
        for (int column = 0; column < width; column++, low += parameter) {
            while (!ones) {
                if ((word_start += 64) >= 8 * size) {
                    return false;
                }
                ones = word_of(bytes, size, word_start / 8);
            }
            const size_t one = word_start + __builtin_ctzll(ones);
            const uint64_t remainder = word_of(bytes, size, low / 8) >> low % 8 & ((1u << parameter) - 1);
            const uint64_t code = (uint64_t)(one - high) << parameter | remainder;
            const int64_t level = predict(left, above, column) + (int64_t)(code >> 1 ^ -(code & 1));
            if (level < -COMPACT_LEVEL_LIMIT || level > COMPACT_LEVEL_LIMIT) {
                return false;
            }
            own[column] = left = (int32_t)level;
            ones &= ones - 1;
            high = one + 1;
        }
    }
    return !ones && (high + 7) / 8 == size;
}

bool decode_compact(const CompactRows *rows, const uint8_t *bytes, const int *sizes, int32_t *levels) {
    for (ptrdiff_t first = 0; first < rows->count; first += COMPACT_BLOCK_ROWS) {
        const int count = (int)min_count(COMPACT_BLOCK_ROWS, rows->count - first);
        if (!decode_block(bytes, *sizes, count, rows->width, levels + first * rows->width)) {
            return false;
        }
        bytes += *sizes++;
    }
    return true;
}
