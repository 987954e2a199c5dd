/* A target for libFuzzer. Its input is two bytes that choose a count of rows and a width, and then a block.
 *
 * Besides what the sanitizers find, it aborts if levels do not come back as they were encoded. Those are the levels of
 * the block if that is well formed, and else its bytes taken as numbers.
 */
#include <assert.h>

#include "compact.c"

static void check_round_trip(const CompactRows *rows, const int32_t *levels) {
    const size_t count = rows->count * rows->width;
    uint8_t *bytes = malloc(4 * count + 3 * rows->count + 8);
    int32_t *again = malloc(count * sizeof *again);
    int size;
    assert(encode_compact(rows, levels, bytes, &size));
    assert(decode_compact(rows, bytes = realloc(bytes, size), &size, again));
    assert(memcmp(levels, again, count * sizeof *again) == 0);
    free(bytes);
    free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t input_size) {
    if (input_size < 2) {
        return 0;
    }
    const CompactRows rows = {1 + input[0] % COMPACT_BLOCK_ROWS, 1 + input[1] % 100};
    const int size = (int)input_size - 2, count = (int)rows.count * rows.width;
    int32_t *levels = calloc(count, sizeof *levels);
    if (!decode_compact(&rows, input + 2, &size, levels)) {
        memcpy(levels, input + 2, min_count(size, count * sizeof *levels));
        for (int i = 0; i < count; i++) {
            levels[i] %= COMPACT_LEVEL_LIMIT + 1;
        }
    }
    check_round_trip(&rows, levels);
    free(levels);
    return 0;
}
