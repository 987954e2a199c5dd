"""The kernel against numpy, and its instruction sets against each other. CI also runs these under sanitizers."""

from itertools import product

import numpy as np
import pytest
from helpers import KERNELS, needs_kernel, speech
from hypothesis import example, given, settings
from hypothesis import strategies as st

from speechpack import kernel
from speechpack.features import pitch
from speechpack.features.framing import Linear
from speechpack.features.moments import Moments, Tally
from speechpack.features.quality import measure_quality
from speechpack.features.spectrum import KernelAnalyser, NumpyAnalyser, Request
from speechpack.listening.learned import paths

pytestmark = needs_kernel

SEEDS = st.integers(0, 2**32 - 1)
SIZES = sorted(
    {2**a * 3**b * 5**c * 7**d for a, b, c, d in product(range(1, 13), range(4), range(4), range(3))}
    & set(range(18, 4097))
)


@st.composite
def transforms(draw):
    """Settings, and a number of samples from the fewest that they allow up."""
    n_fft = draw(st.sampled_from([400, 512, 1024, 2048]) | st.sampled_from(SIZES))
    win = draw(st.just(n_fft) | st.integers(3, n_fft))
    framing = Linear(
        win=win,
        hop=draw(st.sampled_from([1, 160, 256, 275, 5000]) | st.integers(1, 2 * win)),
        n_fft=n_fft,
        pad=(draw(st.integers(0, 2 * win)), draw(st.integers(0, 2 * win))),
        pad_mode=draw(st.sampled_from(kernel.PAD_MODES)),
        remove_dc=draw(st.booleans()),
        frame_preemphasis=draw(st.sampled_from([0.0, 0.97])),
        window=draw(st.sampled_from(["hann", "povey"])),
        power=draw(st.sampled_from([1.0, 2.0])),
        eps=draw(st.sampled_from([0.0, 1e-6])),
    )
    least = max(win, 0 if framing.pad_mode == "zeros" else max(framing.pad) + 1)
    return framing, least + draw(st.integers(0, 3) | st.integers(0, min(300 * framing.hop, 60_000)))


def random_filters(random, bins, count):
    filters = np.zeros((bins, count), np.float32)
    for column in filters.T:
        start = random.integers(bins)
        band = column[start : start + random.integers(1, 30)]
        band[:] = random.uniform(0.1, 1, len(band))
    return filters[:, np.argsort([np.flatnonzero(column)[-1] for column in filters.T])]


def analysed(analyser, samples):
    """The rows for each request, and the energies."""
    blocks = list(analyser(samples))
    rows = [np.concatenate([block.spectrum for block in own]) for own in zip(*blocks, strict=True)]
    return [*rows, np.concatenate([each[0].energy for each in blocks])]


def in_every_set(compute):
    """The result of the fastest instruction set, after checking that all give the same bits."""
    first, *others = [compute(engine) for engine in KERNELS]
    for other in others:
        assert [np.asarray(value).tobytes() for value in other] == [np.asarray(value).tobytes() for value in first]
    return first


@settings(max_examples=150)
@given(transforms(), SEEDS)
@example((Linear(win=65536, hop=65536, n_fft=65536, pad=(65536, 65536), pad_mode="zeros"), 65536), 0)
def test_spectra_and_filters(transform, seed):
    framing, count = transform
    random, bins = np.random.default_rng(seed), framing.n_fft // 2 + 1
    samples = (random.normal(0.05, 0.2, count)).astype(np.float32)
    requests = [
        Request(int(random.integers(1, bins + 1))),
        Request(bins, random_filters(random, bins, random.integers(1, 90))),
    ]
    options = {"scale": random.choice([1.0, 32768.0]), "with_energy": True}
    found = in_every_set(lambda engine: analysed(KernelAnalyser(engine, framing, requests, **options), samples))
    wanted = analysed(NumpyAnalyser(framing, requests, **options), samples)
    typical = (0.2 * options["scale"] * np.sqrt(framing.win)) ** framing.power
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=1e-5 * typical, strict=True)


@given(
    st.sampled_from([None, "ln", "log10"]),
    st.sampled_from([1e-37, 1e-10, 1e-5, 3.0]),
    st.sampled_from([(1.0, 0.0, None), (1.6, 2.4, (-4.0, 4.0)), (0.25, -1.0, None)]),
    st.integers(-18, 7),
    SEEDS,
)
def test_logarithms_and_scaling(log, floor, scaling, exponent, seed):
    gain, offset, clip = scaling
    framing = Linear(win=64, hop=32, n_fft=64, power=2.0, log=log, floor=floor, gain=gain, offset=offset, clip=clip)
    samples = np.append(np.random.default_rng(seed).normal(0, 10.0**exponent, 900), np.zeros(100)).astype(np.float32)
    requests = [Request(33), Request(33, scaling=framing)]
    power, scaled, _ = in_every_set(
        lambda engine: analysed(KernelAnalyser(engine, framing, requests, scale=1, with_energy=True), samples)
    )
    wanted = power.astype(float)
    if log:
        wanted = (np.log if log == "ln" else np.log10)(np.maximum(wanted, floor))
    np.testing.assert_allclose(scaled, np.clip(wanted * gain + offset, *clip or (None, None)), rtol=4e-7, atol=6e-7)


def test_a_stream_does_not_depend_on_those_that_share_its_transform():
    samples, framing = speech(1).astype(np.float32), Linear()
    mel = Request(513, random_filters(np.random.default_rng(0), 513, 20)[:, :7], framing)
    alone, shared = (
        analysed(KernelAnalyser(KERNELS[0], framing, requests, scale=1, with_energy=True), samples)[0]
        for requests in ([mel], [mel, Request(513)])
    )
    np.testing.assert_array_equal(alone, shared)


@given(st.sampled_from([2, 3, 4]), st.integers(0, 300), st.integers(0, 3), SEEDS)
def test_conversion(width, count, misalignment, seed):
    data = np.random.default_rng(seed).bytes(misalignment + width * count)
    view, top = memoryview(data)[misalignment:], 2 ** (8 * width - 1)
    wanted = [int.from_bytes(view[n * width :][:width], "little", signed=True) / top for n in range(count)]
    (found,) = in_every_set(lambda engine: [engine.convert(view, width)])
    np.testing.assert_array_equal(found, np.array(wanted, np.float32), strict=True)


@given(st.integers(1, 200), st.sampled_from([0.5, -0.0, np.nan, np.inf, -np.inf]), SEEDS)
def test_extremes(count, odd_value, seed):
    random = np.random.default_rng(seed)
    samples = np.maximum(random.normal(0, 1, count), 0).astype(np.float32)
    samples[random.integers(count)] = odd_value
    np.testing.assert_array_equal(in_every_set(lambda engine: engine.extremes(samples)), [samples.min(), samples.max()])


@settings(max_examples=150)
@given(st.sampled_from([1000, 8000, 16000, 22050, 48000]), st.integers(2, 600) | st.integers(2, 80_000), SEEDS)
def test_quality(rate, count, seed):
    random = np.random.default_rng(seed)
    samples = speech(5, seed % 100)[:count] / 32768 + random.normal(0, 1e-4, count)
    samples = np.clip(samples * random.choice([1, 30]), -1, 1).astype(np.float32)
    samples[: random.integers(count) * random.integers(2)] = 0
    arguments = samples, rate, float(samples.min()), float(samples.max())
    found = in_every_set(lambda engine: list(measure_quality(*arguments, engine).values()))
    for ours, (name, theirs) in zip(found, measure_quality(*arguments, None).items(), strict=True):
        if name.endswith("_db"):  # a variance is a difference of squares, so its error follows the clip's peak
            assert 10 ** (ours / 10) == pytest.approx(10 ** (theirs / 10), rel=1e-4, abs=3e-7 * found[0] ** 2), name
        else:
            assert ours == pytest.approx(theirs, abs=1e-7), name


@given(
    st.sampled_from([1, 2, 13, 31, 32, 80, 513]),
    st.lists(st.integers(1, 300), min_size=1, max_size=4),
    st.sampled_from(["float32", "float16", "int16"]),
    st.sampled_from([0, 0, 0, np.nan, np.inf]),
    SEEDS,
)
def test_moments(width, counts, dtype, odd_value, seed):
    random = np.random.default_rng(seed)
    rows = random.normal(1000, 3, (sum(counts), width)).astype(dtype)
    if dtype != "int16" and odd_value:
        rows[random.integers(len(rows)), 0] = odd_value

    def tallied(engine):
        tally = Tally(width, engine)
        for block in np.split(rows, np.cumsum(counts)[:-1]):
            tally.add(block)
        return tally.moments()

    with np.errstate(invalid="ignore"):
        found, wanted = in_every_set(tallied), Moments.of(rows)
    is_finite = np.isfinite(rows).all(axis=0)
    assert found.frames == len(rows) and np.array_equal(np.isfinite(found.mean), is_finite)
    np.testing.assert_allclose(np.stack(found[1:3])[:, is_finite], np.stack(wanted[1:3])[:, is_finite], rtol=1e-11)
    np.testing.assert_array_equal(found[3:], wanted[3:])


def floats(*shape):
    return np.zeros(shape, np.float32)


FRAMING, WINDOW, OUTPUT = kernel.Framing(32, 16, 32), floats(32), kernel.Output(17)
WRONG_PLANS = [
    *((FRAMING._replace(**change), WINDOW, (OUTPUT,)) for change in [
        {"n_fft": 34}, {"n_fft": 1 << 20}, {"n_fft": -32}, {"win": 33}, {"win": 31}, {"hop": 0}, {"hop": 1 << 30},
        {"pad_left": -1}, {"pad_mode": 3}, {"power": 3},
    ]),
    (FRAMING, WINDOW.astype(float), (OUTPUT,)),
    (FRAMING, WINDOW, ()),
    (FRAMING, WINDOW, (kernel.Output(18),)),
    (FRAMING, WINDOW, (kernel.Output(0),)),
    (FRAMING, WINDOW, (OUTPUT, kernel.Output(4, floats(4, 16)))),
    (FRAMING, WINDOW, (kernel.Output(4, floats(3, 17)),)),
    (FRAMING, WINDOW, (None,)),
]  # fmt: skip
WRONG_CALLS = [
    lambda k, plan: k.analyse(plan, floats(99), 0, (floats(5, 16),), None),
    lambda k, plan: k.analyse(plan, floats(99), 0, (floats(5, 17), floats(5, 17)), None),
    lambda k, plan: k.analyse(plan, floats(99), 0, (floats(5, 17),), floats(4)),
    lambda k, plan: k.analyse(plan, floats(99), 0, (floats(17, 5).T,), None),
    lambda k, plan: k.analyse(plan, floats(99), 0, (np.broadcast_to(floats(1, 17), (1, 17)),), None),
    lambda k, plan: k.analyse(plan, floats(99), -1, (floats(5, 17),), None),
    lambda k, plan: k.analyse(plan, floats(99), 2**63 - 1, (floats(5, 17),), None),
    lambda k, plan: k.analyse(plan, floats(99)[::2], 0, (floats(1, 17),), None),
    lambda k, plan: k.analyse(plan, np.frombuffer(bytes(401), np.float32, offset=1), 0, (floats(1, 17),), None),
    lambda k, plan: k.analyse(None, floats(99), 0, (floats(1, 17),), None),
    lambda k, plan: k.convert(memoryview(bytes(5)), 2),
    lambda k, plan: k.convert(memoryview(bytes(8)), 8),
    lambda k, plan: k.extremes(floats(0)),
    lambda k, plan: k.extremes(np.zeros(4, np.int32)),
    lambda k, plan: k.quality(plan, floats(10), 11, 0, 1),
    lambda k, plan: k.quality(plan, floats(10), 0, 0, 1),
    lambda k, plan: k.add_moments(floats(3, 5), 0, np.zeros((4, 4))),
    lambda k, plan: k.add_moments(floats(3, 5), 0, floats(4, 5)),
    lambda k, plan: k.add_moments(floats(0, 5), 0, np.zeros((4, 5))),
    lambda k, plan: k.resample(floats(9), 0, 16000, 9),
    lambda k, plan: k.resample(floats(9)[::2], 8000, 16000, 9),
    lambda k, plan: k.decode_flac(kernel.FlacFormat(16000, 9, 16), memoryview(bytes(9)), -1, 9),
    lambda k, plan: k.find_flac_frame(kernel.FlacFormat(16000, 1, 25), memoryview(bytes(9))),
    lambda k, plan: kernel.Kernel("mmx").extremes(floats(4)),
]


def test_wrong_buffers_are_refused():
    engine = KERNELS[0]
    plan = engine.plan(FRAMING, WINDOW, (OUTPUT,))
    for arguments in WRONG_PLANS:
        with pytest.raises((ValueError, TypeError)):
            engine.plan(*arguments)
    for call in WRONG_CALLS:
        with pytest.raises((ValueError, TypeError)):
            call(engine, plan)


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38, 0.0])
@pytest.mark.parametrize("count", [1, 7, 5000])
def test_samples_that_the_checks_would_refuse_are_still_safe(value, count):
    samples = np.full(count, value, np.float32)
    for engine in KERNELS:
        assert measure_quality(samples, 16000, value, value, engine)["source_s"] == count / 16000
        rows = floats(40, 17)
        plan = engine.plan(FRAMING._replace(pad_left=500, pad_mode=1), WINDOW + 1, (OUTPUT,))
        engine.analyse(plan, samples[:7], 0, (rows,), None)
        assert not rows[:20].any()  # beyond the mirror image there are zeros


@given(SEEDS, st.integers(1, 30), st.integers(1, 200), st.integers(1, 40))
def test_pitch_differences_and_paths(seed, sixteens, num_lags, frames):
    random, window = np.random.default_rng(seed), 16 * sixteens
    margin = (window + num_lags) // 2
    samples = random.normal(0, 1, 2 * margin + frames).astype(np.float32)
    centres = np.linspace(margin, len(samples) - margin, frames).astype(np.intc)
    costs, octaves = random.random((2, frames, 1 + seed % 16), np.float32)
    found = [own.compare_lags(samples, centres, window, num_lags) for own in KERNELS]
    np.testing.assert_allclose(found[0], pitch.compare_lags(samples, centres, window, num_lags), rtol=1e-5)
    assert len({differences.tobytes() for differences in found}) == 1
    assert np.array_equal(
        KERNELS[0].cheapest_path(costs, octaves, 0.5, 0.25), pitch.cheapest_path(costs, octaves, 0.5, 0.25)
    )
    with pytest.raises(ValueError, match="outside the signal"):
        KERNELS[0].compare_lags(samples, centres - 1, window, num_lags)


def in_numpy_and_every_set(compute):
    """All give the same bits."""
    results = []
    for engine in (None, *KERNELS):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kernel, "_chosen", engine)
            results.append(compute())
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0], strict=True)
    return results[0]


@given(SEEDS, st.integers(0, 70), st.integers(1, 40), st.integers(1, 9))
def test_the_scores_of_states(seed, count, width, states):
    random = np.random.default_rng(seed)
    frames = random.normal(size=(count, width)).astype(np.float32)
    gaussians = random.normal(size=(30, 2 * width + 1)).astype(np.float32)
    firsts = random.integers(0, 20, states)
    stops = firsts + random.integers(1, 11, states)
    scores = in_numpy_and_every_set(lambda: paths.score_states(frames, gaussians, firsts, stops))
    each = gaussians[:, -1] - ((frames[:, None] * gaussians[:, :width] + gaussians[:, width:-1]) ** 2).sum(axis=2)
    np.testing.assert_allclose(scores[:, 0], each[:, firsts[0] : stops[0]].max(axis=1), rtol=1e-4, atol=1e-4)


@given(SEEDS, st.integers(1, 60), st.integers(1, 40))
def test_forced_and_free_paths(seed, count, places):
    random = np.random.default_rng(seed)
    scores = random.integers(-4, 0, (count, 12)).astype(np.float32)  # with many ties
    jumps = np.array([random.integers(paths.NOWHERE, place) for place in range(places)])
    chain = paths.Chain(random.integers(0, 12, places), jumps, int(random.integers(places)))
    path = in_numpy_and_every_set(lambda: paths.forced_path(scores, chain))
    if count >= places:
        assert path[-1] in (chain.early_end, places - 1) and (np.diff(path) >= 0).all()
    assert len(in_numpy_and_every_set(lambda: paths.free_path(scores, 3, 2.0))) == count
