/* A target for libFuzzer. Its input is three bytes that choose a format and a room, and then the frames of a stream.
 *
 * A fuzzer cannot guess CRCs, so each input is also decoded with the CRCs of its frames put right. Besides what the
 * sanitizers find, it aborts if decoding all frames at once and decoding each alone differ.
 */
#include <assert.h>

#include "flac.h"

/* Gives every frame its CRCs, as far as the frames can be followed. */
static void mend(const FlacFormat *format, uint8_t *bytes, size_t size) {
    Bits bits = {bytes, size, 0};
    for (int count = 0; count < 4 * GROUP; count++) {
        FlacFrame frame;
        Bits trial = bits;
        read_header(&trial, format, &frame);
        if (is_overrun(&trial) || trial.position % 8) {
            break;
        }
        const size_t last = trial.position / 8 - 1;
        bytes[last] = crc8(bytes + frame.offset, last - frame.offset);
        if (!read_header(&bits, format, &frame)) {
            break;
        }
        Subframe subframes[MAX_FLAC_CHANNELS];
        assert(allocate_rows(subframes, format->channels, frame.count));
        read_body(&bits, format, &frame, subframes);
        free_rows(subframes, format->channels);
        if (is_overrun(&bits) || bits.position % 8 || bits.position < trial.position + 16) {
            break;
        }
        const size_t end = bits.position / 8;
        const uint16_t crc = crc16(bytes + frame.offset, end - 2 - frame.offset);
        bytes[end - 2] = crc >> 8;
        bytes[end - 1] = crc & 0xFF;
    }
}

static void compare_each_frame(const FlacFormat *format, const uint8_t *bytes, const FlacJob *whole) {
    for (ptrdiff_t used = 0, count = 0; used < whole->used;) {
        FlacFrame frame;
        assert(find_flac_frame(format, bytes + used, whole->used - used, &frame) && frame.count && !frame.offset);
        const size_t size = frame.count * format->channels * sizeof(float);
        FlacJob alone = {.samples = malloc(size), .room = frame.count, .number = frame.number};
        assert(decode_flac(format, bytes + used, whole->used - used, &alone) && alone.count == frame.count);
        assert(memcmp(alone.samples, whole->samples + count * format->channels, size) == 0);
        used += alone.used;
        count += alone.count;
        free(alone.samples);
    }
}

static void decode(const FlacFormat *format, const uint8_t *bytes, size_t size, ptrdiff_t room) {
    FlacJob job = {.samples = malloc(room * format->channels * sizeof(float)), .room = room, .number = -1};
    assert(decode_flac(format, bytes, size, &job) && job.count <= room && (size_t)job.used <= size);
    compare_each_frame(format, bytes, &job);
    free(job.samples);
    FlacFrame found;
    assert(find_flac_frame(format, bytes + size / 2, size - size / 2, &found));
    assert(!found.count || (found.offset < size - size / 2 && found.count <= MAX_FLAC_BLOCK));
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    if (size <= 3) {
        return 0;
    }
    const FlacFormat format = {16000, 1 + input[0] % MAX_FLAC_CHANNELS, 1 + input[1] % MAX_FLAC_DEPTH};
    const ptrdiff_t room = input[2] == 255 ? 2 * MAX_FLAC_BLOCK : 1 + 8 * input[2];
    size -= 3;
    uint8_t *bytes = memcpy(malloc(size), input + 3, size);
    decode(&format, bytes, size, room);
    mend(&format, bytes, size);
    decode(&format, bytes, size, room);
    free(bytes);
    return 0;
}
