"""What linguists' tools write: ELAN, Transcriber and CHAT."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from speechpack.formats.timed.cue import BadCue, Cue, Cues
from speechpack.formats.timed.times import seconds

_MOST_PARENTS = 10
_NOISE_OR_DOUBT = re.compile(r"\{[^{}]*\}|\(\(|\)\)")  # as in `{laugh} ((yes))`


class ElanTier(NamedTuple):
    name: str
    parent: str | None
    participant: str | None
    type: str | None
    cues: Cues


def read_elan(root: Element) -> list[ElanTier]:
    """An annotation that only refers to another has that one's times. Those with one parent are joined."""
    origin = next((int(own.get("TIME_ORIGIN", 0)) for own in root.iter("MEDIA_DESCRIPTOR")), 0)
    slots = {own.get("TIME_SLOT_ID"): own.get("TIME_VALUE") for own in root.iter("TIME_SLOT")}
    by_id = {own.get("ANNOTATION_ID"): own for own in root.iterfind("TIER/ANNOTATION/*")}
    numbers, tiers = {id: number for number, id in enumerate(by_id, start=1)}, []
    for tier in root.iter("TIER"):
        cues: dict[Element, Cue | BadCue] = {}
        for annotation in tier.iterfind("ANNOTATION/*"):
            text, timed = " ".join((annotation.findtext("ANNOTATION_VALUE") or "").split()), annotation
            for _ in range(_MOST_PARENTS):
                timed = by_id.get(timed.get("ANNOTATION_REF"), timed)
            start, end = slots.get(timed.get("TIME_SLOT_REF1")), slots.get(timed.get("TIME_SLOT_REF2"))
            number = numbers[annotation.get("ANNOTATION_ID")]
            if isinstance(earlier := cues.get(timed), Cue):
                earlier.text = f"{earlier.text} {text}".strip()
            elif text and start and end:
                cues[timed] = Cue(number, (int(start) + origin) / 1000, (int(end) + origin) / 1000, text)
            elif text:
                cues[timed] = BadCue(number, f"the annotation {text[:40]!r} has no times; align it", "bad_segment")
        name, participant = tier.get("TIER_ID", ""), tier.get("PARTICIPANT", "").strip()
        tiers.append(
            ElanTier(
                name, tier.get("PARENT_REF"), participant or None, tier.get("LINGUISTIC_TYPE_REF"), list(cues.values())
            )
        )
    return tiers


def read_transcriber(root: Element) -> Cues:
    """A cue runs from one ``Sync`` to the next. Events and comments are no words."""
    people = {own.get("id"): own for own in root.iter("Speaker")}
    cues: Cues = []
    for turn in root.iter("Turn"):
        ids = turn.get("speaker", "").split()
        for start, end, texts in _stretches(turn):
            voices = [ids[number - 1] for number in texts if 0 < number <= len(ids)] if len(ids) > 1 else ids
            names = [people[id].get("name", id) if id in people else id for id in voices]
            text = _NOISE_OR_DOUBT.sub("", " ".join(texts.values()))
            cue = Cue(len(cues) + 1, start, end, " ".join(text.split()))
            if len(names) == 1:
                gender = people[voices[0]].get("type") if voices[0] in people else None
                cue.speaker, cue.columns["gender"] = names[0], gender if gender in ("male", "female") else None
            elif names:
                cue.doubts = (("overlapping_cue", f"{' and '.join(names)} speak at once in it"),)
            cues += [cue] * bool(cue.text)
    return cues


def _stretches(turn: Element) -> Iterator[tuple[float, float, dict[int, str]]]:
    """Each with the words of its voices, by their numbers in the turn."""
    start, voice, texts = seconds(turn.get("startTime")), 0, {0: turn.text or ""}
    for child in [*turn, Element("Sync", time=turn.get("endTime", ""))]:
        if child.tag == "Sync":
            end = seconds(child.get("time"))
            yield start, end, {number: text for number, text in texts.items() if text.strip()}
            start, voice, texts = end, 0, {}
        elif child.tag == "Who":
            voice = int(child.get("nb", 1))
        texts[voice] = f"{texts.get(voice, '')} {child.tail or ''}"


_TURN = re.compile(r"\*([^\s:]+):\s*(.*)")
_BULLET = re.compile('[\x15\u2022](?:%\\w+:"[^"]*"_)?(\\d{1,10})_(\\d{1,10})-?[\x15\u2022]')
_REPEATED = re.compile(r"(?:<([^<>]*)>|(?<!\S)(\S+)) \[x ([1-9])\]")
_NOT_SAID = re.compile(
    r"\[[^\[\]]*\]|\([\d:.]+\)"  # codes and pauses
    r"|(?<!\S)(?:&=\S+|0[^\W\d]\S*|0(?!\S)|\+[<,+^\"\u2248\u224b](?!\S))"  # events, omitted words and linkers
    r"|\(\w+\)|@[\w:$&+]*|\$\w+|(?<!\S)&[-+~]?(?!\*)"  # omitted sounds, suffixes and prefixes
    "|(?<=\\w)[:^]+|[<>\u2047\u204e\u222c\u25c9\u263a\u2581\u2594\u00a7\u2219\u21d2\u2192\u221e\u2261\u2308-\u230b\u2191-\u2193\u2197\u2198\u21d7\u21d8\u00b0\u2206\u2207\u2248\u224b]"
)
_TERMINATOR = re.compile(r"(?<!\S)\+[/\"!.]*([.?])(?!\S)")
_UNTRANSCRIBED = re.compile(r"(?<!\S)(?:xxx|yyy|www|&\*\S+)(?!\S)")


def read_chat(lines: list[str]) -> Cues:
    """The main tiers, with the words as they were said. A bullet gives the times of the words before it."""
    turns: list[tuple[int, list[str]]] = []
    for number, line in enumerate(lines, start=1):
        if line[:1].isspace() and turns:
            turns[-1][1].append(line.strip())
        elif line:
            turns.append((number, [line.strip()]))
    cues: Cues = []
    for number, parts in turns:
        if turn := _TURN.fullmatch(" ".join(parts)):
            *pieces, rest = _BULLET.split(turn[2])
            for text, start, end in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
                cues.append(cue := Cue(number, int(start) / 1000, int(end) / 1000, _as_said(text), turn[1]))
                if unknown := _UNTRANSCRIBED.search(cue.text):
                    cue.doubts = (("broken_row", f"{unknown[0]!r} marks speech that is not its speaker's words"),)
            if any(map(str.isalnum, _as_said(rest))):
                cues.append(BadCue(number, "its words have no times; link them to the recording", "bad_segment"))
        elif not parts[0].startswith(("@", "%")):
            cues.append(BadCue(number, "expected a line that begins with @, * or %, or with a tab; fix it"))
    return cues


def _as_said(text: str) -> str:
    """
    >>> _as_said("<I want> [/] I goed [: went] &-uh (be)cause (.) no [x 2] 0the ice+cream@c &=laughs +...")
    'I want I goed uh cause no no ice cream .'
    """
    text = _REPEATED.sub(lambda match: " ".join([match[1] or match[2] or ""] * int(match[3])), text)
    text = re.sub(r"(?<!\S)\S+@sl\b", "", text).replace("\u21ab", " ")  # signs, and the marks of a stutter
    text = _NOT_SAID.sub("", _TERMINATOR.sub(r"\1", text))
    return " ".join(re.sub(r"(?<=\w)[+_](?=\w)|[\u201e\u2021]", " ", text).split())
