"""What a window comes to: its edits and outcomes, and how they add to the job's report."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import itemgetter, ne, not_
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from filemend._model.effects import effects_of
from filemend._model.file import File, field_bit, field_names
from filemend._model.history import Edit, EditBatch, diff, evidence_of, followed_by
from filemend._model.job import FileWarning, Job, Reject
from filemend._model.limits import KEPT_REJECTS
from filemend._model.location import Location, plain_location
from filemend._model.outcomes import COMPLETE, UPDATE
from filemend._model.table import Table, picker, rows_where, with_bits
from filemend._store.interface import Store

# How many edits a dry run shows.
EXAMPLES = 5

# Of pairs of two types, so that junk in the input cannot swell a job's report.
_MOST_PAIRS = 2000
_MIMETYPE = field_bit("mimetype")


class OverlapError(Exception):
    """A file has a second edit, and its first is encoded. Plan again without `encodes_early`."""


class Plan:
    """A planner fills it. Each row is counted once, and each file gets at most one edit."""

    def __init__(self, store: Store, *, keeps_all_rejects: bool, encodes_early: bool) -> None:
        self.counts: Counter[str] = Counter()
        self.warnings: list[FileWarning] = []
        # For the job's report, which has each once.
        self.notes: set[str] = set()
        # For each file that was tried: its ident, the source, and the outcome.
        self.attempts: list[tuple[str, str, str]] = []
        # As `Commit.read`.
        self.read: dict[int, list[Location]] = {}
        self._store = store
        self._mark = store.edits.mark()
        self._keeps_all_rejects = keeps_all_rejects
        self._rejected: dict[str, list[tuple[tuple[str, int], Callable[[], Reject]]]] = {}
        self._encodes_early = encodes_early
        self._batches: list[EditBatch] = []
        self._idents: set[str] = set()
        # What is left of the edits that are encoded.
        self._encoded: list[Any] = []
        self._joined: list[bool] = []
        self._changed: Counter[int] = Counter()
        self._effects: Counter[str] = Counter()
        self._corrections: Counter[tuple[str, str]] = Counter()
        self._examples: list[Edit] = []

    def add(self, batch: EditBatch) -> None:
        """A second edit of a file must start from `latest`, and is merged with the first."""
        idents = batch.after["ident"]
        if not self._idents.isdisjoint(idents):
            earlier = self._take_back(idents)
            batch = EditBatch.of(
                [
                    followed_by(earlier[ident], edit) if ident in earlier else edit
                    for ident, edit in zip(idents, batch.edits())
                ]
            )
        self._batches.append(batch)
        self._idents.update(idents)

    def add_changes(self, batch: EditBatch) -> None:
        """Adds those edits that change something, and counts the outcome of each."""
        changes = batch.take(rows_where(batch.changed))
        self.add(changes)
        self.counts[UPDATE] += len(changes)
        self.counts[COMPLETE] += len(batch) - len(changes)

    def latest(self, files: Table[File]) -> Table[File]:
        """The files with what is planned for them so far."""
        if self._idents.isdisjoint(files["ident"]):
            return files
        planned = self._take_back(files["ident"])
        self._batches.append(EditBatch.of(list(planned.values())))
        latest = (
            planned[one.ident].after if one.ident in planned else one for one in files.records()
        )
        return Table.of(File, list(latest))

    def encode(self) -> None:
        """Lets go of the edits so far. That is quickest while they are in the processor's cache."""
        if self._encodes_early:
            self._encode()

    def edits(self) -> EditBatch:
        """Those that are not yet encoded."""
        return EditBatch.joined(self._batches)

    def finish(self, editgroup_size: int) -> "Planned":
        self._encode()
        sizes = _editgroup_sizes(self._joined, editgroup_size)
        changes: Counter[str] = Counter()
        for bits, files in self._changed.items():
            changes.update(dict.fromkeys(field_names(bits), files))
        return Planned(
            self._store.edits.prepare(self._encoded, sizes, self._mark),
            dict(+self.counts),
            dict(changes),
            self._effects + Counter(retyped=self._corrections.total()),
            self._corrections,
            sum(sizes),
            len(sizes),
            self.rejects,
            self.warnings,
            sorted(self.notes),
            self.attempts,
            self.read,
            list(map(_example, self._examples)),
        )

    def reject(self, outcome: str, place: tuple[str, int], describe: Callable[[], Reject]) -> None:
        """Counts a row that was not applied. It is described only if somebody will read that."""
        self.counts[outcome] += 1
        rejected = self._rejected.setdefault(outcome, [])
        rejected.append((place, describe))
        if len(rejected) == 4 * KEPT_REJECTS and not self._keeps_all_rejects:
            rejected[:] = sorted(rejected, key=itemgetter(0))[:KEPT_REJECTS]

    @property
    def rejects(self) -> list[Reject]:
        """All of them, or else the first of each outcome by their place."""
        most = None if self._keeps_all_rejects else KEPT_REJECTS
        firsts = (sorted(some, key=itemgetter(0))[:most] for some in self._rejected.values())
        return [describe() for some in firsts for _, describe in some]

    def reject_file(self, ident: str, outcome: str, reason: str) -> None:
        """As `reject`, for a file of the catalog rather than a row of input."""
        self.reject(outcome, (ident, 0), partial(_reject, "ident", ident, outcome, reason))

    def reject_path(self, path: str, outcome: str, reason: str) -> None:
        self.reject(outcome, (path, 0), partial(_reject, "path", path, outcome, reason))

    def _encode(self) -> None:
        edits, self._batches = self.edits(), []
        if not edits:
            return
        planned, edits = edits, self._store.edits.located(edits)
        if planned.details.has("added_locations") and "position" in planned.before.columns:
            self._keep_what_was_read(planned, edits)
        self._encoded.append(self._store.edits.encode(edits))
        self._joined += edits.details["joined"]
        self._changed.update(edits.changed)
        self._effects.update(effects_of(edits))
        retyped = picker(rows_where(with_bits(edits.changed, _MIMETYPE)))
        types = zip(retyped(edits.before["mimetype"]), retyped(edits.after["mimetype"]))
        self._corrections.update(filter(all, types))
        if wanted := range(len(edits))[: EXAMPLES - len(self._examples)]:
            self._examples += edits.take(wanted).edits()

    def _keep_what_was_read(self, planned: EditBatch, located: EditBatch) -> None:
        """No edit adds a location that its file has, but the reading of it is worth knowing."""
        given, kept = (one.details["added_locations"] for one in (planned, located))
        for row in rows_where(map(ne, given, kept)):
            if position := planned.before["position"][row]:
                self.read.setdefault(position, []).extend(given[row])

    def _take_back(self, idents: Sequence[str]) -> dict[str, Edit]:
        wanted, edits = self._idents.intersection(idents), self.edits()
        flags = list(map(wanted.__contains__, edits.after["ident"]))
        if sum(flags) < len(wanted):
            raise OverlapError
        self._batches = [edits.take(rows_where(map(not_, flags)))]
        return {edit.after.ident: edit for edit in edits.take(rows_where(flags)).edits()}


class Planned(Struct, frozen=True):
    """A window that is ready to commit."""

    # From `Edits.prepare`.
    batch: Any
    counts: dict[str, int]
    changes: dict[str, int]
    effects: dict[str, int]
    corrections: Counter[tuple[str, str]]
    edits: int
    editgroups: int
    rejects: list[Reject]
    warnings: list[FileWarning]
    notes: list[str]
    attempts: list[tuple[str, str, str]]
    read: dict[int, list[Location]]
    examples: list[dict[str, Any]]
    seconds: float = 0

    @property
    def rows(self) -> int:
        return sum(self.counts.values())

    def added_to(self, job: Job, progress: int) -> Job:
        """The job once this window is in."""
        disputed = [one for one in self.warnings if one.kind == "disputed"]
        disputes = Counter((str(one.stored_type), str(one.observed_type)) for one in disputed)
        return replace(
            job,
            counts=_added(job.counts, [("total", self.rows), *self.counts.items()]),
            changes=_added(job.changes, self.changes.items()),
            effects=_added(job.effects, self.effects.items()),
            corrections=_with_pairs(job.corrections, self.corrections),
            disputes=_with_pairs(job.disputes, disputes),
            truncated=job.truncated + sum(one.kind == "truncated" for one in self.warnings),
            notes=[*job.notes, *(note for note in self.notes if note not in job.notes)],
            edits=job.edits + self.edits,
            editgroups=job.editgroups + self.editgroups,
            done=min(job.done + progress, job.total or job.done + progress),
        )


def _reject(key: str, subject: str, outcome: str, reason: str) -> Reject:
    line = json.encode({key: subject, "reject": {"outcome": outcome, "reason": reason}})
    return Reject(
        outcome=outcome, reason=reason, subject=subject, line=None, text=line.decode() + "\n"
    )


def _editgroup_sizes(joined: Sequence[bool], size: int) -> list[int]:
    """Cuts edits into groups of `size`. Joined edits stay together, if need be in a larger one."""
    sizes = []
    start = 0
    while start < len(joined):
        end = start + size
        while start < end < len(joined) and joined[end]:
            end -= 1
        if end == start:
            end += size
            while end < len(joined) and joined[end]:
                end += 1
        sizes.append(min(end, len(joined)) - start)
        start = end
    return sizes


def _example(edit: Edit) -> dict[str, Any]:
    return {
        "ident": edit.after.ident,
        "diff": diff(edit.before, edit.after),
        "evidence": evidence_of(edit.origin, edit.line),
        "added_locations": tuple(map(plain_location, edit.added_locations)),
        "removed_locations": tuple(map(plain_location, edit.removed_locations)),
    }


def _added(counts: dict[str, int], more: Iterable[tuple[str, int]]) -> dict[str, int]:
    return counts | {name: counts.get(name, 0) + count for name, count in more}


def _with_pairs(
    counts: dict[str, dict[str, int]], more: Counter[tuple[str, str]]
) -> dict[str, dict[str, int]]:
    counts = dict(counts)
    room = _MOST_PAIRS - sum(map(len, counts.values()))
    for (old, new), files in more.items():
        if new in counts.get(old, ()) or (room := room - 1) >= 0:
            counts[old] = _added(counts.get(old, {}), [(new, files)])
    return counts
