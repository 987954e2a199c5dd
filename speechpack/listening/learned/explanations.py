"""What ``inspect`` and ``align`` say about learning and its verdicts."""

from speechpack.bundle.reader import BundleReader
from speechpack.core.errors import option
from speechpack.listening.learned.judge import LEAST_TRAINING_S, MAX_TRAINING_CLIP_S, Judge, trainable
from speechpack.listening.learned.speech import MAX_CLIP_S, Speech
from speechpack.listening.learned.transcripts import MAX_CHARACTERS, Transcripts
from speechpack.listening.learned.verdicts import Verdicts

LIMITS = f"{MAX_CLIP_S} s and {MAX_CHARACTERS:,} characters"
_LEAST_CLIPS = 20


def why_not_learn(speech: Speech, transcripts: Transcripts) -> str | None:
    """What can be told without trying."""
    if not transcripts.num_words:
        return f"no clip has a transcript within the limits of {LIMITS}"
    if 2 * transcripts.num_numbers > transcripts.num_words:
        return (
            f"most of its words are numbers, which may be read in many ways; give their phones in a {option('lexicon')}"
        )
    if 2 * transcripts.num_sure_words < transcripts.num_words:
        if transcripts.kind == "letters":
            advice = f"give {option('language')} for espeak-ng's phonemes, or a {option('lexicon')}"
            return f"most of its words have no letters that tell their sound; {advice}"
        advice = f"check the {option('lexicon' if transcripts.kind == 'lexicon' else 'language')}"
        return f"most of its words have no known phones; {advice}"
    usable = trainable(speech, transcripts)
    if (seconds := speech.lengths[usable].sum() * speech.frame_s) < LEAST_TRAINING_S or len(usable) < _LEAST_CLIPS:
        what = f"{len(usable)} transcribed clips of up to {MAX_TRAINING_CLIP_S} s, with {seconds:.0f} s in all"
        need = f"it needs {_LEAST_CLIPS} clips and {LEAST_TRAINING_S} s, and does well from about 15 minutes"
        return f"there is too little speech ({what}); {need}"
    return None


def describe_power(judge: Judge, verdicts: Verdicts) -> str:
    learned = f"it learned from {judge.learned_s / 60:.0f} minutes, by {judge.transcripts.kind}"
    words = "" if verdicts.words_found is None else f" and {verdicts.words_found:.0%} of missing or changed words"
    found = f"{verdicts.swaps_found:.0%} of swapped lines{words}"
    alarms = "It aims to flag only 2 or 3 in 100 right lines, and may flag 10 where many lines are wrong"
    return f"{learned}; in trials on this corpus, its limit of {verdicts.limit:.1f} finds {found}. {alarms}"


def describe_misfit(bundle: BundleReader, judge: Judge, verdicts: Verdicts, index: int) -> str:
    misfit, words = verdicts.wrong[index], judge.transcripts.words(index)
    time = f"at {judge.speech.start_of(misfit.first_frame):.1f} s"
    if misfit.word < 0:
        where = "the text is too long to be said in that time"
    elif misfit.is_unwritten:
        where = f"{time}, there is sound near {words[misfit.word].text[:50]!r} that the text lacks"
    else:
        around = " ".join(word.text[:50] for word in words[max(misfit.word - 1, 0) : misfit.word + 2])
        where = f"{time}, the sound does not fit {words[misfit.word].text[:50]!r}" + f", in {around!r}" * (
            len(words) > 1
        )
    if (owner := verdicts.owners.get(index)) is not None:
        return f"it seems to say the text of {bundle.id_of(owner)!r}; {where}"
    if (partner := verdicts.partners.get(index)) is not None:
        return (
            f"{where}; even the text of {bundle.id_of(partner)!r}, which is in doubt too, fits it better than its own"
        )
    return where
