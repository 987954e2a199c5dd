"""Writes valid FLAC in the ways that real encoders seldom do. Every choice that RFC 9639 leaves open is drawn."""

import numpy as np

FIXED = [[], [1], [2, -1], [3, -3, 1], [4, -6, 4, -1]]


def bits(value, count):
    return format(int(value) & (1 << count) - 1, f"0{count}b") if count else ""


def to_bytes(text):
    text += "0" * (-len(text) % 8)
    return int(text, 2).to_bytes(len(text) // 8)


def with_crc(data, width, polynomial):
    crc = 0
    for byte in data:
        crc ^= byte << width - 8
        for _ in range(8):
            crc = crc << 1 ^ polynomial if crc >> width - 1 else crc << 1
    return data + crc.to_bytes(width // 8)


def coded_number(number):
    if number < 128:
        return bits(number, 8)
    more = next(count for count in range(1, 7) if number < 1 << 6 + 5 * count)
    first = "1" * (more + 1) + "0" + bits(number >> 6 * more, 6 - more)
    return first + "".join("10" + bits(number >> 6 * n, 6) for n in reversed(range(more)))


def residuals(values, order, random):
    count = order + len(values)
    power = int(random.choice([n for n in range(9) if count % (1 << n) == 0 and (count >> n) > order]))
    method = int(np.abs(values).max() > 1 << 14 or random.integers(2))
    text = bits(method, 2) + bits(power, 4)
    for part in np.split(values, np.arange(1, 1 << power) * (count >> power) - order):
        width = int(np.abs(part).max()).bit_length()
        if random.random() < 0.15:
            width += bool(width)
            text += "1" * (4 + method) + bits(width, 5) + "".join(bits(own, width) for own in part)
        else:
            low = min(max(0, width - int(random.integers(7))), 14 + 16 * method)  # some codes get very long
            folded = np.where(part < 0, -2 * part - 1, 2 * part).tolist()
            text += bits(low, 4 + method) + "".join("0" * (own >> low) + "1" + bits(own, low) for own in folded)
    return text


def subframe(samples, depth, random):
    wasted = next(n for n in range(depth) if n == depth - 1 or (samples >> n & 1).any()) if samples.any() else 0
    samples, depth = samples >> wasted, depth - wasted
    flags = "1" + "0" * (wasted - 1) + "1" if wasted else "0"
    if (samples == samples[0]).all():
        return bits(0, 7) + flags + bits(samples[0], depth)
    if random.random() < 0.1:
        return bits(1, 7) + flags + "".join(bits(own, depth) for own in samples)
    if random.random() < 0.3:
        order = int(random.integers(min(5, len(samples))))
        kind, coefficients, shift, predictor = 8 + order, FIXED[order], 0, ""
    else:
        order = int(random.integers(1, min(int(random.choice([9, 13, 33])), len(samples))))
        precision = int(random.integers(2, 16))
        kind, shift = 31 + order, int(random.integers(max(0, precision - 1), 16))
        coefficients = random.integers(-(1 << precision - 1), 1 << precision - 1, order)
        predictor = bits(precision - 1, 4) + bits(shift, 5) + "".join(bits(own, precision) for own in coefficients)
    predicted = np.convolve(samples, [0, *coefficients])[order : len(samples)] >> shift
    warm_up = "".join(bits(own, depth) for own in samples[:order])
    return bits(kind, 7) + flags + warm_up + predictor + residuals(samples[order:] - predicted, order, random)


def frame(block, depth, number, is_variable, random):
    channels = [(own, depth) for own in block.T]
    code = int(random.choice([1, 8, 9, 10])) if len(channels) == 2 else len(channels) - 1
    if code >= 8:
        left, right = channels
        side, mid = (left[0] - right[0], depth + 1), (left[0] + right[0] >> 1, depth)
        channels = {8: [left, side], 9: [side, right], 10: [mid, side]}[code]
    head = "111111111111100" + bits(is_variable, 1) + "01110000" + bits(code, 4) + "0000"
    head = with_crc(to_bytes(head + coded_number(number) + bits(len(block) - 1, 16)), 8, 0x107)
    return with_crc(head + to_bytes("".join(subframe(*own, random) for own in channels)), 16, 0x18005)


def write_flac(samples, depth, sizes, random, *, rate=16000, first_number=0, declared=None):
    """The metadata and the frames of (samples, channels) integers. Blocks have ``sizes`` in turn."""
    is_variable, frames, start = len(sizes) > 1, [], 0
    while start < len(samples):
        block = samples[start : start + sizes[len(frames) % len(sizes)]].astype(np.int64)
        frames.append(frame(block, depth, first_number + (start if is_variable else len(frames)), is_variable, random))
        start += len(block)
    info = bits(min(sizes), 16) + bits(max(sizes), 16) + bits(0, 48) + bits(rate, 20) + bits(samples.shape[1] - 1, 3)
    info += bits(depth - 1, 5) + bits(len(samples) if declared is None else declared, 36)
    return [b"fLaC\x80\0\0\x22" + to_bytes(info) + bytes(16), *frames]
