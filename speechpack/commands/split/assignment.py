"""Gives each utterance its part: the one that it had, else that of the corpus or the user's lists, else a drawn one."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import xxhash

from speechpack.bundle.groups import numbered
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import matching
from speechpack.bundle.shared_sound import holding_held_out_sound, holding_sound_of
from speechpack.bundle.splits import split_names
from speechpack.commands.split import draw
from speechpack.commands.split.grouping import Grouping, crossed
from speechpack.commands.split.memory import LINKING, SHARING, Memory
from speechpack.commands.split.options import SplitOptions
from speechpack.core.arrays import Array
from speechpack.core.errors import WITHOUT, SpeechpackError, UsageError, option, some, with_remedies
from speechpack.core.ledger import EXCLUDED, SET_ASIDE, WHOLE_CORPUS, Entry, Ledger
from speechpack.core.split_names import is_held_out, is_training, not_for_pooling
from speechpack.core.where import Condition
from speechpack.storage.textfiles import Ids, read_ids

_PART_NAME = re.compile(r"\w[\w.+-]{0,99}")
_TRAIN, _NO_PART = draw.NAMES[draw.TRAIN], ""
_GROUPS = {"speaker": "speakers", "text": "sentences", "recording": "recordings"}


class Assignment:
    """Call ``exclude``, and then ``assign``."""

    def __init__(self, bundle: BundleReader, options: SplitOptions, earlier: SplitOptions, memory: Memory) -> None:
        """``earlier`` are the options of the folder's last split."""
        self._earlier = earlier
        self.bundle, self._options, self._memory, self.grouping = bundle, options, memory, Grouping(bundle)
        self.ledger = Ledger()
        """Its skipped entries are the utterances that no part gets."""
        self.training: list[str] = []
        self.lists = memory.lists if options.has_lists else ""
        """The digest of the user's lists."""
        self._names = np.full(len(bundle), _NO_PART, object)
        """Each utterance's part. That of one that is not kept still counts for those that share its sound."""
        self._is_kept, self._is_settled = np.ones(len(bundle), bool), np.zeros(len(bundle), bool)
        self._inherited = np.full(len(bundle), _NO_PART, object)

    def _leave_out(self, is_left: Array, reason: str, detail: str) -> None:
        for index in np.flatnonzero(is_left & self._is_kept).tolist():
            self.ledger.skip(self.bundle.id_of(index), reason, detail)
        self._is_kept &= ~is_left

    def _at(self, indices: Iterable[int]) -> Array:
        chosen = np.zeros(len(self.bundle), bool)
        chosen[np.fromiter(indices, np.intp)] = True
        return chosen

    def _in(self, names: Iterable[str]) -> Array:
        wanted = set(names)
        return np.fromiter(map(wanted.__contains__, self._names), bool, len(self._names))

    def _find(self, ids: Iterable[str], option: str) -> dict[str, int]:
        found = {id: self.bundle.find(id) for id in ids}
        if unknown := [id for id, index in found.items() if index is None]:
            detail = f"{option} names {len(unknown)} ids that the bundle lacks: {some(unknown)}"
            self.ledger.warn(WHOLE_CORPUS, "unknown_ids", detail)
        return {id: index for id, index in found.items() if index is not None}

    def exclude(self, files: Iterable[tuple[str, list[str]]]) -> None:
        """Each file is its name and its ids."""
        repeated = []
        for name, ids in files:
            is_new = {id: self._memory.is_new_exclusion(id, name) for id in ids}
            self._memory.exclude(self._find(filter(is_new.get, ids), "--exclude"), name)
            repeated += [id for id in ids if not is_new[id]]
        self._leave_out(self._at(self._memory.excluded), EXCLUDED, "it is in the list given to --exclude")
        if kept := [id for id in repeated if (index := self.bundle.find(id)) is not None and self._is_kept[index]]:
            why = "a later `keep` has overruled them or they now name other clips"
            anew = "To decide anew, drop those clips with the bundle's --corrections"
            detail = f"{len(kept)} ids of --exclude are old and change nothing, since {why}: {some(kept)}. {anew}"
            self.ledger.warn(WHOLE_CORPUS, "old_decisions", detail)
        for id in (id for id in self._memory.set_aside if self._is_kept[self.bundle.index(id)]):
            self.ledger.warn(id, SET_ASIDE, "a clip with its id or words was excluded, but that sound is gone")
        if self._options.where:
            condition = Condition(self._options.where)
            self._leave_out(~self._at(matching(self.bundle, condition)), "filtered_where", condition.why_left_out)
            self.ledger.warnings += [Entry(WHOLE_CORPUS, "missing_values", remark) for remark in condition.remarks()]
        if not self._is_kept.any():
            raise SpeechpackError(f"{'--where and ' * bool(self._options.where)}--exclude leaves no utterances")

    def assign(self, lists: Mapping[str, Ids], *, knows_train: bool) -> dict[str, Array]:
        """Each part's utterances, the training parts first.

        Unless it ``knows_train``, any utterance that seems new may have been trained on, and is not drawn.
        """
        method = self._options.method
        if lists:
            self._state_lists(lists)
        elif method == "official":
            self._state_official()
        elif method == "draw":
            self._state_draw()
        self._recall()
        named = list(dict.fromkeys([*lists, *self._names[self._is_kept]]))
        self.training = _training_of([name for name in named if name not in (_NO_PART, LINKING, SHARING)])
        if lists:
            self._refuse_official_in_training()
        self._leave_out(self._in([_NO_PART]), "in_no_part", "no list or official split has it")
        if method != "official" or not self.bundle.is_whole:
            self._keep_official_sound_apart()
        if self._options.sizes:
            self._keep_held_out_sound_apart(ignored=self._drawn_from())
            self._draw(unknown=draw.FREE if knows_train else draw.TRAIN)
        detail = "it shares its sound, speaker, sentence or other group with two parts, and would link them"
        self._leave_out(self._in([LINKING]), "links_parts", detail)
        self._keep_held_out_sound_apart()
        drawn = (draw.NAMES[part] for part in reversed(self._options.sizes))
        present = {*self._names[self._is_kept], *self._newly_drawn()}
        return self._parts([*lists, *filter(present.__contains__, drawn)])

    @property
    def kept_out(self) -> dict[str, Array]:
        """The utterances that must be in no part."""
        return {name: np.flatnonzero(self._in([name])) for name in (LINKING, SHARING)}

    def _state_lists(self, lists: Mapping[str, Ids]) -> None:
        given = {name: read_ids(ids) for name, ids in lists.items()}
        self.lists = xxhash.xxh3_64_hexdigest(
            ascii(sorted((name, sorted(ids)) for name, ids in given.items())).encode()
        )
        for name, ids in given.items():
            _check_name(name, given)
            for id, index in self._find(ids, f"--part {name}").items():
                if self._names[index] not in (_NO_PART, name) and self._is_kept[index]:
                    raise SpeechpackError(f"{id!r} is in two parts; keep it in one list")
                self._names[index] = name

    def _state_official(self) -> None:
        """A corpus that names only its held-out splits trains on the rest."""
        self._names[:] = names = split_names(self.bundle)
        if not (present := set(names) - {_NO_PART}):
            raise SpeechpackError(f"{self.bundle.name} records no official splits; draw one with --test")
        for name in self._newly_drawn():
            if name in present:
                raise UsageError(f"{self.bundle.name} has an official {name} split already; leave {option(name)} out")
        self._is_settled |= self._in(draw.NAMES[part] for part in self._options.sizes)
        if not any(map(is_training, present)):
            self._names[self._in([_NO_PART])] = _TRAIN

    def _newly_drawn(self) -> list[str]:
        """A part that was drawn before stays, and is joined by a split of its name that the corpus has gained."""
        return [draw.NAMES[part] for part in self._options.sizes if part not in self._earlier.sizes]

    def _state_draw(self) -> None:
        self._names[:] = _TRAIN
        if self._options.ignore_official:
            return
        names = Counter(np.array(split_names(self.bundle), object)[self._is_kept])
        if apart := {name: names[name] for name in not_for_pooling(names)}:
            free = [name for name in ("dev", "test") if name not in names][:1]
            carve = f" (with {option(free[0], '5%')} it takes that out of train)" if free else ""
            error = SpeechpackError(
                f"{self.bundle.name} has held-out splits of its own ({_counted(apart)}), and a draw would put those "
                f"utterances into train. {option('official', True)} keeps the corpus's splits{carve}, and "
                f"{option('ignore_official', True)} pools all utterances"
            )
            needless = [name for name in self._newly_drawn() if name in names]
            without = [word for name in needless for word in (f"--{name}", WITHOUT)]
            has_draw = len(needless) < len(self._options.sizes)
            if apart.keys() == names.keys() or (self._options.stratify and not has_draw):  # --official would fail
                raise with_remedies(error, ["--ignore-official"])
            without += [] if has_draw else ["--by", WITHOUT, "--multiple-of", WITHOUT]
            raise with_remedies(error, ["--official", *without], ["--ignore-official"])

    def refuse_new_official_splits(self) -> None:
        """An earlier ``--ignore-official`` was about the splits that the corpus had then."""
        is_new = self._is_kept & ~self._at(self._memory.parts)
        names = Counter(np.array(split_names(self.bundle), object)[is_new])
        if gained := {name: names[name] for name in names if is_held_out(name) and name not in self._memory.splits}:
            error = SpeechpackError(
                f"{self.bundle.name} has gained held-out splits ({_counted(gained)}) since its others were pooled; "
                f"leave them out with {option('where')}, or pool them too with {option('ignore_official', True)}"
            )
            raise with_remedies(error, ["--ignore-official"])

    def _refuse_official_in_training(self) -> None:
        trained = np.array(split_names(self.bundle), object)[self._in(self.training) & self._is_kept]
        held_out = {name: count for name, count in sorted(Counter(trained).items()) if is_held_out(name)}
        if held_out and not self._options.ignore_official:
            problem = f"the lists put utterances of held-out splits of {self.bundle.name} into training"
            advice = f"take them off the list, or add {option('ignore_official', True)}"
            raise with_remedies(SpeechpackError(f"{problem} ({_counted(held_out)}); {advice}"), ["--ignore-official"])

    def _recall(self) -> None:
        """Give utterances their earlier parts. What the corpus or a changed list says now must agree with that."""
        is_new_statement = self._options.official or self.lists != self._memory.lists
        drawn = {LINKING, *(draw.NAMES[part] for part in self._options.sizes)}

        def contradicts(name: str, stated: str) -> bool:
            return stated not in (_NO_PART, name) and not (name in drawn and is_training(stated))

        moved = []
        for index, name in self._memory.parts.items():
            stated = self._names[index]
            if name == LINKING and not (self._options.sizes and is_training(stated)):
                continue
            if name == SHARING:
                self._names[index] = stated if self._is_held_out(stated) else name
            elif self._options.method != "draw" and is_new_statement and contradicts(name, stated):
                moved += [f"{self.bundle.id_of(index)!r} from {name} to {stated}"] * bool(self._is_kept[index])
            elif stated != _NO_PART or not self._options.has_lists or not is_new_statement:
                self._names[index], self._is_settled[index] = name, True
        if moved:
            problem = f"{len(moved)} utterances would change their part ({some(moved, 3)})"
            raise _refusal_to_forget(problem, or_else="exclude them, or ")
        for index, name in self._memory.inherited(self._options.by).items():
            if self._options.method == "draw" or not contradicts(name, self._names[index]):
                self._inherited[index] = name
                if name not in drawn and not (is_training(name) and self._names[index]):
                    self._names[index] = name

    def _drawn_from(self) -> dict[str, int]:
        """The parts that take part in a draw, each with its code."""
        options = self._options
        if not self.training and options.official:
            raise SpeechpackError(f"{self.bundle.name} has no official training split to take a part from")
        codes = {name: part for part, name in draw.NAMES.items() if part in options.sizes or not options.official}
        return codes | dict.fromkeys(self.training or [_TRAIN], draw.TRAIN)

    def _draw(self, unknown: int) -> None:
        """Take the parts that have a size out of the training parts. ``unknown`` is the likely one of new sounds."""
        options, codes = self._options, self._drawn_from()
        scope = np.flatnonzero(self._in(codes) & (self._is_kept | self._is_settled))
        is_kept, is_settled = self._is_kept[scope], self._is_settled[scope]
        wanted = draw.targets(options.sizes, scope, is_kept, self.bundle.durations, options.multiple_of)
        groupings = [self.grouping.groups(by, options.seed, scope) for by in crossed(options.by)]
        speakers = self._speakers()[scope] if options.stratify else None
        codes[LINKING] = draw.LEFT_OUT
        earlier = np.where(is_settled, self._names[scope], self._inherited[scope])
        parts = np.array([codes.get(name, draw.FREE) for name in earlier], np.int64)
        heirs = self._memory.heirs.likely
        likely = np.array([codes.get(heirs.get(index, _NO_PART), unknown) for index in scope.tolist()], np.int64)
        if is_new := bool((parts == draw.FREE).all() and (likely == draw.FREE).all()):
            what = " and ".join(_GROUPS.get(key, f"values of {key!r}") for key in crossed(options.by)[0])
            parts = draw.first_draw(groupings, wanted, speakers, options.multiple_of, what)
        else:
            parts = draw.fill(groupings, wanted, speakers, options.multiple_of, parts, is_settled, likely)
            self._keep_settled_groups_apart(scope[is_settled], parts[is_settled])
        for part, target in wanted.items():
            held = target.weights[parts == part].sum()
            if not held and not is_new and draw.NAMES[part] in self._newly_drawn():
                name = draw.NAMES[part]
                raise SpeechpackError(
                    f"the folder holds an earlier split, and {name} would be empty, since no utterance is new; run it "
                    f"without {option(name)}, and then split its training part with {option(name)} into another "
                    f"folder. {option('forget', True)} with all sizes splits afresh, and may move test data to train"
                )
            if not held and not is_new:
                detail = f"{draw.NAMES[part]} has no utterances left, so it is not written until new ones fill it"
                self.ledger.warn(WHOLE_CORPUS, "size_missed", detail)
            elif not 0.5 < (ratio := held / target.amount) < 2 or (parts[is_kept] == part).sum() % options.multiple_of:
                why = "groups stay whole" if is_new else "no utterance changes its part"
                detail = f"{draw.NAMES[part]} is {ratio:.2g} times the size asked for, since {why}"
                self.ledger.warn(WHOLE_CORPUS, "size_missed", detail)
        for part in (draw.TEST, draw.DEV):
            self._names[scope[parts == part]] = draw.NAMES[part]
        self._names[scope[parts == draw.LEFT_OUT]] = LINKING

    def _speakers(self) -> Array:
        if (speakers := self.grouping.keys("speaker")) is None:
            raise SpeechpackError(f"--stratify needs speakers, and {self.bundle.name} has none")
        return numbered(speaker or "\0" for speaker in speakers)

    def _keep_settled_groups_apart(self, indices: Array, parts: Array) -> None:
        """A speaker or a text may have been corrected since the draw. The held-out part then keeps that group."""
        for key in self._options.by if len(indices) else ():
            groups = self.grouping.groups([key], self._options.seed, indices, with_sound=False).of
            leaking = self._at(indices[(parts == draw.TRAIN) & np.isin(groups, groups[parts != draw.TRAIN])])
            if key not in self._earlier.by and (count := int((leaking & self._is_kept).sum())):
                raise _refusal_to_forget(f"the earlier parts were not drawn by {key}: {count} in train share theirs")
            self._leave_out(leaking, "links_parts", f"its {key} is in a held-out part too")

    def _is_held_out(self, name: str) -> bool:
        """Of the user's own lists, each is that is not for training."""
        is_listed = bool(self.lists) and name not in (_NO_PART, LINKING, SHARING, *self.training)
        return is_held_out(name) or (is_listed and not is_training(name))

    def _keep_official_sound_apart(self) -> None:
        """The corpus's held-out utterances may be in no part, as after a condition or a selection."""
        if not self._options.ignore_official:
            is_open = self._in(name for name in set(self._names) - {_NO_PART} if not self._is_held_out(name))
            self._names[holding_held_out_sound(self.bundle) & is_open] = SHARING

    def _keep_held_out_sound_apart(self, ignored: Collection[str] = ()) -> None:
        """Leave out of the other parts whatever holds sound that a held-out one has or had, but for the ``ignored``."""
        names = set(self._names) - {_NO_PART, LINKING, SHARING}
        held_out = set(filter(self._is_held_out, names))
        is_held, is_other = self._in(held_out.difference(ignored)), self._in(names - held_out)
        heirs = self._memory.heirs.of_sound.items()
        was_held = self._at(index for index, parts in heirs if any(map(self._is_held_out, parts.difference(ignored))))
        is_holding = holding_sound_of(self.bundle, self.grouping.sound, is_held, is_other)
        self._names[is_holding | (was_held & is_other)] = SHARING
        self._leave_out(self._in([SHARING]), "shares_sound", "a held-out part has or had its sound, or some of it")

    def _parts(self, required: list[str]) -> dict[str, Array]:
        present = list(dict.fromkeys(self._names[self._is_kept]))
        if self._options.sizes:
            required = [*(self.training or [_TRAIN]), *required]
        for name in present:
            _check_name(name, present)
        if not present:
            raise SpeechpackError("no utterance is left in any part")
        if empty := [name for name in [*required, *self.training] if name not in present]:
            cause = "its sound may all be in a held-out part" if self._in([SHARING]).any() else "check its ids"
            raise SpeechpackError(f"the part {empty[0]!r} would be empty: {cause}")
        return {name: np.flatnonzero(self._in([name]) & self._is_kept) for name in dict.fromkeys([*required, *present])}


def _training_of(names: list[str]) -> list[str]:
    """
    >>> _training_of(["train-a", "other", "test"]), _training_of(["tr", "eval"]), _training_of(["a", "b"])
    (['train-a'], ['tr'], [])
    """
    others = [name for name in names if not is_held_out(name)]
    return list(filter(is_training, names)) or (others if len(others) == 1 < len(names) else [])


def _check_name(name: str, names: Iterable[str]) -> None:
    if not _PART_NAME.fullmatch(name) or sum(name.casefold() == other.casefold() for other in names) > 1:
        raise UsageError(f"{name!r} cannot name a part's file; use letters, digits, '_' and '-', each name once")


def _counted(counts: Mapping[str, int]) -> str:
    return some(f"{name}: {count}" for name, count in counts.items())


def _refusal_to_forget(problem: str, or_else: str = "") -> SpeechpackError:
    advice = (
        f"{or_else}split afresh, in another folder or with {option('forget', True)}, which may move test data to train"
    )
    return with_remedies(SpeechpackError(f"the folder holds an earlier split, and {problem}; {advice}"), ["--forget"])
