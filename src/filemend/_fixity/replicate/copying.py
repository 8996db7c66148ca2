"""The jobs that give one side of a mirror the other's files, from a list that they have staged.

Each batch is written durably first, and then committed with its checks. So a job that is stopped
finds the files of its last batches in place and not cataloged, and adopts them.
"""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from itertools import chain
from typing import Any, ClassVar, NamedTuple, cast, get_args

from msgspec.structs import replace

from filemend._engine.plans import Plan
from filemend._engine.selection_task import read_positions, write_positions
from filemend._engine.task import Planner, Run, Task, Window
from filemend._fixity.replicate.dispatching import Dispatcher, WrittenBatch, gathered
from filemend._fixity.replicate.transfers import MOST_BYTES, Batch, Manner, Transfer, files_at_once
from filemend._fixity.writing.bounds import Bounds, OfflineError
from filemend._fixity.writing.copies import by_sha256, digests_by_name
from filemend._model.errors import FilemendError
from filemend._model.file import File, known_size
from filemend._model.fixity import INTACT, Audit, Cause, Finding
from filemend._model.history import Edit, EditBatch, now, origin_of
from filemend._model.location import PLAIN_FOLDER, Location, WrittenCopy, is_under
from filemend._model.messages import Progress, printable
from filemend._model.outcomes import ADOPTED, CONFLICT, DAMAGED, REFUSED, WRITTEN
from filemend._model.table import in_parts
from filemend._rules.location_rules import cause_of_change, was_seen_right
from filemend._rules.observation_rules import digests_of
from filemend._sources.damage import cause_of
from filemend._sources.packages.discovery import LoadedPackages
from filemend._sources.packages.package import is_plain_path
from filemend._sources.storage.addresses import is_remote, shown
from filemend._sources.storage.local_storage import spelled_on_disk
from filemend._sources.storage.web_session import WebSession
from filemend._store.records import FolderAccess, StoredFile, StoredLocation, StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._system.cluster import WorkerPool
from filemend._volumes.survey import Survey

_MOST_FILES = 1000
# The command prepares and commits every batch, and cannot keep up with more than these.
_MOST_LOCAL_WORKERS = 4

# Why a path is left alone, by the number that an entry has.
DIFFERS, IS_DAMAGED, IS_ARCHIVE = 1, 2, 3
_REFUSALS = {
    DIFFERS: "the mirror has had other bytes there since it was loaded; give the path that is "
    "wrong, on either side, to `filemend repair`",
    IS_DAMAGED: "it failed its last check; `filemend repair` restores it",
    IS_ARCHIVE: "the catalog has only the records of this web archive, and so cannot verify a copy "
    "of it; load the archive itself",
}


class Entry(NamedTuple):
    """Locations are given by their numbers."""

    # The location whose file is to be copied, and the one that the other side has at its path.
    model: int
    outdated: int = 0
    # The id of the mirror, if it is not the job's own.
    mirror: int = 0
    refusal: int = 0


_WIDTH = len(Entry._fields)


def write_entries(run: Run[SqlStore], steps: Iterable[list[Entry]]) -> int:
    return write_positions(run.folder, (list(chain(*some)) for some in steps)) // _WIDTH


class CopyingTask(Task[SqlStore], frozen=True):
    """What it stages has the number of `entries`, and perhaps their `bytes`."""

    needs_sql: ClassVar[bool] = True

    def copier(self, run: Run[SqlStore]) -> "Copier":
        raise NotImplementedError

    def cluster(self) -> str | None:
        """The address of the Dask scheduler whose workers are to copy."""
        return None

    def tell(self, batch: Batch) -> None:
        """Is called once it is committed."""

    def windows(self, run: Run[SqlStore], cursor: Any) -> Iterator[Window]:
        copier, done = self.copier(run), cursor or 0
        with closing(copier.results(done, self.cluster())) as results:
            for result in results:
                batch, fault = result.batch, _error_of(result.batch)
                if fault:
                    # What is in place is committed. The rest is tried again.
                    batch.transfers, batch.size = [one for one in batch.transfers if one.seen], 0
                done += batch.size
                yield Window(result, batch.size, done, partial(copier.record, result))
                self.tell(batch)
                if fault:
                    raise fault
        copier.end()

    def planner(self, run: Run[SqlStore]) -> Planner[SqlStore]:
        return partial(_plan, origin_of({"rule": self.kind}))

    def plans_ahead(self) -> bool:
        return False


class _Result(NamedTuple):
    batch: Batch
    # The copies that were found to have other bytes, as their checks leave them.
    bad_copies: list[StoredLocation]
    folders: dict[str, FolderAccess]
    time: str


class Copier:
    """One process's share of a job."""

    def __init__(self, run: Run[SqlStore], manner: Manner, own: StoredVolume | None = None) -> None:
        """`own` is the job's mirror. In a dry run it may not be stored, and then has the id 0."""
        self._run = run
        self._store = store = run.store
        self._manner = manner
        self._survey = Survey(store)
        self._volumes = store.volumes.layout().by_id
        self._own = own
        self._inner: dict[int, list[StoredVolume]] = {}
        self._audit: Audit | None = None

    def results(self, start: int, scheduler: str | None) -> Generator[_Result]:
        """Writes the entries from this one on. Close the iterator to stop the workers early."""
        run, bounds = self._run, Bounds(self._store, self._survey, ())
        count, size = run.staged["entries"] - start, run.staged.get("bytes", 0)
        most_files, most_bytes = min(_MOST_FILES, run.window_size, files_at_once()), MOST_BYTES
        dispatcher = Dispatcher(self._store, bounds, self._manner, run.watch, self._report)
        # The workers end first, so that nothing is written once the folders are tidied.
        with closing(dispatcher), self._pool(scheduler, is_little=count <= most_files) as pool:
            if pool and pool.shared and count:
                # Each worker is to have a share.
                most_files = min(most_files, -(-count // pool.width))
                most_bytes = min(most_bytes, size // pool.width) or most_bytes
            batches = _batches(self._transfers(start, most_files), most_files, most_bytes)
            written = dispatcher.written(batches, pool)
            yield from map(self._result, gathered(self._store, written, run.window_size))

    @contextmanager
    def _pool(self, scheduler: str | None, *, is_little: bool) -> Iterator[WorkerPool | None]:
        """One batch is not worth the start of a local worker, which would also outrun a rate."""
        options = self._run.options
        if options.dry_run or (not scheduler and (is_little or options.rate)):
            yield None
            return
        with WebSession.current().worker_pool(scheduler) as pool:
            yield pool if pool.shared else pool._replace(width=min(pool.width, _MOST_LOCAL_WORKERS))

    @cached_property
    def packages(self) -> LoadedPackages:
        return LoadedPackages(
            one for one in self._store.volumes.roots() if one.kind != PLAIN_FOLDER
        )

    # Before writing

    def _transfers(self, start: int, size: int) -> Iterator[tuple[StoredVolume, Transfer | None]]:
        end = self._run.staged["entries"]
        for numbers in read_positions(
            self._run.folder, start * _WIDTH, end * _WIDTH, size * _WIDTH
        ):
            yield from self._transfers_of([Entry(*some) for some in in_parts(numbers, _WIDTH)])

    def _transfers_of(self, entries: list[Entry]) -> Iterator[tuple[StoredVolume, Transfer | None]]:
        """Each with its volume. None for an entry that the catalog has overtaken since."""
        store = self._store
        numbered = store.locations.numbered([n for one in entries for n in one[:2] if n])
        positions = sorted({one.file for one in numbered.values()})
        files = {one.position: one for one in store.files_as_stored.at(positions).records()}
        standing = store.locations.held(list(numbered))
        targets = {
            entry: self._place(entry, standing[entry.model], standing.get(entry.outdated))
            for entry in entries
            if all(number in standing for number in entry[:2] if number)
        }
        there = self._locations_at(targets.values())
        for entry in entries:
            model, outdated = numbered[entry.model], numbered.get(entry.outdated)
            if entry not in targets:
                yield self._volumes[model.volume_id], None
                continue
            file, (path, volume) = files[model.file], targets[entry]
            transfer = Transfer(path, model, _wanted(file, model), file.mimetype)
            transfer.outdated = (outdated, files[outdated.file]) if outdated else None
            if reason := _REFUSALS.get(entry.refusal) or self._objection(transfer, volume, file):
                transfer.give_up(REFUSED, reason)
            is_done = (model.file, volume.id, path) in there
            yield volume, None if is_done and not reason else transfer

    def _locations_at(
        self, targets: Iterable[tuple[str, StoredVolume]]
    ) -> set[tuple[int, int, str | None]]:
        """The file, the volume and the path of each."""
        paths: dict[int, set[str]] = {}
        for path, volume in targets:
            paths.setdefault(volume.id, set()).add(path)
        among = self._store.locations.among
        found = chain.from_iterable(among(self._volumes[id], some) for id, some in paths.items())
        return {(one.file, one.volume_id, one.path) for one in found}

    def _volume_at(self, path: str, mirror: StoredVolume) -> StoredVolume:
        """The mirror, or a volume that is mounted within it."""
        if mirror.id not in self._inner:
            self._inner[mirror.id] = self._survey.below(mirror.address)[::-1]
        inner = (one for one in self._inner[mirror.id] if is_under(path, one.address))
        return next(inner, mirror)

    def _place(
        self, entry: Entry, model: StoredLocation, outdated: StoredLocation | None
    ) -> tuple[str, StoredVolume]:
        if outdated:
            path, volume = str(outdated.path), self._volumes[outdated.volume_id]
        else:
            mirror = self._volumes[entry.mirror] if entry.mirror else self._own
            assert mirror is not None
            path = self._volumes[mirror.mirror_of].rebased(str(model.path), mirror.address)
            volume = self._volume_at(path, mirror)
        return (path if is_remote(path) else spelled_on_disk(path)), volume

    def _objection(self, transfer: Transfer, volume: StoredVolume, file: File) -> str | None:
        path, name = transfer.path, transfer.path[len(volume.address) + 1 :]
        if not digests_by_name(transfer.wanted):
            return "its file has no digest by which to verify a copy"
        if not is_plain_path(name):
            return "a part of its path is empty, `.` or `..`"
        if transfer.outdated and (package := self.packages.holding(path)):
            transfer.aside_in = package.path
            is_declared = self._manner.is_repair and package.declared(package.name_of(path))
            if is_declared and not package.declares(path, digests_of(file)):
                return "its package declares other bytes than those of the other side"
        return None

    # Writing

    def _result(self, written: WrittenBatch) -> _Result:
        bad_copies = [self._checked(*one) for one in written.bad_copies]
        return _Result(written.batch, bad_copies, written.folders, now())

    def _report(self, read: int) -> None:
        total = self._run.staged.get("bytes")
        self._run.watch(
            Progress(phase="copying, in MB", done=read // 10**6, total=total and total // 10**6)
        )

    def _checked(self, copy: StoredLocation, modified: str | None) -> StoredLocation:
        if copy.result in get_args(Cause):
            return copy  # The audit that found it knows more.
        added = partial(self._store.locations.added_at, copy)
        package = self.packages.holding(str(copy.path))
        is_declared = bool(package and package.declared(package.name_of(str(copy.path))))
        cause = cause_of_change(copy, modified, added, is_declared=is_declared)
        return replace(copy, checked=now(), result=cause, is_confirmed=False, found=None)

    # After writing

    def record(self, result: _Result) -> None:
        """In the commit of the edits: the checks, the events, and who owns the new folders."""
        store, volume = self._store, result.batch.volume
        made = {(one.model.file, one.path): one for one in result.batch.transfers if one.seen}
        stored = [
            (location, transfer)
            for location in store.locations.among(volume, {path for _, path in made})
            if (transfer := made.get((location.file, str(location.path))))
        ]
        if result.folders:
            store.folders.note_access(volume, result.folders)
        if not (stored or result.bad_copies):
            return
        audit = self._audit or self._create_audit(volume)
        assert audit.id is not None
        findings = list(map(_finding, result.bad_copies))
        counts = Counter(audit.counts)
        counts.update({INTACT: len(stored), "changed": len(findings)})
        counts["total"] += len(stored) + len(findings)
        read = sum(known_size(one.wanted) or 0 for _, one in stored)
        self._audit = replace(audit, counts=dict(+counts), bytes=audit.bytes + read)
        store.audits.record(self._audit, result.bad_copies, findings)
        store.audits.note_intact(audit.id, (one.number for one, _ in stored), result.time)
        store.written_copies.record(
            [
                WrittenCopy(
                    location=location,
                    kind="repair" if self._manner.is_repair else "replication",
                    written=result.time,
                    source=one.source,
                    set_aside=one.set_aside,
                )
                for location, one in stored
                if one.outcome == WRITTEN
            ]
        )

    def end(self) -> None:
        if self._audit:
            self._store.audits.record(replace(self._audit, ended=now()))

    def _create_audit(self, volume: StoredVolume) -> Audit:
        audit = Audit(counts={"total": 0}, sources=(shown(volume.address),), started=now())
        kind = replace(audit, kind="repair" if self._manner.is_repair else "replicate")
        return self._store.audits.create(kind)


def _wanted(file: StoredFile, model: Location) -> File:
    """Digests that were computed from the same bytes agree, so then one of them will do."""
    return by_sha256(file) if was_seen_right(model) else file


def _batches(
    transfers: Iterable[tuple[StoredVolume, Transfer | None]], most_files: int, most_bytes: int
) -> Iterator[Batch]:
    """Links start a new one, since what they lead to must be in place."""
    batch, paths, size, was_link = None, set[str](), 0, False
    for volume, one in transfers:
        is_link = bool(one.model.link) if one else was_link
        if batch and (
            batch.size == most_files
            or size >= most_bytes
            or is_link > was_link
            or (one and volume.id != batch.volume.id)
        ):
            yield batch
            batch, paths, size = None, set(), 0
        batch, was_link = batch or Batch(volume, []), is_link
        batch.size += 1
        if one:
            if one.path in paths and not one.outcome:
                one.give_up(REFUSED, "the catalog lists another file there too")
            batch.transfers.append(one)
            paths.add(one.path)
            size += one.wanted.size or 0
    if batch:
        yield batch


def _error_of(batch: Batch) -> FilemendError | None:
    if isinstance(error := batch.fault, OfflineError):
        return FilemendError(f"The volume {error.volume.name} is offline: {error}. Connect it.")
    cause = cause_of(error) if isinstance(error, OSError) else error
    return (
        FilemendError(f"Cannot write to {shown(batch.volume.address)}: {cause}.") if error else None
    )


def _finding(copy: StoredLocation) -> Finding:
    path, reason = printable(str(copy.path)), "its bytes are wrong"
    cause = cast("Cause", copy.result)
    return Finding(verdict="changed", path=path, ident=copy.ident, reason=reason, cause=cause)


def _plan(origin: str, store: SqlStore, result: _Result, plan: Plan) -> None:
    added: dict[int, list[Location]] = {}
    removed: dict[int, list[Location]] = {}
    volume = result.batch.volume
    for one in result.batch.transfers:
        if one.outcome in (WRITTEN, ADOPTED):
            plan.counts[one.outcome] += 1
        else:
            plan.reject_path(shown(one.path), str(one.outcome), printable(str(one.reason)))
        if one.seen and volume.id:
            location = replace(
                one.seen,
                checked=result.time,
                result=INTACT,
                volume=volume.name,
                has_url=one.model.has_url,
            )
            added.setdefault(one.model.file, []).append(location)
            if one.outdated:
                removed.setdefault(one.outdated[0].file, []).append(one.outdated[0])
    for copy in result.bad_copies:
        reason = f"it is {copy.result}, and so was not copied from; audit it"
        plan.reject_path(shown(str(copy.path)), DAMAGED, reason)
    files = store.files.at(sorted({*added, *removed}))
    edits = [
        Edit(
            file,
            file,
            origin,
            added_locations=tuple(added.pop(file.position, ())),
            removed_locations=tuple(removed.get(file.position, ())),
        )
        for file in files.records()
    ]
    plan.add(EditBatch.of(edits))
    for location in chain(*added.values()):
        reason = "its file was merged or deleted meanwhile; run the command again"
        plan.reject_path(shown(str(location.path)), CONFLICT, reason)
