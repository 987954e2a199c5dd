"""The findings of ``--listen self``, which learns from the bundle itself."""

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.commands.inspect.findings import Finding
from speechpack.commands.inspect.report import ListeningReport
from speechpack.core.errors import some
from speechpack.listening.learned.explanations import LIMITS, describe_misfit, describe_power, why_not_learn
from speechpack.listening.learned.judge import Judge
from speechpack.listening.learned.speech import Speech, speech_of
from speechpack.listening.learned.transcripts import Transcripts
from speechpack.listening.learned.verdicts import Verdicts, judge_texts, judgeable
from speechpack.listening.learned.voices import judge_voices

_MOST_NAMESAKES = 50


def listen_to_itself(
    bundle: BundleReader, transcripts: Transcripts, progress: bool, notes: list[str]
) -> tuple[list[Finding], ListeningReport]:
    report = ListeningReport(units=transcripts.kind, minutes=0, limit=None, swaps_found=None, words_found=None)
    with speech_of(bundle, progress) as speech:
        findings = _voice_findings(bundle, speech)
        if obstacle := why_not_learn(speech, transcripts):
            return [*findings, _cannot(obstacle)], report
        judge = Judge(speech, transcripts, progress)
        verdicts = judge_texts(judge, progress)
    report["minutes"] = round(judge.learned_s / 60, 1)
    if not verdicts.can_judge:
        return [*findings, _cannot(verdicts.obstacle)], report
    report["limit"], report["swaps_found"] = round(verdicts.limit, 2), round(verdicts.swaps_found, 3)
    report["words_found"] = verdicts.words_found and round(verdicts.words_found, 3)
    notes.append(describe_power(judge, verdicts))
    if unjudged := sorted(set(range(len(bundle))) - set(judgeable(judge).tolist()) - verdicts.wrong.keys()):
        ids = some((repr(bundle.id_of(index)) for index in unjudged), 10)
        over = f"they are over the limits of {LIMITS}"
        why = f"no word of theirs has a sure reading, or {over}"
        notes.append(f"{len(unjudged)} utterances were not compared, since {why}: {ids}")
    run_of = {index: run for run in verdicts.runs for index in run}
    found = (_text_finding(bundle, judge, verdicts, index, run_of.get(index)) for index in verdicts.wrong)
    return [*findings, *found], report


def _cannot(obstacle: str) -> Finding:
    return Finding(None, "wrong_text", f"it cannot learn from this corpus, so no transcript is flagged: {obstacle}", 0)


def _text_finding(bundle: BundleReader, judge: Judge, verdicts: Verdicts, index: int, run: list[int] | None) -> Finding:
    misfit, words = verdicts.wrong[index], judge.transcripts.words(index)
    parts = [describe_misfit(bundle, judge, verdicts, index)]
    if run:
        parts.insert(0, f"{len(run)} lines are shifted, from {bundle.id_of(run[0])!r} to {bundle.id_of(run[-1])!r}")
    severity = 4 if run else 1.5 + float(np.log(np.clip(misfit.score / max(verdicts.limit, 1), 1, 12)))
    place = {"word": words[max(misfit.word, 0)].text, "time_s": round(judge.speech.start_of(misfit.first_frame), 2)}
    return Finding(index, "shifted_text" if run else "wrong_text", "; ".join(parts), severity, facts=place)


def _voice_findings(bundle: BundleReader, speech: Speech) -> list[Finding]:
    speakers = list(bundle.texts("speaker") or [""] * len(bundle))
    names = dict(zip(speech.speakers.tolist(), speakers, strict=True))
    voices, findings = judge_voices(speech, np.array(list(map(bool, speakers)))), []
    for index, (severity, other) in voices.others.items():
        own = f"the other clips of {speakers[index]!r}" if speakers[index] else "the other clips"
        detail = f"its voice or microphone is unlike {own}" + ("" if other is None else f", and like {names[other]!r}")
        facts = {} if other is None else {"sounds_like": names[other]}
        findings.append(Finding(index, "other_voice", detail, 1.5 + min(float(np.log(severity)), 1), facts=facts))
    for first, second in voices.namesakes[:_MOST_NAMESAKES]:
        findings.append(Finding(None, "other_voice", f"{names[first]!r} and {names[second]!r} seem to be one voice", 0))
    if (more := len(voices.namesakes) - _MOST_NAMESAKES) > 0:
        findings.append(Finding(None, "other_voice", f"{more} more pairs of names seem to be one voice", 0))
    return findings
