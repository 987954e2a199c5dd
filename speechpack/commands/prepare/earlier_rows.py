"""Copies an utterance's rows from wherever the journal says they are: an earlier bundle, a draft or a spool."""

import os
from collections.abc import Mapping
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

from speechpack.bundle.rows import RowWriter, Slot, read_blocks
from speechpack.commands.prepare.facts import PAIRED_DIGEST, SOURCE_FACTS
from speechpack.commands.prepare.journal import Outcome, StoredRows
from speechpack.commands.prepare.sources import Task
from speechpack.streams.extractor import NUMERICS, Extractor
from speechpack.streams.stored import chain_fingerprint, current_revisions, fingerprints

_source_of = itemgetter(*SOURCE_FACTS)


class Fingerprints(NamedTuple):
    """How this run makes its rows. Earlier rows are copied only if they were made in the same way."""

    chain: str
    streams: dict[str, str]

    @classmethod
    def of(cls, extractor: Extractor) -> "Fingerprints":
        streams = fingerprints(extractor, current_revisions(extractor.recipe), extractor.kernel_streams)
        return cls(chain_fingerprint(extractor.chain, NUMERICS), streams)


def matching_entries(task: Task, chain: str, identity: Mapping[str, Any]) -> list[Outcome]:
    """The journal's entries for this very source and chain, newest first."""
    entries = filter(None, (pointer.read() for pointer in task.earlier))
    return [entry for entry in entries if entry.chain == chain and _source_of(entry.facts) == _source_of(identity)]


class Copier:
    """Copies streams into a draft, checking each against its CRC."""

    def __init__(self, writer: RowWriter, extractor: Extractor, fingerprints: Fingerprints) -> None:
        self._writer, self._extractor, self._fingerprints = writer, extractor, fingerprints
        self._draft = os.fsencode(writer.path)

    def copy_all(
        self, entries: list[Outcome], slots: Mapping[str, Slot], identity: Mapping[str, Any], outcome: Outcome
    ) -> dict[str, Outcome]:
        """Copy what can be copied, note it in the outcome, and return the entry that each stream came from.

        If one entry gave everything, the outcome gets its facts too, and nothing is left to do.
        """
        donors = {}
        for name, slot in slots.items():
            if donor := next((entry for entry in entries if self._copy(entry, name, slot, identity)), None):
                donors[name], stored = donor, donor.rows[name]
                outcome.file, outcome.rows[name] = self._draft, StoredRows(stored.fingerprint, slot.offset, stored.crc)
        first = next(iter(donors.values()), None)
        if first is None or any(donors.get(name) is not first for name in slots):
            return donors
        if first.notes is not None and first.by_kernel == outcome.by_kernel and _same_partners(first.facts, identity):
            outcome.facts, outcome.notes = first.facts, first.notes
        return donors

    def _copy(self, entry: Outcome, name: str, slot: Slot, identity: Mapping[str, Any]) -> bool:
        """Copy a stream if the entry has it, and return whether it arrived whole."""
        stored = entry.rows.get(name)
        if stored is None or stored.fingerprint != self._fingerprints.streams[name]:
            return False
        if self._extractor.makers[name].folder and not _same_partners(entry.facts, identity):
            return False
        with suppress(FileNotFoundError), open(entry.file, "rb", buffering=0) as file:
            blocks = read_blocks(file.fileno(), self._extractor.streams[name], stored.offset, slot.rows)
            named = ((name, block) for block in blocks)
            return self._writer.write({name: slot}, named, in_place=entry.file == self._draft)[name] == stored.crc
        return False


def _same_partners(facts: Mapping[str, Any], identity: Mapping[str, Any]) -> bool:
    return facts.get(PAIRED_DIGEST) == identity.get(PAIRED_DIGEST)
