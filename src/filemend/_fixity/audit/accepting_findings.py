"""The job that takes an audit's findings into the catalog.

A finding is one or two rows: a file loses a location, a file gains one, or one moves within its
file. Rows sort by their file, so each file gets one edit.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path
from typing import Any, ClassVar

from msgspec import Struct, msgpack
from msgspec.structs import replace

from filemend._engine.plans import Plan
from filemend._engine.spool import KeyRange, SpoolWriter, encode_rows
from filemend._engine.task import Planner, Run, Task, Window, WorkSize
from filemend._fixity.audit.audit_log import AuditLog
from filemend._fixity.audit.judging import true_size
from filemend._fixity.audit.moves import holders_of
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.scratch_db import Found
from filemend._fixity.audit.sightings import Expected, Seen
from filemend._model.file import File
from filemend._model.fixity import ACCEPTABLE, WRONG_SIZE
from filemend._model.history import Edit, EditBatch, now, origin_of
from filemend._model.idents import ident_of
from filemend._model.job import AUDIT
from filemend._model.location import Location, identity, place_of
from filemend._model.observation import Observation
from filemend._model.outcomes import CONFLICT, UPDATE
from filemend._model.table import Table, recast
from filemend._rules.location_rules import location_at
from filemend._rules.observation_rules import clash, digests_of, flaw_against_loading, forms_of
from filemend._rules.urls import WEB_SCHEMES
from filemend._store.records import StoredFile, StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._system.filesystem import sync, wrap_os_errors
from filemend._tasks.load.load_planner import LoadPlanner
from filemend._tasks.rows.evidence import InputNames, with_evidence
from filemend._tasks.rows.spool_rows import (
    SPOOL_NAME,
    SpoolRecord,
    keyed,
    spooled_windows,
    with_group_keys,
)

# The inputs that records name.
_GAINED, _LEFT = 0, 1
_FINDINGS_AT_A_TIME = 1000
_WEIGHT_OF_A_FINDING = 16


class _Left(Struct, frozen=True, array_like=True):
    """The text of a row by which a file leaves a location. If it moves, the row says where to."""

    ident: str
    # The location's path, member and id, as bytes.
    names: tuple[bytes | None, bytes | None, bytes | None]
    offset: int | None
    kind: str
    # The file whose bytes lie there now.
    replaced_by: str | None
    # Its bytes were found to be wrong where it has moved to.
    is_corrupt: bool = False
    volume: str | None = None

    @property
    def location(self) -> Location:
        path, member, id = (None if name is None else os.fsdecode(name) for name in self.names)
        return Location(path=path, member=member, offset=self.offset, id=id, volume=self.volume)


class Acceptable:
    """The findings that an edit can settle, each pinned to the volume that was read."""

    def __init__(
        self, scope: Scope, findings: Callable[[], Iterable[Found]], *, may_claim: bool
    ) -> None:
        self._scope = scope
        self._findings = findings
        self._may_claim = may_claim
        # The volumes that it has made for mounted file systems, by their mount points.
        self.claimed: dict[str, StoredVolume] = {}

    def __iter__(self) -> Iterator[Found]:
        return filter(self._can_accept, self._findings())

    def pinned(self, found: Found) -> Found:
        if not (found.seen and (place := found.seen.observation.place)):
            return found
        seen, area = found.seen, self._scope.areas[found.seen.area]
        volume = area.volume
        if self._may_claim and (point := self._scope.strange_mount_at(area, str(seen.place.path))):
            if point not in self.claimed:
                self.claimed[point] = self._scope.claim(point)
            volume = self.claimed[point]
        observation = replace(seen.observation, place=replace(place, volume=volume.name or None))
        return replace(found, seen=Seen(seen.place, observation, seen.area))

    def _can_accept(self, found: Found) -> bool:
        areas = (self._scope.areas[one.area] for one in (found.expected, found.seen) if one)
        return not any(map(self._scope.has_gone, areas))


class AcceptFindings(Task[SqlStore], frozen=True):
    kind: ClassVar[str] = AUDIT
    # The spool that `spool_findings` wrote, which the job takes over; and what that gave.
    spool: str
    length: int
    extent: WorkSize
    kinds: tuple[str, ...] = ("moved", "new")
    audit: int | None = None
    # From this follow the idents of new files, which the edits of other files have to name.
    salt: str = ""
    # The ids of the volumes that it loads, for file systems that are mounted within others.
    mounted: tuple[int, ...] = ()
    # The earlier audit whose findings this one has confirmed.
    shown: int | None = None

    def description(self) -> str:
        number = self.shown or self.audit
        audit = "an audit" if number is None else f"audit {number}"
        return f"Accept what {audit} found: {', '.join(self.kinds)}."

    def stage(self, run: Run[SqlStore]) -> WorkSize:
        with wrap_os_errors(f"move the spool to {run.folder}"):
            shutil.move(self.spool, run.folder / SPOOL_NAME)
            sync(run.folder / SPOOL_NAME)
            sync(run.folder)
        if self.mounted and run.job_id is not None:
            run.store.volumes.remember_roots(run.job_id, [], self.mounted)
        run.staged = self.length
        return self.extent

    def windows(self, run: Run[SqlStore], cursor: Any) -> Iterator[Window]:
        return spooled_windows(run, run.staged, cursor, weight=_WEIGHT_OF_A_FINDING)

    def planner(self, run: Run[SqlStore]) -> Planner[SqlStore]:
        return partial(_plan, self.audit, self.salt)

    def can_stage_again(self) -> bool:
        return False


def spool_findings(
    store: SqlStore,
    findings: Acceptable,
    kinds: Collection[str],
    audit: int | None,
    path: Path,
    limit: int | None,
) -> tuple[AcceptFindings, int]:
    """The job for the findings of these kinds, and how many of them it takes."""
    spool, salt = SpoolWriter(path), os.urandom(16).hex()
    # A new file that was not read, as when a budget is spent, cannot be cataloged. Nor can any
    # edit fix a package's own fault.
    wanted = (
        one
        for one in findings
        if one.finding.kind in kinds
        and (digests_of(one.seen.observation) if one.seen else one.expected)
    )
    chosen, taken, rows = islice(wanted, limit), 0, 0
    while some := list(islice(chosen, _FINDINGS_AT_A_TIME)):
        pinned = map(findings.pinned, some)
        records = [record for one in pinned for record in _records(store, one, kinds, salt)]
        records = [replace(one, line=line) for line, one in enumerate(records, rows + 1)]
        gained = with_group_keys(
            store, Table.of(SpoolRecord, [r for r in records if r.input == _GAINED])
        )
        left = keyed(Table.of(SpoolRecord, [r for r in records if r.input == _LEFT]))
        spool.add(encode_rows(Table.joined(SpoolRecord, [gained.where(gained["counted"]), left])))
        taken, rows = taken + sum(one.is_reported for one in some), rows + len(records)
    extent = WorkSize(rows, rows + sum(1 + (one.finding.verdict == "changed") for one in wanted))
    ordered = tuple(kind for kind in ACCEPTABLE if kind in kinds)
    mounted = tuple(one.id for one in findings.claimed.values())
    return AcceptFindings(str(path), spool.flush(), extent, ordered, audit, salt, mounted), taken


def note_accepted(
    store: SqlStore, findings: Acceptable, kinds: Collection[str], log: AuditLog
) -> None:
    """Once the job has run: the locations that it gave to the bytes which were read are intact."""
    read = (findings.pinned(one).seen for one in findings if one.finding.kind in kinds)
    rest = (seen for seen in read if seen and digests_of(seen.observation))
    # A file with many locations, such as the empty one, is read whole only once.
    crowded: set[int] = set()
    while some := list(islice(rest, _FINDINGS_AT_A_TIME)):
        holders = holders_of(store, [seen.observation for seen in some])
        positions = {one.position for own in holders for one in own}
        held = store.locations.of_files(sorted(positions - crowded))
        by_path = (
            store.locations.at(str(seen.place.path))
            for seen, files in zip(some, holders)
            if any(one.position in crowded for one in files)
        )
        by_place = {
            (one.file, one.volume, place_of(one)): one for one in chain(*held.values(), *by_path)
        }
        crowded.update(position for position, own in held.items() if len(own) > len(some))
        for seen, files in zip(some, holders):
            volume = seen.observation.place.volume if seen.observation.place else None
            for file in files:
                if location := by_place.get((file.position, volume, place_of(seen.place))):
                    log.note_accepted(Expected(location, file, str(location.path), seen.area), seen)


def _records(
    store: SqlStore, found: Found, kinds: Collection[str], salt: str
) -> Iterator[SpoolRecord]:
    expected, seen = found.expected, found.seen and found.seen.observation
    record = recast(SpoolRecord, seen) if seen else SpoolRecord()
    if expected is None:
        yield replace(record, input=_GAINED)
        return
    record = replace(record, id=expected.location.id, claim=expected.location.claim)
    successor, is_corrupt = None, False
    if found.finding.verdict == "changed":
        if not flaw_against_loading(record):
            successor = _holder(store, record) or _new_ident(salt, record)
            yield replace(record, input=_GAINED, text=expected.file.ident.encode())
        record = SpoolRecord()
    elif found.finding.verdict == WRONG_SIZE:
        pass  # The row has the bytes that show the true size.
    elif is_corrupt := all(clash(expected.file, form) for form in forms_of(record)):
        if "corrupt" in kinds:
            return  # The other finding at this path takes it from its file.
        record = SpoolRecord(urls=record.urls, place=record.place, id=record.id, claim=record.claim)
    group_key = next(iter(digests_of(expected.file)), expected.file.ident)
    text = msgpack.encode(_left(expected, found.finding.kind, successor, is_corrupt))
    yield replace(record, input=_LEFT, group_key=group_key, text=text)


def _left(expected: Expected, kind: str, successor: str | None, is_corrupt: bool) -> _Left:
    location = expected.location
    path, member, id = (
        None if name is None else os.fsencode(name)
        for name in (location.path, location.member, location.id)
    )
    where = (path, member, id), location.offset
    return _Left(expected.file.ident, *where, kind, successor, is_corrupt, location.volume)


def _holder(store: SqlStore, seen: Observation) -> str | None:
    return min((file.ident for file in holders_of(store, [seen])[0]), default=None)


def _new_ident(salt: str, seen: Observation) -> str:
    return ident_of(sha256(f"{salt} {digests_of(seen)[0]}".encode()).digest()[:16])


class _Findings(InputNames):
    """Cites the audit, and for a path that has changed the files that it has left."""

    def __init__(self, audit: int | None, gained: list[SpoolRecord]) -> None:
        super().__init__(["new locations", "old locations"])
        self._audit = audit
        self._replaced: dict[str | None, dict[str, None]] = {}
        for record in gained:
            if record.text:
                self._replaced.setdefault(record.sha1, {})[record.text.decode()] = None

    def cite(self, record: SpoolRecord) -> tuple[str, int | None]:
        origin, line = super().cite(record) if record.place else (origin_of({}), None)
        replaces = tuple(self._replaced.get(record.sha1, ()))
        return with_evidence(origin, audit=self._audit, replaces=replaces), line


def _plan(
    audit: int | None, salt: str, store: SqlStore, payload: KeyRange[SpoolRecord], plan: Plan
) -> None:
    records = payload.read().records()
    gained = [record for record in records if record.input == _GAINED]
    inputs = _Findings(audit, gained)
    by_file: dict[str, list[tuple[SpoolRecord, _Left]]] = {}
    for record in records:
        if record.input == _LEFT:
            left = msgpack.decode(record.text, type=_Left)
            by_file.setdefault(left.ident, []).append((record, left))
    files = [file for file in store.files.get(by_file).values() if isinstance(file, StoredFile)]
    held = store.locations.of_files([file.position for file in files])
    edits = (
        _leaving(file, held.get(file.position, ()), by_file[file.ident], inputs, plan)
        for file in files
    )
    plan.add(EditBatch.of(list(filter(None, edits))))
    loader = LoadPlanner(inputs, None, ident_for=partial(_new_ident, salt))
    loader.plan_listed(store, gained, plan, Table(File, 0, {}))


def _leaving(
    file: File,
    held: Iterable[Location],
    rows: list[tuple[SpoolRecord, _Left]],
    inputs: _Findings,
    plan: Plan,
) -> Edit | None:
    """A location takes its URL with it. A file on the web has only the URL."""
    stored = {identity(one): one for one in held}
    on_the_web = {url.url for url in file.urls if url.url.startswith(WEB_SCHEMES)}
    valid, removed, added, after = [], [], [], file
    for record, left in rows:
        location = left.location
        old = stored.get(identity(location))
        is_listed = old or (location.offset is None and location.path in on_the_web)
        if left.kind == WRONG_SIZE and (size := true_size(file, record)) is not None:
            valid.append((record, left))
            after = replace(after, size=size)
        elif is_listed and not all(clash(file, form) for form in forms_of(record)):
            valid.append((record, left))
            removed.append(old or location)
            added.append(_destination(record, left, bool(old and old.has_url)))
        else:
            reason = "the file has been edited since the audit read the catalog"
            plan.reject_file(file.ident, CONFLICT, reason)
    if not valid:
        return None
    gone = on_the_web.intersection(one.path for one in removed if one.offset is None)
    if gone:
        after = replace(after, urls=tuple(one for one in file.urls if one.url not in gone))
    plan.counts[UPDATE] += len(valid)
    origin, line = inputs.cite(valid[0][0])
    kinds = ", ".join(dict.fromkeys(left.kind for _, left in valid))
    successors = tuple(dict.fromkeys(left.replaced_by for _, left in valid if left.replaced_by))
    return Edit(
        file,
        after,
        with_evidence(origin, accepted=kinds, replaced_by=successors),
        line,
        added_locations=tuple(filter(None, added)),
        removed_locations=tuple(removed),
    )


def _destination(record: SpoolRecord, left: _Left, has_url: bool) -> Location | None:
    location = location_at(record.place, record.id) if record.place else None
    location = location and replace(location, claim=record.claim)
    if location and left.is_corrupt:
        location = replace(location, checked=now(), result="corrupt")
    return location and replace(location, has_url=has_url)
