"""Lists a corpus: its checked utterances in order of id, and a ledger of everything else."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from speechpack.audio.names import clean_path, without_audio_suffix
from speechpack.audio.recording import length_at
from speechpack.core.errors import CorpusError, DamagedFile, Fault, UsageError, hint, option, some
from speechpack.core.ledger import CHOSEN, OF_DECISIONS, WHOLE_CORPUS, Entry, Ledger, storable
from speechpack.core.limits import check_id, check_text
from speechpack.core.split_names import is_held_out, is_training
from speechpack.core.where import NAMES, Condition, Row
from speechpack.corpus.channels import choose_channels, take_sides_of_speakers, with_several_sides
from speechpack.corpus.checks import check_reading, check_stated_reading
from speechpack.corpus.damage import Loss, cut_lists, emptied_lists, estimate_losses, report_damage
from speechpack.corpus.doubts import Doubts, doubt_copies, doubt_shared_audio
from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts import Detected, Layout
from speechpack.corpus.manifest import Manifest
from speechpack.corpus.marks import remove_marks
from speechpack.corpus.matcher import Matcher
from speechpack.corpus.record import AudioName, ListedUtterance
from speechpack.corpus.speakers import keep_corpora_apart, keep_labels_apart
from speechpack.corpus.times import apply_times, doubt_other_recordings, end_last_cues
from speechpack.corpus.tree import Tree
from speechpack.formats.tables.spreadsheets import SPREADSHEET_ERROR
from speechpack.storage.archives import ARCHIVE_NAME
from speechpack.storage.locations import Location
from speechpack.storage.paths import basename, common_folder, dirname, nfc
from speechpack.storage.system import is_rooted
from speechpack.text.sentences import sentence_key


def report_closed_archives(corpus: Corpus, ledger: Ledger) -> None:
    """An archive beside audio that is unpacked is usually its download, if it is named like one of its folders."""
    closed = [corpus.name(path) for path in corpus.closed_archives if path not in corpus.explained]
    if not closed:
        return
    what = f"{some(closed, 3)} lie beside other audio, and were not read"
    folders = {basename(corpus.tree.root), *map(basename, corpus.tree.audio_folders)}
    are_unpacked = all(ARCHIVE_NAME.sub("", basename(name)) in folders for name in closed)
    if not are_unpacked or any(not u.transcript or isinstance(u.audio, Fault) for u in corpus.listed):
        advice = "if they hold more of the corpus, unpack them too. For shards, --layout webdataset reads them"
        ledger.warn(WHOLE_CORPUS, "unread_archives", f"{what}; {advice}")
    else:
        corpus.note(what)


_NOT_FOUND = Fault, AudioName
_COLUMN_OPTIONS = ("id_column", "text_column", "speaker_column", "audio_column")
_READING_OPTIONS = ("separator", "quoting", *_COLUMN_OPTIONS, "subtitles", "time_unit")
_PADDING_S = 0.15  # more than a codec adds


@dataclass(frozen=True)
class Subset:
    """The user's options for selecting and correcting utterances."""

    speakers: Collection[str] = ()
    speaker_prefix: int | None = None
    limit: int | None = None
    where: Condition | None = None
    decide: Callable[[list[ListedUtterance], "Roots", Ledger], None] | None = None
    """Applies the owner's decisions to all that is listed, once its audio is found."""
    given_columns: Collection[str] = ()
    """Those that ``--columns`` ever gave. A condition may name them even if no listed clip has a value."""
    allowed: Collection[str] = ()
    """The doubts that leave nothing out."""


@dataclass(frozen=True)
class Roots:
    """The folders that audio names are relative to: the audio root, or the common folder of files outside it."""

    inside: tuple[str, ...]
    outside: str

    def name(self, path: str) -> str:
        for root in self.inside:
            if path.startswith(root):
                return nfc(path[len(root) :])
        return nfc(path.removeprefix(self.outside))

    def recording(self, path: str) -> str:
        return without_audio_suffix(self.name(path))


@dataclass
class Listing:
    """A corpus's usable utterances, with the ledger of those that were skipped."""

    layout: str
    listed: int
    manifest: Manifest
    """In order of id."""
    ledger: Ledger
    roots: Roots
    corpus: Corpus
    doubts: Doubts
    unseen: Counter[str]
    """By reason, about how many utterances were lost without being listed."""
    where: Condition | None = None
    """If it asks for durations, it is yet to be applied."""
    has_transcripts: bool = True
    """Whether the corpus has any of its own."""
    lists: Sequence[str] = ()
    """The names of the lists that were found in the corpus, and read."""
    missing_shards: Collection[str] = ()
    """Their names, unless that is allowed."""
    draft: Sequence[str] = ()
    """If most rows have failed, the lines that help to state another reading."""
    has_parts: bool = False
    """Whether its splits are the parts that ``split`` made."""
    origins: dict[str, list[str]] = field(default_factory=dict)
    """If it is a bundle, the places of those that it was split or copied from."""

    def claim(self, folders: Iterable[Tree]) -> None:
        """Remove paired audio that lies inside the corpus from the unlisted files."""
        inside = (self.corpus.tree.relative(folder.root) for folder in folders)
        prefixes = tuple(f"{path}/" for path in inside if path)
        self.ledger.unlisted = [path for path in self.ledger.unlisted if not path.startswith(prefixes)]

    def skip_entry(self, utterance: ListedUtterance, fault: Fault) -> Entry:
        """The ledger entry for an utterance that is skipped, with the location of its audio."""
        where = dict.fromkeys([utterance.origin, self.roots.name(utterance.path)])
        return Entry(utterance.id, fault.reason, f"{', '.join(where)}: {fault.detail}")


def list_as(corpus: Corpus, detected: Detected, subset: Subset, *, root_first: bool, is_chosen: bool) -> Listing:
    """List a corpus in a known layout."""
    layout, ledger = detected.layout, Ledger()
    lists = layout.choose(corpus, list(detected.lists))
    name, utterances = layout.name, _read(corpus, layout, lists)
    like = layout.like or name
    _refuse_unused_options(corpus, layout)
    utterances += report_damage(corpus, lists, ledger)
    if not utterances:
        raise CorpusError(f"{some(lists)}: no utterances are listed; check that this is the right corpus")
    roots = _find_audio(utterances, corpus, root_first)
    if like == "timed":
        end_last_cues(corpus, utterances)
    _prefix_colliding_ids(utterances, corpus)
    ledger.unlisted = corpus.tree.unused(chain(_paths_of(utterances), corpus.explained)) + corpus.unlisted
    keep_labels_apart(corpus, like, utterances, remove_marks(corpus, utterances), roots.recording)
    if corpus.tree.passed_over:
        corpus.note(
            f"not read, since `export` or `align` wrote them inside their corpus: {some(corpus.tree.passed_over)}"
        )
    if corpus.tree.unreadable:
        detail = f"these folders could not be read: {some(corpus.tree.unreadable)}; check their permissions"
        ledger.warn(WHOLE_CORPUS, "unreadable", detail)
    report_closed_archives(corpus, ledger)
    losses = [*estimate_losses(corpus, utterances, ledger), *emptied_lists(corpus, lists, ledger)]
    if layout.is_stated:
        check_stated_reading(corpus, like, ledger)
    elif not (is_chosen and name == "audio"):
        read_files = {*map(corpus.name, lists), *(utterance.file for utterance in utterances)}
        check_reading(corpus, name, like, read_files, ledger, is_chosen=is_chosen)
        keep_corpora_apart(corpus, like, utterances)
    losses += cut_lists(corpus, utterances, ledger)
    for rank, utterance in enumerate(utterances):
        utterance.rank = rank
    has_transcripts = any(utterance.transcript for utterance in utterances)
    if subset.decide:
        subset.decide(utterances, roots, ledger)
    doubt_copies(corpus.copies, corpus.options.splits)
    if corpus.options.time_unit != "none":
        doubt_shared_audio(utterances)
    if subset.where:
        columns = {name for utterance in utterances for name in utterance.extras()}.union(subset.given_columns)
        subset.where.check_names([*NAMES, *sorted(columns)])
    _find_official_splits(utterances)
    utterances = _select(utterances, corpus.options.splits, subset)
    selected = {utterance.id for utterance in utterances} if ledger.warnings else set()
    ledger.warnings = [
        entry
        for entry in ledger.warnings
        if entry.id == WHOLE_CORPUS or entry.id in selected or entry.reason in OF_DECISIONS
    ]
    doubts, unseen = Doubts(subset.allowed, ledger), _unseen(losses, corpus.options.splits, subset)
    usable = _check(utterances, subset, doubts)
    found = [] if corpus.given else [corpus.name(path) for path in lists if path != corpus.root]
    missing = {file for loss in losses for file in loss.files if loss.reason not in subset.allowed}
    listing = Listing(name, len(utterances), Manifest.of(usable), ledger, roots, corpus, doubts, unseen, subset.where)
    return replace(listing, has_transcripts=has_transcripts, lists=found, missing_shards=missing)


def _refuse_unused_options(corpus: Corpus, layout: Layout) -> None:
    options, used = corpus.options, corpus.used_options
    if options.speaker_column == "speaker" and any(own.speaker for own in corpus.listed):
        used.add("speaker_column")  # it confirms that equal names are one person
    for name in (name for name in _READING_OPTIONS if getattr(options, name) is not None and name not in used):
        advice = "say it in the layout file" if layout.is_stated else "state the reading in a layout file"
        raise UsageError(
            f"{option(name)} has no effect on this corpus in the layout {layout.name}; leave it out, or {advice}"
        )


def _unseen(losses: Iterable[Loss], splits: Collection[str], subset: Subset) -> Counter[str]:
    """The losses that would have been packed. A run with a limit asks for only a few, and may well get them."""
    unseen = Counter[str]()
    for reason, split, count, _ in losses if subset.limit is None else ():
        if reason not in subset.allowed and (not splits or not split or split in splits):
            unseen[reason] += round(count)
    return +unseen


def locations_by_name(corpus: Corpus, detected: Detected) -> dict[str, Location]:
    """Where each recording is that a corpus lists, by the name that a bundle stores as its source."""
    utterances = _read(corpus, detected.layout, detected.layout.choose(corpus, list(detected.lists)))
    Matcher(corpus).resolve(utterances)
    _locate_members(corpus, utterances)
    roots = _roots(corpus.tree, utterances)
    return {roots.name(u.path): u.location for u in utterances if not isinstance(u.audio, _NOT_FOUND)}


def _read(corpus: Corpus, reader: Layout, lists: list[str]) -> list[ListedUtterance]:
    for path in lists:
        file, before = corpus.name(path), len(corpus.listed)
        try:
            for utterance in reader.read(corpus, path):
                utterance.file = utterance.file or file
                corpus.listed.append(utterance)
        except DamagedFile:
            if len(lists) == 1 or not corpus.archives.indexes:
                raise
            del corpus.listed[before:]  # one shard's list costs only its own utterances
            corpus.damaged.add(path)
    return corpus.listed


def _locate_members(corpus: Corpus, utterances: list[ListedUtterance]) -> None:
    for utterance in utterances if corpus.archives.members else ():
        if isinstance(utterance.audio, str):
            utterance.audio = corpus.archives.locate(utterance.audio) or utterance.audio


def _roots(tree: Tree, utterances: list[ListedUtterance]) -> Roots:
    outside = {f"{dirname(path)}/" for path in _paths_of(utterances) if not path.startswith(tree.prefixes)}
    return Roots(tree.prefixes, common_folder(outside))


def _paths_of(utterances: list[ListedUtterance]) -> Iterator[str]:
    return (u.path for u in utterances if not isinstance(u.audio, _NOT_FOUND))


def _find_audio(utterances: list[ListedUtterance], corpus: Corpus, root_first: bool) -> Roots:
    """Find each utterance's file and segment, and give an id to those that have none."""
    written = [u.audio.name if isinstance(u.audio, AudioName) and not u.id else "" for u in utterances]
    tree, matcher = corpus.tree, Matcher(corpus, root_first=root_first)
    named = [(own, own.audio.name) for own in utterances if isinstance(own.audio, AudioName)] if tree.twins else []
    matcher.resolve(utterances)
    for note in matcher.notes:
        corpus.note(note)
    _locate_members(corpus, utterances)
    for utterance, name in named:
        _refuse_unlike_twins(corpus, utterance, name)
    choose_channels(corpus, utterances)
    apply_times(corpus, utterances)
    doubt_other_recordings(corpus, utterances)
    take_sides_of_speakers(corpus, utterances)
    roots, calls = _roots(tree, utterances), with_several_sides(utterances)
    starting = defaultdict[str, list[object]](list)
    for utterance, name in zip(utterances, written, strict=True):
        if name:
            name = without_audio_suffix(clean_path(name))
            if isinstance(utterance.audio, Fault):
                name = tree.relative(name) or basename(name) if is_rooted(name) else name
            else:
                found = roots.recording(utterance.path)
                if not f"/{found}".endswith(f"/{name}"):
                    is_in_tree = tree.relative(utterance.path) is not None
                    is_relative = not (is_rooted(name) or name.startswith("../") or is_in_tree)
                    name = name if is_relative else found
            segment = utterance.segment
            name += f"-{segment.side}" if calls and segment.side is not None and utterance.audio in calls else ""
            utterance.id = f"{name}_{round(segment.start * 1000):08}" if utterance.is_cut else name
            if utterance.is_cut:  # two people may begin at once
                others, row = starting[utterance.id], (segment.end, utterance.speaker)
                others += [row] * (row not in others)
                utterance.id += f"_{others.index(row) + 1}" if row != others[0] else ""
        utterance.id = nfc(utterance.id) or utterance.origin
    return roots


def _refuse_unlike_twins(corpus: Corpus, utterance: ListedUtterance, name: str) -> None:
    """Files that differ in their suffix alone are one take in several formats, unless their lengths differ."""
    if isinstance(utterance.audio, Fault) or basename(clean_path(name)).lower() == basename(utterance.path).lower():
        return
    files = corpus.tree.twins.get(nfc(without_audio_suffix(corpus.tree.relative(utterance.path) or "")), [])
    twins = (corpus.archives.file(corpus.tree.absolute(file)) for file in files)
    seconds = [length.seconds for twin in twins if (length := length_at(twin, corpus.options.raw_rate))]
    if seconds and max(seconds) - min(seconds) > _PADDING_S + 0.02 * max(seconds):
        detail = f"{some(files)} have its name and differ in length; remove one, or name the file with its suffix"
        utterance.audio = Fault("ambiguous_audio", detail)


def _prefix_colliding_ids(utterances: list[ListedUtterance], corpus: Corpus) -> None:
    """Where lists in different folders use one id for different audio, put the folder before every id."""
    if len({dirname(utterance.file) for utterance in utterances}) < 2:
        return
    first: dict[str, ListedUtterance] = {}
    pairs = ((first.setdefault(u.id, u), u) for u in utterances if not isinstance(u.audio, Fault))
    if any(a.audio != b.audio and dirname(a.file) != dirname(b.file) for a, b in pairs):
        corpus.note("lists in different folders use the same ids, so each id begins with its folder")
        for utterance in utterances:
            if dirname(utterance.file) and utterance.id != utterance.origin:
                utterance.id = nfc(f"{dirname(utterance.file)}/{utterance.id}")


def _find_official_splits(utterances: list[ListedUtterance]) -> None:
    """An utterance that is listed under several splits belongs to one that is held out, or else to one for training."""
    splits = {utterance.split for utterance in utterances}
    if len(splits) < 2:
        return
    ranks = {name: (is_held_out(name or ""), is_training(name or "")) for name in splits}
    best: dict[str, ListedUtterance] = {}
    for utterance in utterances:
        if ranks[utterance.split] > ranks[best.setdefault(utterance.id, utterance).split]:
            best[utterance.id] = utterance
    for own in utterances:
        other = best[own.id]
        if ranks[other.split] > ranks[own.split] and (other.audio, other.segment) == (own.audio, own.segment):
            own.official_split = other.split


def _select(utterances: list[ListedUtterance], splits: Collection[str], subset: Subset) -> list[ListedUtterance]:
    for utterance in utterances:
        if subset.speaker_prefix and utterance.id != utterance.origin:
            utterance.speaker = basename(utterance.id)[: subset.speaker_prefix]
        utterance.speaker = utterance.speaker and sys.intern(nfc(utterance.speaker))
        utterance.split = utterance.split and sys.intern(utterance.split)
    for column, wanted in (("split", set(splits)), ("speaker", set(map(nfc, subset.speakers)))):
        present = {getattr(utterance, column) for utterance in utterances} - {None}
        if missing := wanted - present:
            name = min(missing)
            raise UsageError(f"--{column}: the corpus has no {column} {name!r}; {hint(name, sorted(present))}")
        if wanted:  # malformed lines are kept, because they may belong to the selection
            utterances = [u for u in utterances if (getattr(u, column) or (u.id == u.origin and min(wanted))) in wanted]
    for utterance in utterances:
        if (official := utterance.official_split) is not None:
            if splits and official not in splits and is_training(utterance.split or "") and is_held_out(official):
                utterance.audio = Fault("shares_sound", f"the split {official} has it too")
            utterance.split = official
    return list(islice(utterances, subset.limit))


def as_row(utterance: ListedUtterance, duration: float | None = None) -> Row:
    """What a condition may ask about."""
    own = (utterance.id, utterance.transcript, utterance.speaker, utterance.split, duration)
    return utterance.extras() | dict(zip(NAMES, own, strict=True))


def _check(utterances: list[ListedUtterance], subset: Subset, doubts: Doubts) -> list[ListedUtterance]:
    firsts: dict[str, ListedUtterance] = {}
    ledger = doubts.ledger
    where = subset.where if subset.where and "duration" not in subset.where.names else None  # else headers are needed
    for utterance in utterances:
        try:
            is_dropped = isinstance(utterance.audio, Fault) and utterance.audio.reason in CHOSEN
            if where and not is_dropped and utterance.id != utterance.origin and not where(as_row(utterance)):
                raise Fault("filtered_where", where.why_left_out)
            if isinstance(utterance.audio, Fault):
                raise Fault(utterance.audio.reason, utterance.audio.detail)
            check_id(utterance.id)
            if SPREADSHEET_ERROR.fullmatch(text := utterance.transcript or ""):
                raise Fault("bad_text", f"the transcript is a spreadsheet's error, {text}; type it again")
            for what in ("transcript", "raw_transcript", "speaker", "split"):
                if text := getattr(utterance, what):
                    check_text(text, what)
            if (first := firsts.setdefault(utterance.id, utterance)) is not utterance:
                if _differ(first, utterance):
                    first.doubt(
                        "duplicate_id", f"{utterance.origin} has this id too, and differs; remove the wrong one"
                    )
                raise Fault("duplicate_id", f"{first.origin} has this id already; remove or rename one of them")
            if utterance.raw_transcript == utterance.transcript:
                utterance.raw_transcript = None
        except Fault as fault:
            id = storable(utterance.id[:1000]).replace("\0", "\\0")
            ledger.skip(id, fault.reason, f"{utterance.origin}: {fault.detail}")
    usable = []
    for utterance in map(firsts.__getitem__, sorted(firsts)):
        try:
            for doubt in utterance.doubts:
                doubts.settle(utterance, *doubt)
            usable.append(utterance)
        except Fault as fault:
            ledger.skip(utterance.id, fault.reason, f"{utterance.origin}: {fault.detail}")
    return usable


def _differ(first: ListedUtterance, other: ListedUtterance) -> bool:
    """Whether two rows with one id contradict each other. A cell that one of them lacks does not."""
    texts = {sentence_key(own.transcript) for own in (first, other) if own.transcript}
    speakers = {own.speaker for own in (first, other) if own.speaker}
    return (first.audio, first.segment) != (other.audio, other.segment) or len(texts) > 1 or len(speakers) > 1
