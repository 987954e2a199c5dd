"""The cues of a file in any timed format, by the format's name."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from speechpack.core.errors import CorpusError, Fault, Unexplained, some
from speechpack.core.ledger import CUT_OFF
from speechpack.formats.json_files import json_documents
from speechpack.formats.timed import annotations, nist, recognisers, subtitles
from speechpack.formats.timed.cue import UNSPACED, BadCue, Cue, Cues
from speechpack.formats.timed.names import take_names
from speechpack.formats.timed.textgrid import read_textgrid
from speechpack.formats.timed.tiers import tier_by_name
from speechpack.storage.textfiles import TextFile, open_binary
from speechpack.text.sentences import are_sentences, ends_a_sentence

_BREAK_IN_UNSPACED_TEXT = f"(?<={UNSPACED})\n(?={UNSPACED})"  # slow to compile, so that waits until it is used


def _subtitles(read: Callable[[list[str]], Cues], file: TextFile) -> Cues:
    found = read([line.strip() for _, line in file.numbered_lines()])
    cues = [cue for cue in found if isinstance(cue, Cue)]
    take_names(file, cues)
    for cue in cues:
        cue.text = " ".join(re.sub(_BREAK_IN_UNSPACED_TEXT, "", cue.text).split())
    if are_sentences([cue.text for cue in cues]) and not ends_a_sentence(cues[-1].text):
        cues[-1].doubts = (CUT_OFF,) if file.ends_within_a_line() else ()
    if any("voices" in cue.columns for cue in cues):
        file.note("a cue with several voices has no speaker, and its column `voices` names them")
    return found


def json_object(file: TextFile) -> dict[str, Any]:
    values = [value for _, value in islice(json_documents(file), 2)]
    return values[0] if len(values) == 1 and isinstance(values[0], dict) else {}


def is_recognised(file: TextFile) -> bool:
    has_list = any(recognisers.LIST_KEY.search(line) for _, line in file.numbered_lines(strict=False))
    return has_list and recognisers.reader_of(json_object(file)) is not None


def _recognised(file: TextFile) -> Cues:
    found = recognisers.read_recognised(json_object(file))
    take_names(file, [cue for cue in found if isinstance(cue, Cue)])
    return found


def _from_xml(read: Callable[[ElementTree.Element], Any], file: TextFile) -> Any:
    with open_binary(file.location) as binary:
        data = binary.read()
    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise CorpusError(f"{file.path}: XML entities are not expanded; write them out")
    try:
        return read(ElementTree.fromstring(data))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise CorpusError(f"{file.path} is cut short or damaged ({error}); save it again from its editor") from error


def _of_tiers(tiers: list[annotations.ElanTier]) -> Cues:
    cues: Cues = []
    for tier in tiers:
        for cue in tier.cues:
            own = {"tier": tier.name}
            cues.append(
                replace(cue, speaker=tier.participant, columns=own)
                if isinstance(cue, Cue)
                else cue._replace(tier=tier.name)
            )
    return sorted(cues, key=lambda cue: getattr(cue, "start", 0))


def _elan(file: TextFile) -> Cues:
    """The tiers at the top, or below one that is no speech, such as ``ref``. Each person must have just one.

    A tier's own name is its speaker only if all are alike: of one type, and without participants.
    """
    tiers: list[annotations.ElanTier] = _from_xml(annotations.read_elan, file)
    kinds = {tier.name: tier_by_name(tier.name) for tier in tiers}
    silent = {tier.name for tier in tiers if not tier.parent and (not tier.cues or kinds[tier.name].content == "other")}
    spoken = [
        tier
        for tier in tiers
        if tier.cues and (kind := kinds[tier.name]).content == "turns"
        if not tier.parent or (tier.parent in silent and kind.speaker != tier.name)
    ]
    has_nobodys = any(not tier.participant and kinds[tier.name].speaker in (None, tier.name) for tier in spoken)
    are_unlike = has_nobodys and len({(bool(tier.participant), tier.type) for tier in spoken}) > 1
    spoken = [tier._replace(participant=tier.participant or kinds[tier.name].speaker) for tier in spoken]
    has_twice = len({tier.participant for tier in spoken}) < len(spoken)
    if are_unlike or has_twice or (not spoken and any(own.cues for own in tiers)):
        names = some((repr(tier.name) for tier in spoken or tiers), 12)
        raise Unexplained(f"{file.name}: nothing shows which of the tiers {names} are speech", file.name)
    return _of_tiers(spoken)


def _all_tiers(file: TextFile) -> Cues:
    if not file.path.lower().endswith(".textgrid"):
        return _of_tiers(_from_xml(annotations.read_elan, file))
    try:
        tiers = read_textgrid(file.location, file.encoding)
    except Fault as fault:
        return [BadCue(0, fault.detail, fault.reason)]
    filled = [(name, interval) for name, own in tiers.items() for interval in own if interval.label]
    return [Cue(number, *interval, columns={"tier": name}) for number, (name, interval) in enumerate(filled, start=1)]


def _chat(file: TextFile) -> Cues:
    return annotations.read_chat([line for _, line in file.numbered_lines()])


def _nist(read: Callable[..., nist.ByTrack], file: TextFile) -> Cues:
    tracks = read(file.lines())
    for (recording, channel), cues in tracks.items():
        for cue in (cue for cue in cues if isinstance(cue, Cue)):
            cue.columns |= {"recording": recording} | ({"channel": channel} if channel in ("A", "B") else {})
    return [cue for cues in tracks.values() for cue in cues]


CUE_READERS: dict[str, Callable[[TextFile], Cues]] = {
    **dict.fromkeys(("srt", "vtt"), partial(_subtitles, subtitles.read_subrip)),
    **dict.fromkeys(("ass", "ssa"), partial(_subtitles, subtitles.read_ass)),
    "sbv": partial(_subtitles, subtitles.read_sbv),
    "lrc": partial(_subtitles, subtitles.read_lrc),
    **dict.fromkeys(("whisper", "deepgram", "assemblyai", "aws", "google"), _recognised),
    **dict.fromkeys(("eaf", "elan"), _elan),
    **dict.fromkeys(("trs", "transcriber"), partial(_from_xml, annotations.read_transcriber)),
    **dict.fromkeys(("cha", "chat"), _chat),
    **dict.fromkeys(("tiers", "textgrid"), _all_tiers),
    "rttm": partial(_nist, nist.read_rttm),
    "ctm": partial(_nist, partial(nist.read_ctm, turns={})),
}
"""By the names that a layout file's ``format`` takes. A file's suffix is one of them."""
