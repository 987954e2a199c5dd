"""`segment` with real models, on real speech."""

import difflib
import json
import os
from pathlib import Path

import numpy as np
import pytest
from helpers import RATE, reasons, run, write, write_audio
from long_recordings import (
    ASTERISK,
    asterisk_texts,
    errors,
    example_clips,
    example_texts,
    holds_just,
    join,
    rows_of,
    spans_of,
)

import speechpack

pytestmark = pytest.mark.heavy

CTC, WHISPER = "facebook/wav2vec2-base-960h", "openai/whisper-tiny"
READ = ["conf-getpin", "vm-delete", "vm-tooshort", "conf-extended", "vm-advopts", "dir-nomatch", "agent-pass"]


def prompts(*names):
    return [ASTERISK / f"{name}.wav" for name in names]


@pytest.mark.parametrize("snr_db", [50, 10])
def test_silero_keeps_out_of_speech_also_in_noise(tmp_path, snr_db):
    paths = [path for path in sorted(ASTERISK.glob("*.wav")) if 24e3 < path.stat().st_size < 16e4]
    joined = join(np.random.default_rng(snr_db).choice(paths, 50), snr_db=snr_db)
    report = speechpack.segment(write_audio(tmp_path / "talk.wav", joined.samples), tmp_path / "list.tsv")
    inside, lost = errors(joined, spans_of(tmp_path / "list.tsv"))
    assert report["vad"] == "silero" and report["segments"] >= 45 and inside <= 0.03 and lost <= 0.01


@pytest.mark.parametrize("snr_db", [50, 20])
def test_a_book_with_unread_lines_and_unscripted_speech(tmp_path, snr_db):
    texts = asterisk_texts()
    joined = join(prompts("vm-goodbye", *READ[:4], "conf-full", *READ[4:]), pauses=(0.3, 0.9), snr_db=snr_db)
    script = ["conf-locked", *READ[:2], "vm-undelete", "conf-hasleft", *READ[2:], "agent-user"]
    write(tmp_path / "book.txt", "\n".join(texts[name] for name in script))
    report = speechpack.segment(write_audio(tmp_path / "book.wav", joined.samples), tmp_path / "list.tsv", align=CTC)
    assert [row["text"] for row in rows_of(tmp_path / "list.tsv")] == [texts[name] for name in READ]
    for span, clip in zip(spans_of(tmp_path / "list.tsv"), joined.clips[1:5] + joined.clips[6:], strict=True):
        assert holds_just(span, clip, joined.clips)
    assert {line["line"] for line in report["unread"]} == {n for n, name in enumerate(script, 1) if name not in READ}
    assert [speech["start"] for speech in report["unscripted"]] == pytest.approx(
        [joined.clips[n][0] for n in (0, 5)], abs=0.3
    )


def test_wrong_empty_and_missing_scripts(tmp_path):
    samples, texts = join(example_clips()[1:3]).samples, asterisk_texts()
    scripts = {"right": "\n".join(example_texts()), "wrong": "\n".join(texts[name] for name in READ), "empty": "\n"}
    for name in [*scripts, "missing"]:
        write_audio(tmp_path / f"book/{name}.wav", samples)
    write_audio(tmp_path / "book/silent.wav", np.zeros(2 * RATE))
    for name, script in (scripts | {"silent": "Some words."}).items():
        write(tmp_path / f"book/{name}.txt", script)
    report = speechpack.segment(tmp_path / "book", tmp_path / "list.tsv", align=CTC)
    expected = {
        "wrong": "wrong_script",
        "empty": "empty_script",
        "missing": "missing_transcript",
        "silent": "no_speech",
    }
    assert (report["segments"], reasons(report)) == (2, expected)
    assert (
        "script is its own"
        in run("segment", tmp_path / "book/wrong.wav", "-o", tmp_path / "no.tsv", "--align", CTC, code=1).stderr
    )


@pytest.mark.parametrize(("model", "language"), [(WHISPER, None), (WHISPER, "English"), (CTC, None)])
def test_each_segment_gets_its_own_text(tmp_path, model, language):
    talk = write_audio(tmp_path / "talk.ogg", join(example_clips()).samples)
    speechpack.segment(talk, tmp_path / "list.tsv", transcribe=model, language=language, device="cpu")
    speechpack.prepare(tmp_path / "list.tsv", tmp_path / "out.h5")
    for utterance, text in zip(speechpack.open(tmp_path / "out.h5"), example_texts(), strict=True):
        assert difflib.SequenceMatcher(None, utterance.transcript.lower(), text).ratio() > 0.8
        assert 0.3 < float(utterance.extra["score"]) <= 1


def test_a_model_in_a_folder_with_subwords_and_another_frame_rate(tmp_path):
    import tokenizers
    import transformers

    from speechpack.listening.models import CtcModel, Pretrained

    pieces = tokenizers.SentencePieceBPETokenizer()
    pieces.train_from_iterator(example_texts(), vocab_size=80, special_tokens=["<unk>"], show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, unk_token="<unk>", pad_token="<pad>"
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    config = transformers.HubertConfig(
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        conv_dim=[8] * 7,
        conv_stride=[5, 4, 4, 4, 2, 2, 2],
        **sizes,
    )
    for part in (transformers.HubertForCTC(config), tokenizer, transformers.Wav2Vec2FeatureExtractor()):
        part.save_pretrained(tmp_path)
    model = CtcModel(Pretrained(str(tmp_path), None))
    emissions = model.listen("noise", lambda: [np.random.default_rng(0).normal(0, 0.1, 40 * RATE).astype(np.float32)])
    assert (emissions.frame_ms, len(emissions.frames)) == (160, pytest.approx(250, abs=1))
    assert np.array_equal(model.listen("noise", pytest.fail).frames, emissions.frames)
    heard_again = []
    for path in Path(os.environ["SPEECHPACK_CACHE"], "heard").iterdir():
        if path.stat().st_size == emissions.frames.nbytes + 16:
            write(path.with_suffix(".cut"), path.read_bytes()[:-500]).replace(path)
    model.listen("noise", lambda: heard_again.append(True) or [np.zeros(RATE, np.float32)])
    assert heard_again
    tokens = [token for word in model.speller.words("He was ill-disposed!") for token in word.tokens]
    assert (
        "".join(emissions.spellings[token] for token in tokens).replace(" ", "") == "hewasilldisposed"
        and len(tokens) < 16
    )

    transformers.HubertModel(config).save_pretrained(tmp_path)
    with pytest.raises(speechpack.SpeechpackError, match="never trained to write text"):
        CtcModel(Pretrained(str(tmp_path), None))


def test_a_model_with_adapters_takes_that_of_the_language(tmp_path):
    import transformers
    from safetensors.torch import save_file

    from speechpack.listening.models import CtcModel, Pretrained

    letters = {"eng": "abc", "deu": "äöüß"}
    tables = {code: {own: n for n, own in enumerate(["<pad>", "<unk>", "|", *text])} for code, text in letters.items()}
    vocabulary = str(write(tmp_path / "vocab.json", json.dumps(tables)))
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    for code in ("deu", "eng"):
        config = transformers.Wav2Vec2Config(
            vocab_size=len(tables[code]), conv_dim=[8] * 7, adapter_attn_dim=2, do_stable_layer_norm=True, **sizes
        )
        model = transformers.Wav2Vec2ForCTC(config)
        model.lm_head.bias.data[-1] = 100
        save_file(
            {key: own.detach() for key, own in model._get_adapters().items()}, tmp_path / f"adapter.{code}.safetensors"
        )
    tokenizer = transformers.Wav2Vec2CTCTokenizer(vocabulary, target_lang="eng", bos_token=None, eos_token=None)
    for part in (model, tokenizer, transformers.Wav2Vec2FeatureExtractor()):
        part.save_pretrained(tmp_path)
    for language, text in {"de": "ß", "eng": "c"}.items():
        assert CtcModel(Pretrained(str(tmp_path), None), language).transcribe([np.zeros(RATE)])[0].text == text
    with pytest.raises(speechpack.UsageError, match="each of 2 languages"):
        CtcModel(Pretrained(str(tmp_path), None))


def test_a_text_that_whisper_cannot_finish_is_not_listed(tmp_path, monkeypatch):
    monkeypatch.setattr("speechpack.listening.models._MAX_TOKENS", 12)
    for name, path in {"short": ASTERISK / "vm-goodbye.wav", "long": example_clips()[0]}.items():
        write(tmp_path / f"c/{name}.wav", path.read_bytes())
    report = speechpack.segment(tmp_path / "c", tmp_path / "l.tsv", transcribe=WHISPER, language="en", min_duration=0.3)
    assert list(reasons(report).values()) == ["unfinished_text"] and len(rows_of(tmp_path / "l.tsv")) == 1


def test_a_models_own_code_is_never_run_and_a_wrong_kind_is_refused(tmp_path):
    talk = write_audio(tmp_path / "talk.wav")
    write(tmp_path / "model/config.json", json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    write(tmp_path / "model/own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    cases = [
        ({"align": tmp_path / "model"}, "code of its own"),
        ({"align": WHISPER}, "name a CTC model"),
        ({"align": CTC, "device": "abacus"}, "try cpu"),
        ({"transcribe": WHISPER, "max_duration": 40}, "only 30 s"),
        ({"transcribe": WHISPER, "language": "xx"}, "lacks it"),
    ]
    for options, message in cases:
        with pytest.raises(speechpack.SpeechpackError, match=message):
            speechpack.segment(talk, tmp_path / "list.tsv", **options)
    assert not (tmp_path / "ran").exists()
