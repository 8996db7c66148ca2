"""The run of a repair: it names what is offline, and goes through the files that are damaged."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain

from msgspec.structs import replace

from filemend._fixity.repair.context import RepairContext
from filemend._fixity.repair.empty_disks import empty_disk, take_over
from filemend._fixity.repair.file_repair import DAMAGED, FileRepair
from filemend._fixity.repair.mirror_repair import MirrorRepair
from filemend._fixity.repair.scope import Scope
from filemend._fixity.writing.bounds import Bounds, OfflineError
from filemend._model.errors import UsageError
from filemend._model.file import known_size
from filemend._model.fixity import INTACT, Audit
from filemend._model.history import now
from filemend._model.location import UNFETCHED, Location, LocationFilter
from filemend._model.messages import Notice, Progress, Watcher, counted, printable
from filemend._model.repair import Repair
from filemend._model.table import in_parts
from filemend._sources.storage.addresses import is_remote, shown
from filemend._store.records import StoredFile, StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._system.filesystem import wrap_os_errors
from filemend._volumes.survey import Survey

_AT_A_TIME = 10_000


def run_repair(
    store: SqlStore,
    paths: Sequence[str],
    found: Callable[[Repair], object],
    watch: Watcher,
    *,
    dry_run: bool,
    into_empty: bool,
    edited: bool,
) -> list[Repair]:
    if into_empty and not paths:
        raise UsageError("--into-empty needs the name or the address of the volume to fill.")
    if edited and not paths:
        raise UsageError(
            "--edited takes back changes, so name the paths or volumes that it is for."
        )
    run = _Run(store, paths, watch, dry_run=dry_run, into_empty=into_empty, edited=edited)
    if not (dry_run or store.audits.can_record()):
        raise UsageError("The catalog is read-only, so a repair could not be recorded.")
    repairs = []

    def keep(repair: Repair) -> None:
        repairs.append(repair)
        found(repair)

    with closing(run.repairs()) as outcomes:
        for repair in outcomes:
            keep(repair)
    run.mirrors.write(keep, watch)
    return repairs


class _Run:
    def __init__(
        self,
        store: SqlStore,
        paths: Sequence[str],
        watch: Watcher,
        *,
        dry_run: bool,
        into_empty: bool,
        edited: bool,
    ) -> None:
        self._store = store
        self._watch = watch
        self._is_bare = not paths
        self._survey = survey = Survey(store)
        self._scope = scope = Scope(store, survey, paths)
        self._bounds = bounds = Bounds(store, survey, scope.paths)
        self._context = RepairContext(
            store, survey, scope, bounds, dry_run=dry_run, into_empty=into_empty, edited=edited
        )
        self.mirrors = MirrorRepair(self._context)
        # Each volume's id with the address of what has been named as offline.
        self._offline: set[tuple[int, str]] = set()
        self._audit: Audit | None = None
        self._counts: Counter[str] = Counter()

    def repairs(self) -> Generator[Repair]:
        for volume in self._scope.volumes.values():
            try:
                self._admit(volume)
            except OfflineError as error:
                yield from self._name_once(error)
        damaged = self._damaged_files()
        for done, position in enumerate(damaged):
            self._watch(Progress(phase="repairing files", done=done, total=len(damaged)))
            for file in self._store.files.at([position]).records():
                yield from self._repair(file)
        if self._audit:
            self._store.audits.record(replace(self._audit, ended=now()))
        yield from self._outcomes(self.mirrors.survey())

    def _admit(self, volume: StoredVolume) -> None:
        context = self._context
        is_named = volume.id in self._scope.named
        if context.into_empty and is_named and not is_remote(volume.address):
            if not self._survey.presence(volume).anchor:
                if sum(one.address == volume.address for one in self._scope.named.values()) > 1:
                    address = shown(volume.address)
                    raise UsageError(f"Several volumes take turns at {address}. Give one's name.")
                anchor = empty_disk(self._survey, volume)
                if not context.dry_run:
                    with wrap_os_errors(f"fill {shown(anchor.address)}"):
                        take_over(self._store, volume, anchor, partial(self._note_losses, volume))
                self._bounds.replace_disk(volume, anchor)
            context.filled.add(volume.id)
        self._bounds.require_online(volume)

    def _note_losses(self, volume: StoredVolume) -> None:
        """The old disk's checks must not stand for the new one, should this run be stopped."""
        store, time = self._store, now()
        steps = store.locations.select(LocationFilter(volume=volume.id), order="id")
        lost = [
            one.number
            for one in chain.from_iterable(steps)
            if one.result != UNFETCHED and not os.path.lexists(str(one.path))
        ]
        self._audit = audit = self._audit or self._create_audit()
        for some in in_parts(lost, _AT_A_TIME):
            checks = [
                replace(one, checked=time, result="missing", is_confirmed=False, found=None)
                for one in store.locations.numbered(list(some)).values()
            ]
            store.audits.record(audit, checks)

    def _damaged_files(self) -> list[int]:
        filters = [LocationFilter(result=result) for result in DAMAGED]
        whole = [LocationFilter(volume=id) for id in self._context.filled]
        held = map(self._context.as_found, chain(*map(self._scope.locations, filters + whole)))
        # Restoring an archive puts right the records in it, so files with only records come last.
        order = sorted((one.offset is not None, one.file) for one in held if one.result in DAMAGED)
        if self._is_bare and (
            outside := sum(map(self._store.locations.count, filters)) - len(order)
        ):
            left = counted(outside, "damaged location")
            self._watch(
                Notice(
                    message=f"Left out {left} outside the loaded folders. "
                    "Name a folder to repair it."
                )
            )
        return list(dict.fromkeys(position for _, position in order))

    def _repair(self, file: StoredFile) -> Iterator[Repair]:
        repairing = FileRepair(self._context, file)
        try:
            yield from self._outcomes(repairing.repairs())
        finally:
            # Until it is recorded, the next run comes by these folders, should this one be killed.
            self._context.close_folders()
            self._record(file, repairing)

    def _outcomes(self, found: Iterator[Repair | OfflineError]) -> Iterator[Repair]:
        for one in found:
            yield from self._name_once(one) if isinstance(one, OfflineError) else [one]

    def _name_once(self, error: OfflineError) -> Iterator[Repair]:
        volume = error.volume
        if (volume.id, error.address) in self._offline:
            return
        self._offline.add((volume.id, error.address))
        is_whole = error.address == (volume.address or "/")
        reason = printable(f"the volume {volume.name} is offline: {error}")
        if is_whole and volume.is_removable and volume.id not in self._scope.named:
            self._watch(Notice(message=f"The removable volume {volume.name} is offline: {error}."))
        else:
            yield Repair(
                outcome="offline",
                location=Location(path=error.address, volume=volume.name),
                ident="",
                reason=reason,
            )

    def _record(self, file: StoredFile, repairing: FileRepair) -> None:
        checks, findings = list(repairing.checks.noted.values()), repairing.findings
        if self._context.dry_run or not (checks or findings or repairing.checks.written):
            return
        audit = self._audit or self._create_audit()
        self._counts.update(INTACT for one in checks if one.result == INTACT)
        self._counts.update(finding.verdict for finding in findings)
        read = (known_size(file) or 0) * sum(one.result != "missing" for one in checks)
        counts = {"total": self._counts.total(), **self._counts}
        self._audit = replace(audit, counts=counts, bytes=audit.bytes + read)
        with self._store.writing():
            self._store.audits.record(self._audit, checks, findings)
            self._store.written_copies.record(repairing.checks.written)

    def _create_audit(self) -> Audit:
        sources = tuple(map(shown, self._scope.addresses()))
        return self._store.audits.create(
            Audit(counts={"total": 0}, sources=sources, started=now(), kind="repair")
        )
