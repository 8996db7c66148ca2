"""Finds the rows of a load that are about one file, although they sort apart.

Two lines of a dump may have one ident and different digests. A revisit, or a row without a SHA-1,
may name a file by any digest of any of its forms. So each such name goes into a second spool, where
equal names meet.
"""

from pathlib import Path

from msgspec import Struct, msgpack
from msgspec.structs import replace

from filemend._jobs.matching import anchored
from filemend._jobs.records import Record
from filemend._jobs.spool import SpoolWriter, deal, key_of, read_sorted
from filemend._jobs.task import Run
from filemend._model.digests import ALGORITHM_BY_LENGTH
from filemend._model.observation import Observation
from filemend._rules.values import digests_of, forms_of
from filemend._store.protocol import Store

# The anchor of a record that marks the dumped file on its line as a repeat.
REPEATED_IDENT = "repeated"

_LINKS_AT_A_TIME = 50_000


class _Link(Struct, gc=False, array_like=True):
    key: int
    input: int
    line: int
    name: str
    # One of: the key of the dumped file with this ident; the anchor that this digest leads to; or
    # the record that looks for this digest.
    target: int | str | Record


_decode = msgpack.Decoder(list[_Link]).decode


class Links:
    """Collects the links of some rows."""

    def __init__(self) -> None:
        self.links: list[_Link] = []

    def add_ident(self, ident: str, record: Record) -> None:
        self._add(ident, record, record.key)

    def add_aliases(self, original: Record, placed: Record) -> None:
        """Leads every other digest of a row to where the row waits."""
        assert original.seen is not None
        seen = original.seen
        anchor = placed.anchor or str(seen.sha1)
        for form in forms_of(seen) if seen.forms else [seen]:
            for digest in digests_of(form):
                if digest != anchor:
                    self._add(digest, placed, anchor)

    def add_seeker(self, record: Record) -> None:
        assert record.seen is not None
        name, *others = digests_of(record.seen) or [str(record.seen.revisit)]
        self._add(name, record, record)
        for digest in others:
            self._add(digest, record, name)

    def _add(self, name: str, record: Record, target: int | str | Record) -> None:
        self.links.append(_Link(key_of(name), record.input, record.line, name, target))


def resolve_links(run: Run, path: Path, length: int, rows: SpoolWriter) -> None:
    """Adds to the rows a mark for each repeated ident, and each seeker under its file's anchor."""
    payloads = (payload for payload, _, _ in read_sorted(path, length, _LINKS_AT_A_TIME))
    for _, pieces in run.crew.map(_resolve, payloads):
        rows.add(pieces)
    path.unlink()


def _resolve(store: Store, payload: bytes) -> list[bytes]:
    records: list[Record] = []
    idents: set[str] = set()
    anchors: dict[str, str] = {}
    seekers: list[tuple[str, Record]] = []
    for link in _decode(payload):
        target = link.target
        if isinstance(target, int):
            if link.name in idents:
                records.append(Record(target, link.input, link.line, None, REPEATED_IDENT))
            idents.add(link.name)
        elif isinstance(target, str):
            anchors.setdefault(link.name, target)
        else:
            seekers.append((link.name, _as_digest(target)))
    records += [
        replace(record, key=key_of(anchors[name]), anchor=anchors[name])
        for name, record in seekers
        if name in anchors
    ]
    alone = [replace(record, key=key_of(name)) for name, record in seekers if name not in anchors]
    return deal(records + anchored(store, alone))


def _as_digest(record: Record) -> Record:
    """Gives a revisit the digest that it names, so that it can be looked up like any row."""
    seen = record.seen
    if seen is None or seen.revisit is None:
        return record
    named: Observation = replace(seen, **{ALGORITHM_BY_LENGTH[len(seen.revisit)]: seen.revisit})
    return replace(record, seen=named)
