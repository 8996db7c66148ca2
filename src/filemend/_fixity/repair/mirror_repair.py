"""Fills what mirrors lack, and gives a path that differs and is named the other side's file."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar

from filemend._engine.runner import run_job
from filemend._engine.task import Run, WorkSize
from filemend._fixity.repair.context import RepairContext
from filemend._fixity.replicate.copying import Copier, CopyingTask, Entry, write_entries
from filemend._fixity.replicate.transfers import Batch, Manner
from filemend._fixity.writing.bounds import OfflineError
from filemend._model.job import FILL_MIRROR, JobOptions
from filemend._model.location import Location, plain_location
from filemend._model.messages import Notice, Progress, Watcher, counted, printable
from filemend._model.outcomes import ADOPTED, DAMAGED, NO_GOOD_COPY, WRITE_FAILED, WRITTEN
from filemend._model.repair import Repair, RepairOutcome
from filemend._store.records import Difference, StoredLocation, StoredVolume
from filemend._store.sql.sql_store import SqlStore

_OUTCOMES: dict[str | None, RepairOutcome] = {
    WRITTEN: "restored",
    ADOPTED: "intact",
    NO_GOOD_COPY: "no-good-copy",
    WRITE_FAILED: "failed",
}


class FillMirror(CopyingTask, frozen=True):
    kind: ClassVar[str] = FILL_MIRROR
    # Functions, which a resumed job does not have: one gives the entries, one takes each `Repair`.
    entries: Any
    found: Any

    def description(self) -> str:
        return "Repair where mirrors are not as their originals."

    def can_stage_again(self) -> bool:
        return False

    def stage(self, run: Run[SqlStore]) -> WorkSize:
        run.staged = {"entries": write_entries(run, [self.entries()])}
        return WorkSize(run.staged["entries"])

    def copier(self, run: Run[SqlStore]) -> Copier:
        return Copier(run, Manner(dry_run=run.options.dry_run, is_repair=True))

    def tell(self, batch: Batch) -> None:
        for one in batch.transfers if self.found else ():
            outcome = _OUTCOMES.get(one.outcome, "refused")
            lacking = Location(path=one.path, volume=batch.volume.name)
            reason = "it has the right bytes already" if outcome == "intact" else one.reason
            self.found(
                Repair(
                    outcome=outcome,
                    location=plain_location(one.outdated[0]) if one.outdated else lacking,
                    ident=one.model.ident,
                    source=plain_location(one.source)
                    if one.source and outcome == "restored"
                    else None,
                    set_aside=one.set_aside,
                    reason=reason and printable(reason),
                )
            )


class MirrorRepair:
    def __init__(self, run: RepairContext) -> None:
        self._run = run
        self._entries: list[Entry] = []
        self._links: list[Entry] = []
        # By a named location's number: it, and the other sides' by their files.
        self._named: dict[int, tuple[StoredLocation, dict[int, StoredLocation]]] = {}

    def survey(self) -> Iterator[Repair | OfflineError]:
        """Gives what it will not write."""
        run = self._run
        for _, mirror in run.store.mirrors.pairs():
            if not run.scope.volumes.keys().isdisjoint(self._ids(mirror)):
                counts = run.store.mirrors.counts(mirror)
                if counts["lacking"] or counts["differs"] or counts["waived"]:
                    for some in run.store.mirrors.differences(mirror):
                        yield from filter(None, map(partial(self._judge, mirror), some))
        for target, models in self._named.values():
            if len(models) > 1:
                yield _left(target, "refused", "its mirrors differ from each other too")
            elif offline := self._offline(target):
                yield offline
            else:
                self._entries.append(Entry(next(iter(models.values())).number, target.number))

    def write(self, found: Callable[[Repair], object], watch: Watcher) -> None:
        def progress(event: Progress | Notice) -> None:
            # The notices would say again what `found` is told.
            if isinstance(event, Progress):
                watch(event)

        if entries := [*self._entries, *self._links]:
            task = FillMirror(partial(list, entries), partial(found))
            job = run_job(self._run.store, task, JobOptions(dry_run=self._run.dry_run), progress)
            if damaged := job.counts.get(DAMAGED):
                watch(
                    Notice(
                        message=f"{counted(damaged, 'source')} had wrong bytes. "
                        "Run `filemend audit`."
                    )
                )

    def _ids(self, mirror: StoredVolume) -> list[int]:
        return [one.id for tree in self._run.store.mirrors.trees(mirror) for one in tree.volumes]

    def _judge(self, mirror: StoredVolume, difference: Difference) -> Repair | OfflineError | None:
        scope, (kind, path, model, mirrored) = self._run.scope, difference
        if model is None or kind == "behind":
            return None
        if mirrored is None:
            lacking = StoredLocation(path=path, volume_id=mirror.id)
            if not (scope.names(lacking) or (kind == "lacking" and scope.covers(lacking))):
                return None
            if not (offline := self._offline(lacking)):
                entry = Entry(model.number, mirror=mirror.id)
                (self._links if model.link else self._entries).append(entry)
            return offline
        if scope.names(model) and scope.names(mirrored):
            return _left(mirrored, "refused", f"{model} is named too; name only the wrong one")
        for target, other in (model, mirrored), (mirrored, model):
            if scope.names(target):
                self._named.setdefault(target.number, (target, {}))[1][other.file] = other
                return None
        if kind == "differs" and (scope.covers(model) or scope.covers(mirrored)):
            reason = f"{model} has other bytes; give the one that is wrong to `filemend repair`"
            return _left(mirrored, "differs", reason)
        return None

    def _offline(self, target: StoredLocation) -> OfflineError | None:
        run = self._run
        try:
            run.bounds.require_online(run.survey.volumes[target.volume_id], str(target.path))
        except OfflineError as error:
            return error
        return None


def _left(location: StoredLocation, outcome: RepairOutcome, reason: str) -> Repair:
    return Repair(
        outcome=outcome,
        location=plain_location(location),
        ident=location.ident,
        reason=printable(reason),
    )
