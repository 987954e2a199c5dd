"""Keeps apart the speakers whose names are equal only by accident: a diariser's labels, numbers and folders."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from speechpack.audio.names import audio_stem
from speechpack.core.errors import Fault
from speechpack.core.split_names import KIND_FOLDER, split_called, without_subdivisions
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.archives import ARCHIVE_NAME
from speechpack.storage.paths import basename, common_folder, dirname

_ROLE = (  # it may be someone else in each recording
    "host|guest|gast|invité|invitado|moderator|presenter|announcer|reporter|interviewer|interviewee|respondent"
    "|participant|researcher|caller|customer|client|agent|operator|doctor|nurse|patient|therapist|teacher|student"
    "|man|woman|male|female|boy|girl|child|mother|father|audience|me|you|them|others?|speaker|voice|person|panelist"
    "|(?-i:CHI|MOT|FAT|INV|PAR|EXP|SIS|BRO|ADU|TEA|STU)"  # CHAT's codes
)
DIARISER_LABEL = re.compile(
    r"(?i:(unknown |unidentified )?[^\W\d_]*[ _-]?#?\d\d?|(speaker[ _-]?)?([a-z]|\d{3})"
    rf"|speaker (one|two|three|four|five|six)|(co-?)?({_ROLE})( speaker| voice)?)"
)
_NUMBERED = re.compile(r"(?i:[^\W\d_]*[ _#-]*\d+|((speaker|spk)[ _-]?)?[a-z])")
_NUMBER_OF_ARCHIVE = re.compile(r"[-_]\d+(?=\.(zip|tar|tgz))")
_FULL_NAME = re.compile(r"[^\W\d_]{2,}[_ ][^\W\d_]{2,}")
_PYANNOTE_LABEL = re.compile(r"SPEAKER_\d\d")
_COUNTED_LABEL = re.compile(r"(?i:(speaker|spk|s)?[ _-]?(\d\d?|[a-z]))")
_RECORDING_COLUMN = re.compile(
    r"(rec(ording)?|episode|video|show|session|meeting|call|conv(ersation)?|dialog(ue)?|interview|podcast|talk|lecture"
    r"|source|src|orig(in|inal)?|parent|youtube|yt)([ _]?(id|name|file|filename|path|audio|url|link|title))?|title"
)
_FIRST_LABEL = re.compile(r"(?i:(speaker|spk)[ _]0+|speaker [1a])|A")
_FIRST_NUMBER, _LAST_NUMBER = re.compile(r"^\d+[-_. ]+(?=[^\W\d])"), re.compile(r"[-_. ]+([^\W\d_]*\d+|[0-9a-f]{6,})$")
_LABEL_ZERO = re.compile(r"(?i:speaker|spk)[ _]0+")
_FROM_NUMBER_ON = re.compile(r"[-_. ]\d+[-_. ].*")
_TIME_IN_LINK = re.compile(r"[?&#](t|start)=[\d.,hms]+$")
_CORPUS_COLUMNS = ("corpus", "dataset", "dataset_name", "source_corpus", "source_dataset")
_FACT = re.compile("corpus|dataset|gender")
_CLIP_S = 30
_MOST_NUMBERS = 4  # a start and an end, each with decimals
_LAYOUTS_OF_CUES = ("timed", "sidecar")
_LAYOUTS_OF_TOOLKITS = ("kaldi", "lhotse", "bliss", "stm")  # whose speakers are meant to hold for a whole corpus
BY_PATHS = "paths"
"""Stands for the layout files whose speakers are in paths, and so are people."""
_OWN_LAYOUTS = ("export", "bundle", BY_PATHS)


def _with_speakers(utterances: Sequence[ListedUtterance]) -> list[ListedUtterance]:
    return [own for own in utterances if own.speaker and not isinstance(own.audio, Fault)]


def keep_labels_apart(
    corpus: Corpus,
    layout: str,
    utterances: Sequence[ListedUtterance],
    marks: Sequence[tuple[ListedUtterance, str]],
    name_of: Callable[[str], str],
) -> None:
    """A diariser numbers the voices of each recording anew.

    ``marks`` are the labels that stood in transcripts, and ``name_of`` names an utterance's file.
    """
    recordings_of = partial(_recordings_of, name_of=name_of, may_be_clips=layout == "timed")
    spoken = _with_speakers(utterances) if corpus.options.speaker_column is None else []
    labelled = _labelled(layout, spoken, recordings_of)
    labelled = list({id(own): own for own in [*labelled, *_take_marks(marks, name_of)]}.values())
    for own, recording in zip(labelled, recordings_of(labelled), strict=True):
        if recording:
            corpus.note("a diariser's label means one person only in its recording, so it is RECORDING/LABEL")
            own.speaker = f"{recording}/{own.speaker}"


def _recordings_of(
    utterances: Sequence[ListedUtterance], name_of: Callable[[str], str], *, may_be_clips: bool
) -> list[str]:
    """Where each was cut from, or "". With ``may_be_clips``, a short file with one cue counts as cut already."""
    recordings, clips = [""] * len(utterances), defaultdict[str, list[int]](list)
    cues = Counter(own.audio for own in utterances if own.is_cut)
    do_columns_vary = len({_recording_in_columns(own) for own in utterances if not own.is_cut}) > 1
    for number, own in enumerate(utterances):
        *folders, _ = (name := name_of(own.path)).split("/")
        is_lone_cue = may_be_clips and folders and cues[own.audio] == 1 and (own.segment.end or 0) <= _CLIP_S
        if own.is_cut and not is_lone_cue:  # unless the owner has sorted the recording into that speaker's folder
            recordings[number] = "" if own.speaker in folders else name
        elif do_columns_vary and (recording := _recording_in_columns(own)):
            clips[recording].append(number)
        else:
            telling = (n for n in folders if n != own.speaker and not KIND_FOLDER.fullmatch(n) and not split_called(n))
            clips["/".join(telling) if isinstance(own.audio, str) else ""].append(number)
    for folder, numbers in clips.items():
        names = [basename(utterances[n].id).replace(utterances[n].speaker or "", "") for n in numbers]
        for number, recording in zip(numbers, _recordings_in(names), strict=True):
            recordings[number] = f"{folder}/{recording}".strip("/")
    return recordings


def _take_marks(marks: Sequence[tuple[ListedUtterance, str]], name_of: Callable[[str], str]) -> list[ListedUtterance]:
    """Make them the speakers, and return those that are yet to be placed.

    If all whole clips have one label, each was diarised alone, and that says less than a folder or a column does.
    """
    were_alone = len({label for own, label in marks if not own.is_cut}) == 1
    taken = []
    for own, label in marks:
        is_by_folder = own.speaker in name_of(own.path).split("/")[:-1]
        if own.is_cut or (not were_alone and (not own.speaker or is_by_folder)):
            own.speaker = label
            taken.append(own)
        elif not own.speaker:
            own.speaker = f"{_recording_in_columns(own) or name_of(own.path)}/{label}"
    return taken


def _labelled(
    layout: str,
    utterances: Sequence[ListedUtterance],
    recordings_of: Callable[[Sequence[ListedUtterance]], list[str]],
) -> list[ListedUtterance]:
    """Those whose speaker is a diariser's label."""
    speakers = {own.speaker or "" for own in utterances}
    certain, possible = (set(filter(form.fullmatch, speakers)) for form in (_PYANNOTE_LABEL, DIARISER_LABEL))
    doubtful = [own for own in utterances if own.speaker in possible and own.speaker not in certain]
    cut = [own for own in doubtful if own.is_cut]
    begins_as_diarised = _FIRST_LABEL.fullmatch(min(possible, default=""))
    if layout == "stm" and len({own.file for own in utterances}) == len({own.audio for own in utterances}) > 1:
        doubtful = cut  # each recording was transcribed alone
    elif layout in _OWN_LAYOUTS or (layout in _LAYOUTS_OF_TOOLKITS and not begins_as_diarised):
        doubtful = []
    elif layout in _LAYOUTS_OF_CUES or _are_counted_anew(cut, [own.audio for own in cut]):
        doubtful = cut
    else:
        is_evident = (begins_as_diarised and "A" not in possible) or all(map(_recording_in_columns, doubtful))
        doubtful = doubtful if is_evident and _are_counted_anew(doubtful, recordings_of(doubtful)) else []
    return [*doubtful, *(own for own in utterances if own.speaker in certain)]


def _are_counted_anew(utterances: Sequence[ListedUtterance], recordings: Sequence[object]) -> bool:
    """Whether several recordings have several labels, and each of those has the first, such as `A` or `spk_0`."""
    by_recording = defaultdict[object, set[str]](set)
    for own, recording in zip(utterances, recordings, strict=True):
        by_recording[recording].add(own.speaker or "")
    dialogues = [labels for labels in by_recording.values() if len(labels) > 1]
    are_labels = all(map(_COUNTED_LABEL.fullmatch, set().union(*dialogues)))
    return len(dialogues) > 1 and are_labels and len(set(map(min, dialogues))) == 1


def _recording_in_columns(utterance: ListedUtterance) -> str:
    """A link to the clip's own file names none."""
    columns = ((key.lower(), _TIME_IN_LINK.sub("", str(value))) for key, value in utterance.extras().items())
    return "/".join(
        value
        for key, value in columns
        if _RECORDING_COLUMN.fullmatch(key) or (key in ("url", "link") and audio_stem(value) != basename(utterance.id))
    )


def _recordings_in(names: list[str]) -> list[str]:
    """The recording that each clip is named after. They are empty unless the names show several.

    >>> _recordings_in(["ep1_0", "ep1_1", "ep2_0"]), _recordings_in(["0_ep1", "1_ep1", "2_ep2"])
    (['ep1', 'ep1', 'ep2'], ['ep1', 'ep1', 'ep2'])
    >>> _recordings_in(["clip_0", "clip_1"]), _recordings_in(["a7", "b9"])
    (['', ''], ['', ''])
    """
    names = [name.strip("-_. ") for name in names]
    ways = [[_FIRST_NUMBER.sub("", name) for name in names]]
    for _ in range(_MOST_NUMBERS):
        ways.append([_LAST_NUMBER.sub("", name) for name in ways[-1]])
    ways.append([_FROM_NUMBER_ON.sub("", name) for name in names])  # a digest or the first words follow the number
    shared = next((way for way in ways if way != names and 3 * len(set(way)) <= 2 * len(names)), [])
    return shared if len(set(shared)) > 1 else [""] * len(names)


def keep_corpora_apart(corpus: Corpus, layout: str, utterances: Sequence[ListedUtterance]) -> None:
    """A folder of corpora may have a speaker `1` in each, and a folder's name may come again under another parent."""
    if corpus.options.speaker_column is not None or layout == BY_PATHS:
        return
    spoken = _with_speakers(utterances)
    has_folders = len({dirname(own.file) for own in spoken}) > 1
    are_diarised = any(map(_LABEL_ZERO.fullmatch, {own.speaker or "" for own in spoken}))
    home_of = partial(_home_of, corpus, is_by_folder=layout in _LAYOUTS_OF_CUES, are_diarised=are_diarised)
    by_folder = (home_of(own) if has_folders else "" for own in spoken)
    homes = [by_columns or folder for by_columns, folder in zip(_homes_in_columns(spoken), by_folder, strict=True)]
    firsts: dict[str | None, str] = {}
    pairs = [(own, home) for own, home in zip(spoken, homes, strict=True) if home]
    namesakes = {own.speaker for own, home in pairs if firsts.setdefault(own.speaker, home) != home}
    for own, home in (pair for pair in pairs if pair[0].speaker in namesakes):
        what = "speakers of one name in different folders or corpora are taken for different people"
        corpus.note(f"{what}, so each is PLACE/NAME (if they are not, give `--speaker-column speaker`)")
        own.speaker = f"{home}/{own.speaker}"


def _homes_in_columns(utterances: Sequence[ListedUtterance]) -> list[str]:
    """For a numbered speaker, the corpus in its row. Else a speaker's source or list, if two differ on its gender."""
    numbered = set(filter(_NUMBERED.fullmatch, {own.speaker or "" for own in utterances}))
    corpora, sources, genders = [], [], defaultdict[str | None, dict[str, str]](dict)
    for own in utterances:
        columns = own.extras() if own.extra and _FACT.search(own.extra) else {}
        named = (str(columns[name]) for name in _CORPUS_COLUMNS if name in columns and own.speaker in numbered)
        corpora.append(without_subdivisions(named) if columns else "")
        sources.append(str(columns.get("source") or dirname(own.file) or own.file.partition(".")[0]) if columns else "")
        if gender := str(columns.get("gender", "")).lower()[:1]:
            genders[own.speaker].setdefault(sources[-1], gender)
    contested = {speaker for speaker, by_source in genders.items() if {"f", "m"} <= set(by_source.values())}
    rows = zip(utterances, corpora, sources, strict=True)
    return [corpus or (source if own.speaker in contested else "") for own, corpus, source in rows]


def _home_of(corpus: Corpus, utterance: ListedUtterance, *, is_by_folder: bool, are_diarised: bool) -> str:
    """The folder outside which a speaker's name may mean someone else. It is empty if there is none."""
    speaker, folder = utterance.speaker or "", dirname(utterance.file)
    folders, is_label = folder.split("/"), _NUMBERED.fullmatch(speaker)
    if speaker in folders and is_by_folder and not _FULL_NAME.fullmatch(speaker):
        folders = folders[: folders.index(speaker)]
    elif speaker in folders or not is_label:
        return ""
    else:  # the folder that holds both the list and its audio
        audio = corpus.tree.relative(utterance.path) or ""
        folders = common_folder({f"{folder}/", f"{dirname(audio)}/"}).split("/")
    names = (ARCHIVE_NAME.sub("", _NUMBER_OF_ARCHIVE.sub("", own)) for own in folders)
    telling = [own for own in names if not KIND_FOLDER.fullmatch(own) and not split_called(own)]
    return "/".join(telling) if are_diarised and is_label else without_subdivisions(telling)
