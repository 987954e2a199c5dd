"""What each trainer needs of a corpus, and what to tell it."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from speechpack.storage.paths import quoted

Column: TypeAlias = Literal["audio", "text", "speaker", "language"]


class Written(NamedTuple):
    """What a trainer's settings are made from. Paths are absolute."""

    folder: str
    name: str
    train: str
    dev: str | None
    rate: int
    speakers: int
    language: str | None
    digest: str
    """It changes with any file of the export."""


@dataclass(frozen=True, kw_only=True)
class Trainer:
    title: str
    rate: int
    usage: Callable[[Written], Iterator[str]]
    columns: tuple[Column, ...] = ()
    """Those of its lists, between pipes. Without any, it takes a Kaldi folder for each part."""
    header: tuple[str, ...] = ()
    is_csv: bool = False
    """Whether quotes enclose cells."""
    lists: tuple[str, str] = ("metadata.csv", "metadata_{}.csv")
    """The name of the list to train on, and that of any other part's."""
    audio: str = "{folder}/wavs/{key}.wav"
    speakers: Literal["names", "numbers"] = "names"
    omits_lone_speaker: bool = False
    needs_dev: bool = False
    languages: Mapping[str, str] | None = None
    """Its own code for each language that it has."""
    takes_ipa: bool = False
    sure_symbols: str | None = None
    """A pattern for those that its pretrained table is known to have."""
    passes_over_s: float = 0
    """It does not use a shorter clip, which does no harm. One outside the limits below would."""
    least_s: float = 0
    most_s: float = float("inf")
    least_samples: int = 0
    most_characters: int | None = None


def _piper(own: Written) -> Iterator[str]:
    flags = {
        "data.voice_name": own.name,
        "data.csv_path": own.train,
        "data.audio_dir": f"{own.folder}/wavs",
        "data.espeak_voice": own.language or "LANGUAGE",
        # Piper knows a cached clip only by its line's number and text.
        "data.cache_dir": f"{own.folder}/cache-{own.digest}",
        "data.config_path": f"{own.folder}/{own.name}.onnx.json",
        "model.sample_rate": own.rate,
        "model.num_speakers": own.speakers,
    }
    yield "python -m piper.train fit " + " ".join(f"--{flag} {quoted(str(value))}" for flag, value in flags.items())


def _settings(values: Mapping[str, object], form: str = "{}: {}") -> Iterator[str]:
    """JSON's values are YAML's and Python's too."""
    return (form.format(key, json.dumps(own, ensure_ascii=False)) for key, own in values.items() if own is not None)


def _coqui(own: Written) -> Iterator[str]:
    language = own.language and own.language.partition("-")[0].replace("cmn", "zh-cn")
    values = {"formatter": "coqui", "path": own.folder, "meta_file_train": own.train, "meta_file_val": own.dev}
    yield f"dataset = BaseDatasetConfig({', '.join(_settings(values | {'language': language}, '{}={}'))})"
    yield f"config.datasets, config.audio.sample_rate = [dataset], {own.rate}"
    if own.speakers > 1:
        yield "config.use_speaker_embedding = True"


def _f5(own: Written) -> Iterator[str]:
    prepared = quoted(f"data/{own.name}_pinyin")
    yield f"python src/f5_tts/train/datasets/prepare_csv_wavs.py {quoted(own.train)} {prepared}"
    yield f"f5-tts_finetune-cli --finetune --dataset_name {quoted(own.name)}"


def _gpt_sovits(own: Written) -> Iterator[str]:
    yield "# In the web interface, under 1A-Dataset formatting:"
    yield f"Text labelling file: {own.train}"
    yield f"Audio dataset folder: {own.folder}/wavs"


def _styletts2(own: Written) -> Iterator[str]:
    yield "# In Configs/config_ft.yml, under data_params:"
    yield from _settings({"train_data": own.train, "val_data": own.dev, "root_path": f"{own.folder}/wavs"})


def _matcha(own: Written) -> Iterator[str]:
    yield "# In configs/data/ljspeech.yaml. Then `matcha-data-stats -i ljspeech.yaml` gives its data_statistics."
    lists = {"train_filelist_path": own.train, "valid_filelist_path": own.dev}
    yield from _settings({**lists, "n_spks": own.speakers, "sample_rate": own.rate, "f_max": min(8000, own.rate // 2)})
    if not (own.language or "").startswith("en"):
        yield "# Its `cleaners` read all text as English, so any other language needs its own."


def _cosyvoice(own: Written) -> Iterator[str]:
    yield "# For CosyVoice 2. Its run.sh has the further steps that versions 1 and 3 need."
    for folder in filter(None, (own.train, own.dev)):
        parquet = quoted(f"{folder}/parquet")
        yield f"mkdir -p {parquet} && python tools/make_parquet_list.py --src_dir {quoted(folder)} --des_dir {parquet}"
    yield "# Give cosyvoice/bin/train.py each parquet/data.list as --train_data and --cv_data, and --onnx_path."


TRAINERS = {
    "piper": Trainer(
        title="Piper",
        rate=22050,
        usage=_piper,
        columns=("audio", "speaker", "text"),
        is_csv=True,
        audio="{key}.wav",
        omits_lone_speaker=True,
        least_samples=8192,
    ),
    "coqui": Trainer(
        title="Coqui",
        rate=22050,
        usage=_coqui,
        columns=("audio", "text", "speaker"),
        header=("audio_file", "text", "speaker_name"),
        is_csv=True,
        audio="wavs/{key}.wav",
    ),
    "f5": Trainer(
        title="F5-TTS",
        rate=24000,
        usage=_f5,
        columns=("audio", "text"),
        header=("audio_file", "text"),
        is_csv=True,
        sure_symbols=r"[ -;=-\]_a-{~“”‘’\u4e00-\u9fff。，！？、]",
        passes_over_s=0.3,
        most_s=30,
    ),
    "gpt-sovits": Trainer(
        title="GPT-SoVITS",
        rate=32000,
        usage=_gpt_sovits,
        columns=("audio", "speaker", "language", "text"),
        lists=("train.list", "{}.list"),
        languages={"cmn": "zh", "zh": "zh", "ja": "ja", "en": "en", "ko": "ko", "yue": "yue"},
        passes_over_s=0.6,
        most_s=54,
    ),
    "styletts2": Trainer(
        title="StyleTTS 2",
        rate=24000,
        usage=_styletts2,
        columns=("audio", "text", "speaker"),
        lists=("train_list.txt", "{}_list.txt"),
        audio="{key}.wav",
        speakers="numbers",
        needs_dev=True,
        takes_ipa=True,
        sure_symbols=r"[ ;:,.!?¡¿—…\"«»“”A-Za-zɐɑɒæβɔɕçðəɚɛɜɡɣɪɫɬɲŋøθœɹɾʁʃʊʌʎʒʔˈˌːʲᵻ\u0329]",
        least_s=0.6,
        most_characters=510,
    ),
    "matcha": Trainer(
        title="Matcha-TTS",
        rate=22050,
        usage=_matcha,
        columns=("audio", "speaker", "text"),
        lists=("train.txt", "{}.txt"),
        speakers="numbers",
        omits_lone_speaker=True,
        needs_dev=True,
        least_samples=1024,
    ),
    "cosyvoice": Trainer(title="CosyVoice", rate=24000, usage=_cosyvoice, needs_dev=True, passes_over_s=1, most_s=30),
}
