"""The `Catalog`. Methods import what they need, so that a look-up starts without the job engine."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from msgspec.structs import replace

from filemend._catalog.arguments import (
    check_field,
    check_warning_kind,
    conditions_in,
    files_for,
    job_id,
    target_for,
)
from filemend._catalog.connection import Connection, with_errors_explained
from filemend._catalog.roles import require_editor
from filemend._model.digests import asked_for
from filemend._model.errors import NotFoundError, UsageError
from filemend._model.file import File, Status, plain
from filemend._model.fixity import Audit, Finding
from filemend._model.health import Health
from filemend._model.history import Change, Editor
from filemend._model.idents import new_ident, parse_ident
from filemend._model.job import PUSH_KINDS, Decision, FileWarning, Job, JobOptions, Reject, Review
from filemend._model.location import Check, Location, WrittenCopy, plain_location
from filemend._model.messages import Watcher, ignore_events
from filemend._model.repair import Repair
from filemend._model.report import Report
from filemend._model.selection import Selection
from filemend._model.table import as_tuple
from filemend._model.volume import Volume
from filemend._store.backends import as_sql, copy_store, require_sql
from filemend._store.interface import Store, all_changes, from_pages
from filemend._store.records import StoredFile
from filemend._store.sql.sql_store import SqlStore

if TYPE_CHECKING:
    from filemend._engine.task import Task
    from filemend._rules.observation_rules import Policy

StrPath = str | os.PathLike[str]
# A path, an open file or rows.
PathOrRows = StrPath | Iterable[object]

_DEFAULTS = JobOptions()
_MOST_FAULTS = 100
# How many records an iterator reads at a time.
_PAGE = 1000


@with_errors_explained
class Catalog:
    """One connection to a catalog. Use it from one thread at a time, and close it.

    `location` is a SQLite path, a `postgresql://` URL or the URL of a Fatcat API. `watch` is called
    with each `Progress` and `Notice` of long work. Failures raise a `FilemendError`. The `token`,
    by default the one in FATCAT_API_AUTH_TOKEN, names the editor of a job that names none.

    A catalog of an earlier release is upgraded by the first call, other than a dry run, `copy` or
    `verify`.

    `where` takes conditions as the command line's `--where` does; all must hold.
    """

    def __init__(
        self,
        location: StrPath,
        *,
        create: bool = False,
        token: str | None = None,
        watch: Watcher = ignore_events,
    ) -> None:
        self._connection = Connection(os.fspath(location), create=create, token=token, watch=watch)
        self._watch = watch

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    # Files

    def status(self, *, where: Sequence[str] = ()) -> Status:
        store = self._sql_store("`status`")
        if not where:
            return store.status()
        from filemend._catalog.selected_files import status_of_selection

        return status_of_selection(store, self._selection(where), self._watch)

    def health(self, *, within: str | timedelta | None = None, copies: int | None = None) -> Health:
        """The verdict of `status --check`. It reads no file's bytes, and writes nothing.

        `within` asks that every location was checked that recently, and `copies` that every file
        has so many.
        """
        from filemend._catalog.verdict import health_of

        return health_of(self._sql_store("`status`"), within, copies)

    def get(self, key: StrPath) -> File:
        """The file with an ident, in any state, or the first active one with a digest or path."""
        return self.find(key)[0]

    def find(self, key: StrPath) -> list[File]:
        """As `get`, but every file that shares the digest."""
        return list(map(plain, files_for(self._store, key)))

    def files(self, *, where: Sequence[str] = ()) -> Iterator[File]:
        """The active files, read a batch at a time. The loop may use this catalog, or stop early.

        No file comes twice. Each is as it was when its batch was read, and files that are created
        after the first batch are left out.
        """
        from filemend._catalog.selected_files import selected_files

        store = self._sql_store("`files`")
        return self._connection.iterate(selected_files(store, self._selection(where), self._watch))

    def history(self, key: StrPath) -> list[Change]:
        """The accepted edits of the file that `get` gives, newest first.

        A path at which no file is any more stands for the last one that was there.
        """
        ident = files_for(self._store, key, or_formerly=True)[0].ident
        return list(map(_plain_change, self._store.history.of_files([ident]).get(ident, [])))

    def locations(self, key: StrPath) -> list[Location]:
        """Where the file that `get` gives is kept, each place with its last check."""
        store = as_sql(self._store)
        held = store.locations.of_files([self._position(key)]).values() if store else ()
        return [plain_location(location) for some in held for location in some]

    def checks(self, key: StrPath) -> list[Check]:
        """Every check of a location that the file has or once had, newest first."""
        store = as_sql(self._store)
        found = (
            store.audits.checks([self._position(key, or_formerly=True)]).values() if store else ()
        )
        return [check for some in found for check in some]

    def written_copies(self, key: StrPath) -> list[WrittenCopy]:
        """As `checks`, but what `repair` and `replicate` have written."""
        store = as_sql(self._store)
        if not store:
            return []
        position = self._position(key, or_formerly=True)
        return store.written_copies.of_files([position]).get(position, [])

    def iter_locations(self, *, where: Sequence[str] = ()) -> Iterator[tuple[str, Location]]:
        """Each location of the active files, after its file's ident, read as `files` reads.

        A condition on locations, such as `volume=NAME`, also leaves out those that do not meet it.
        """
        from filemend._catalog.selected_locations import selected_locations

        store = self._sql_store("`iter_locations`")
        found = selected_locations(store, self._selection(where), self._watch)
        return self._connection.iterate(found)

    def iter_checks(self, *, where: Sequence[str] = ()) -> Iterator[tuple[str, Check]]:
        """As `iter_locations`, but what `checks` gives for each file."""
        from filemend._catalog.selected_locations import selected_checks

        store = self._sql_store("`iter_checks`")
        return self._connection.iterate(selected_checks(store, self._selection(where), self._watch))

    def export(
        self,
        output: StrPath | BinaryIO,
        *,
        format: str | None = None,
        where: Sequence[str] = (),
        all_checks: bool = False,
    ) -> int:
        """Writes the active files, and says how many. For locations and corrections, how many rows.

        A path's name gives the compression, and the format unless that is named. The default is a
        dump. With `all_checks`, PREMIS also has the passes before each location's last check.
        """
        from filemend._catalog.export import export

        return export(
            self._sql_store("`export`"),
            output,
            format,
            conditions_in(where),
            self._watch,
            all_checks=all_checks,
        )

    def report(self, *, where: Sequence[str] = ()) -> Report:
        """What the collection holds, in how many copies, and how recently they were checked."""
        from filemend._catalog.collection_report import make_report

        return make_report(self._sql_store("`report`"), self._watch, conditions_in(where))

    # Volumes

    def volumes(self, *, retired: bool = False) -> list[Volume]:
        """The loaded ones as they are now, in order of address, and on request the retired ones."""
        from filemend._volumes.overview import volumes_of

        return volumes_of(self._sql_store("`volumes`"), retired=retired)

    def set_volume(
        self,
        volume: StrPath,
        *,
        name: str | None = None,
        removable: bool | None = None,
        storage: str | None = None,
        mirror_of: StrPath | None = None,
        options: JobOptions = _DEFAULTS,
    ) -> Job:
        """Changes what is given. `volume`, here and below, is a name or an address.

        `storage` labels all the volumes on its file system, share or bucket, and "" clears that.
        `mirror_of` is the volume that it is a mirror of, or "" for none.
        """
        from filemend._tasks.volume_tasks import SetVolume

        original = None if mirror_of is None else self._volume(mirror_of)[0] if mirror_of else 0
        task = SetVolume(*self._volume(volume), name, removable, storage, original)
        return self._run(task, options)

    def move_volume(
        self, volume: StrPath, path: StrPath, *, options: JobOptions = _DEFAULTS
    ) -> Job:
        """Records that its files are now in a folder or a bucket prefix, where all are due."""
        from filemend._sources.storage.addresses import find_sources
        from filemend._tasks.volume_tasks import MoveVolume

        task = MoveVolume(*self._volume(volume), find_sources([os.fsdecode(path)])[0])
        return self._run(task, options)

    def retire_volume(self, volume: StrPath, *, options: JobOptions = _DEFAULTS) -> Job:
        """Removes its locations. The outcome `no-copy-left` counts files with no other copy."""
        from filemend._tasks.volume_tasks import RetireVolume

        return self._run(RetireVolume(*self._volume(volume)), options)

    # Jobs

    def load(
        self,
        *inputs: PathOrRows,
        format: str | None = None,
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
        base: StrPath | None = None,
        all_captures: bool = False,
        mark_truncated: bool = False,
        replay: str | None = None,
        digests: Iterable[str] = (),
        pronom: bool = False,
        exclude: Iterable[str] = (),
        as_folder: bool = False,
        scheduler: str | None = None,
        options: JobOptions = _DEFAULTS,
    ) -> Job:
        """Creates files from folders, dumps or other listings. `columns` names a field's column.

        An input is a path, an open file, or an iterable of observations, files, dicts or lines.
        `exclude` has patterns for what to leave out of folders. `digests=["sha512"]` and `pronom`
        ask for those values of the files in them.
        Bags and OCFL objects are taken by their manifests, unless `as_folder`.
        Relative paths start at `base`, or else at the folder of their listing.
        `replay` is the URL of a service that replays the captures, which then get a URL there.
        """
        from filemend._tasks.load.loading import Load
        from filemend._tasks.rows.listing_task import listing_base, listing_inputs

        listings = listing_inputs(inputs, encoding), format, dict(columns or {}) or None, encoding
        task = Load(
            *listings,
            listing_base(base),
            all_captures,
            mark_truncated,
            replay,
            as_tuple(exclude),
            digests=asked_for(digests),
            pronom=pronom,
            as_folder=as_folder,
            scheduler=scheduler,
        )
        return self._run(task, options)

    def import_(
        self,
        *inputs: PathOrRows,
        format: str | None = None,
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
        base: StrPath | None = None,
        keep_mimetype: bool = False,
        keep_urls: bool = False,
        replace_disputed: bool = False,
        mark_truncated: bool = False,
        options: JobOptions = _DEFAULTS,
    ) -> Job:
        """Applies observations to the files that the catalog has. Inputs are as for `load`."""
        from filemend._tasks.importing import Import
        from filemend._tasks.rows.listing_task import listing_base, listing_inputs

        policy = _policy(keep_mimetype, keep_urls, replace_disputed, mark_truncated)
        listings = listing_inputs(inputs, encoding), format, dict(columns or {}) or None, encoding
        return self._run(Import(*listings, listing_base(base), policy), options)

    def backfill(
        self,
        *sources: StrPath,
        indexes: Sequence[StrPath] = (),
        wayback: str | None = None,
        live: bool = False,
        allow_networks: Sequence[str] = (),
        request_rates: Mapping[str, float] | None = None,
        timeout: float | None = None,
        retry: str | None = None,
        as_files: bool = False,
        digests: Iterable[str] = (),
        pronom: bool = False,
        exclude: Iterable[str] = (),
        scheduler: str | None = None,
        where: Sequence[str] = (),
        keep_mimetype: bool = False,
        keep_urls: bool = False,
        replace_disputed: bool = False,
        mark_truncated: bool = False,
        options: JobOptions = _DEFAULTS,
    ) -> Job:
        """Reads files' bytes, and applies what matches.

        `sources` are read whole, unless there are `indexes` to say which of their records to read.
        `request_rates` has requests a second for `replay`, `cdx`, `live` or `source`. `retry` is
        `transient` or `all`. `digests=["sha512"]` and `pronom` ask for those values too.
        """
        from filemend._fetch.fetch_options import FetchOptions, absolute_addresses
        from filemend._http.policy import request_policy
        from filemend._tasks.backfill.backfilling import Backfill

        fetching = FetchOptions(
            indexes=absolute_addresses(as_tuple(indexes)),
            folders=absolute_addresses(sources if indexes else ()),
            wayback=wayback,
            live=live,
            allowed_networks=as_tuple(allow_networks),
            policy=request_policy(request_rates, timeout),
            scheduler=scheduler,
            digests=asked_for(digests),
        )
        scanned = absolute_addresses(() if indexes else sources)
        selection = self._selection(where, options.rejects)
        policy = _policy(keep_mimetype, keep_urls, replace_disputed, mark_truncated)
        patterns = as_tuple(exclude)
        task = Backfill(scanned, as_files, fetching, retry, selection, policy, patterns, pronom)
        return self._run(task, options)

    def clean_urls(
        self,
        *,
        indexes: Sequence[StrPath] = (),
        wayback: str | None = None,
        request_rates: Mapping[str, float] | None = None,
        timeout: float | None = None,
        where: Sequence[str] = (),
        options: JobOptions = _DEFAULTS,
    ) -> Job:
        """Tidies URLs, and expands short Wayback timestamps if told where to look them up."""
        from filemend._fetch.fetch_options import FetchOptions, absolute_addresses
        from filemend._http.policy import request_policy
        from filemend._tasks.cleaning import CleanUrls

        policy = request_policy(request_rates, timeout)
        fetching = FetchOptions(
            indexes=absolute_addresses(as_tuple(indexes)), wayback=wayback, policy=policy
        )
        return self._run(CleanUrls(self._selection(where, options.rejects), fetching), options)

    def clean_duplicates(
        self, *, where: Sequence[str] = (), options: JobOptions = _DEFAULTS
    ) -> Job:
        """Merges the selected files that have one SHA-1, unless they clash in another value."""
        from filemend._tasks.cleaning import CleanDuplicates

        return self._run(CleanDuplicates(self._selection(where, options.rejects)), options)

    def clean_types(self, *, where: Sequence[str] = (), options: JobOptions = _DEFAULTS) -> Job:
        """Puts back each type that a job has replaced although the bytes do not refute it."""
        from filemend._tasks.cleaning import CleanTypes

        return self._run(CleanTypes(self._selection(where, options.rejects)), options)

    def set(
        self,
        *assignments: str,
        where: Sequence[str] = (),
        all: bool = False,
        options: JobOptions = _DEFAULTS,
    ) -> Job:
        """Applies each `FIELD=VALUE` to the files that meet `where`, or else to `all`."""
        from filemend._query.assignments import parse_assignments
        from filemend._tasks.set_fields import Set

        assignment, where = parse_assignments(assignments), conditions_in(where)
        if bool(where) == all:
            raise UsageError("Say which files to change: either with --where, or with --all.")
        selection = self._selection(where, options.rejects)
        return self._run(Set.of(assignment, selection, where), options)

    def apply(
        self,
        function: Callable[[File], File | None],
        *,
        where: Sequence[str] = (),
        options: JobOptions = _DEFAULTS,
    ) -> Job:
        """Stores what a function makes of each selected file, as one job. None changes nothing.

        The function runs in this process, on all the files before the first edit is made. A result
        that changes a size or a digest that the file has is a `conflict`, and is not stored. A
        size of 0 counts as missing, unless the file has the SHA-1 of no bytes.
        """
        from filemend._tasks.apply_function import Apply

        return self._run(Apply.of(function, self._selection(where, options.rejects)), options)

    def audit(
        self,
        *sources: StrPath,
        budget: int | str | None = None,
        older_than: str | timedelta | None = None,
        quick: bool = False,
        exclude: Iterable[str] = (),
        roots: Mapping[str, str] | None = None,
        as_files: bool = False,
        readers: int | None = None,
        scheduler: str | None = None,
        request_rates: Mapping[str, float] | None = None,
        timeout: float | None = None,
        accept: Iterable[str] = (),
        from_audit: int | None = None,
        found: Callable[[Finding], object] = lambda finding: None,
        options: JobOptions = _DEFAULTS,
    ) -> Audit:
        """Checks the locations in the sources, or in all loaded folders, and records the checks.

        `found` is called with each finding. `budget` is a number of locations, or text such as
        `500GB` or `2h`. `roots` maps folders that the catalog names to where they are now. `accept`
        names the kinds of finding to take into the catalog, as a job. With `from_audit`, it takes
        only what that audit showed, and only where the bytes are still those.
        """
        from filemend._fixity.audit.auditing import AuditRequest, run_audit
        from filemend._http.policy import request_policy
        from filemend._sources.storage.web_session import WebSession
        from filemend._system.cluster import watching_clusters

        request = AuditRequest(
            tuple(map(os.fsdecode, sources)),
            budget,
            older_than,
            quick,
            as_tuple(exclude),
            roots or {},
            as_files,
            scheduler,
            as_tuple(accept),
            readers,
            from_audit,
        )
        session = WebSession(request_policy(request_rates, timeout))
        store = self._sql_store("`audit`")
        with watching_clusters(self._watch):
            return session.run(run_audit, store, request, options, found, self._watch)

    def audits(self) -> list[Audit]:
        """Every recorded audit, newest first."""
        return self._sql_store("`audits`").audits.page()

    def findings(self, audit: int) -> Iterator[Finding]:
        """All that a recorded audit found, in the order in which it did."""
        log = self._sql_store("`audits`").audits
        newest = log.page(limit=1)
        if not (newest and 0 < audit <= (newest[0].id or 0)):
            raise NotFoundError(f"There is no audit {audit}. `filemend audits` lists them.")
        return self._connection.iterate(from_pages(partial(log.findings, audit, limit=_PAGE)))

    def push(
        self,
        *sources: StrPath,
        digests: Iterable[str] = (),
        allow_scriptable: bool = False,
        where: Sequence[str] = (),
        options: JobOptions = _DEFAULTS,
    ) -> Job:
        """Makes the sources agree with the catalog: objects in their type, bags in `digests`.

        An object gets a type that browsers run, such as HTML, only with `allow_scriptable`.
        """
        from filemend._sources.storage.addresses import find_sources
        from filemend._tasks.push.pushing import Push

        addresses = tuple(find_sources(map(os.fsdecode, sources)))
        selection = self._selection(where, options.rejects)
        return self._run(Push(addresses, selection, as_tuple(digests), allow_scriptable), options)

    def repair(
        self,
        *paths: StrPath,
        dry_run: bool = False,
        into_empty: bool = False,
        edited: bool = False,
        found: Callable[[Repair], object] = lambda repair: None,
    ) -> list[Repair]:
        """Restores what was last found corrupt or missing, or a mirror lacks, from other copies.

        It covers `paths`, which may be volumes' names, or else every volume, and calls `found` as
        each is done. `into_empty` fills the empty disk that replaces a named volume's. `edited`
        restores the edited and suspect files among `paths` too.
        """
        from filemend._fixity.repair.repairing import run_repair

        store = self._sql_store("`repair`")
        names = [os.fspath(path) for path in paths]
        return run_repair(
            store, names, found, self._watch, dry_run=dry_run, into_empty=into_empty, edited=edited
        )

    def replicate(
        self,
        volume: StrPath,
        destination: StrPath,
        *,
        allow_scriptable: bool = False,
        scheduler: str | None = None,
        where: Sequence[str] = (),
        options: JobOptions = _DEFAULTS,
    ) -> Job:
        """Makes or updates a verified mirror of a volume, and catalogs it. It deletes nothing.

        `destination` is a folder, a bucket prefix or a mirror's name. An object gets a type that
        browsers run, such as HTML, only with `allow_scriptable`.
        """
        from filemend._fixity.replicate.destinations import address_named
        from filemend._fixity.replicate.replicating import Replicate

        address = address_named(self._sql_store("`replicate`"), os.fsdecode(destination))
        selection = self._selection(where, options.rejects)
        task = Replicate(*self._volume(volume), address, selection, allow_scriptable, scheduler)
        return self._run(task, options)

    def undo(self, target: int | str, *, options: JobOptions = _DEFAULTS) -> Job:
        """Reverses a job or an editgroup, but for what later edits have touched."""
        from filemend._tasks.undo import Undo

        target = target_for(target)
        if isinstance(target, int) and self.job(target).kind in PUSH_KINDS:
            from filemend._tasks.push.pushing import UndoPush

            return self._run(UndoPush(target), options)
        return self._run(Undo(target), options)

    def undo_jobs(self, jobs: Iterable[int], *, options: JobOptions = _DEFAULTS) -> list[Job]:
        """Undoes each, newest first, and gives the undos. Skips those that have no effect."""
        from filemend._tasks.undo import jobs_to_undo

        if options.rejects:
            raise UsageError(
                "A rejects file is of one job. Undo the jobs one by one to get theirs."
            )
        turns = jobs_to_undo(self._store, map(job_id, jobs), self._watch)
        return [self.undo(job, options=options) for job in turns]

    def resume(self, job: int) -> Job:
        from filemend._catalog.task_kinds import task_of
        from filemend._engine.runner import resume_job
        from filemend._system.cluster import watching_clusters

        stopped = self.job(job)
        with watching_clusters(self._watch, is_resumed=True):
            resumed = resume_job(self._store, job, task_of(stopped.kind), self._watch)
        return self._with_mirrors(resumed) if stopped.state == "accepting" else resumed

    def accept(self, job: int, *, editor: str | None = None) -> Review:
        """`editor`, here and below, is the reviewer. The default is as for a job's editor."""
        from filemend._engine.review import accept_job

        review = accept_job(self._store, job_id(job), editor, self._watch)
        accepted = self.job(job)
        notes = self._with_mirrors(accepted).notes[len(accepted.notes) :]
        return replace(review, consequences=[*review.consequences, *notes])

    def reject(self, job: int, *, editor: str | None = None) -> Review:
        from filemend._engine.review import reject_job

        return reject_job(self._store, job_id(job), editor)

    def drop(
        self,
        job: int,
        *files: str,
        types: tuple[str, str] | None = None,
        conflicts: bool = False,
        editor: str | None = None,
    ) -> Review:
        """Permanently takes edits out of a job that waits for review. A merge goes as one.

        They are the edits of `files`, those that replace the first of `types` with the second, and
        with `conflicts` those that keep their editgroups from being accepted.
        """
        from filemend._engine.review import drop_from_job

        store = self._sql_store("`drop`")
        if not (files or types or conflicts):
            raise UsageError("Say which edits to drop: by their files, --types or --conflicts.")
        found = [file for key in files for file in files_for(store, key)]
        return drop_from_job(store, job_id(job), editor, found, types, conflicts)

    def decisions(self, target: int | str) -> list[Decision]:
        """Who accepted, rejected or dropped what of a job or an editgroup: the last hundred."""
        if isinstance(target := target_for(target), int):
            self.job(target)
        return self._store.reviews.decisions(target)

    def jobs(self) -> list[Job]:
        """Every job, newest first."""
        return self._store.jobs.page()

    def job(self, job: int) -> Job:
        return self._store.jobs.get(job_id(job))

    def changes(
        self,
        job: int,
        *,
        field: str | None = None,
        types: tuple[str, str] | None = None,
        after: str | None = None,
        limit: int = 100,
    ) -> list[Change]:
        """A page of a job's edits, from after an edit's id. `iter_changes` gives them all.

        `field` narrows them to those that change it, and `types` to those that replace the first
        type with the second.
        """
        check_field(field)
        self.job(job)
        if limit < 0:
            raise UsageError("The limit cannot be negative.")
        changes = self._store.history.of_job(
            job, field=field, types=types, after=after, limit=limit
        )
        return list(map(_plain_change, changes))

    def iter_changes(
        self, job: int, *, field: str | None = None, types: tuple[str, str] | None = None
    ) -> Iterator[Change]:
        """All that `changes` gives page by page, read a batch at a time."""
        check_field(field)
        self.job(job)
        page = partial(self.changes, job, field=field, types=types)
        return self._connection.iterate(all_changes(lambda after, n: page(after=after, limit=n)))

    def rejects(self, job: int) -> list[Reject]:
        """The job's first thousand rejects of each outcome."""
        self.job(job)
        return list(self._store.jobs.rejects(job).values())

    def warnings(self, job: int, *, kind: str | None = None) -> Iterator[FileWarning]:
        """All the files that a job found `disputed`, `truncated` or `contradicted`, or one kind."""
        check_warning_kind(kind)
        self.job(job)
        page = partial(self._store.jobs.warnings, job, kind=kind, limit=_PAGE)
        return self._connection.iterate(from_pages(page))

    # Administration

    def verify(self) -> list[str]:
        """What is wrong with the catalog, up to a hundred faults. Empty if it is sound."""
        # It may be asked of a backup that an earlier release is to open, or of a damaged catalog.
        with dry_run_of(self), closing(self._sql_store("`verify`").faults(self._watch)) as found:
            return list(islice(found, _MOST_FAULTS))

    def copy(self, destination: StrPath) -> None:
        """Makes a whole copy, with all history, at a new path or in an empty database.

        The copy has the catalog's format, so an earlier release that made the one opens the other.
        """
        copy_store(self._connection.original, os.fspath(destination), self._watch)

    # Editors

    def editors(self) -> list[Editor]:
        return self._sql_store("`editor`").accounts.editors()

    def add_editor(
        self, name: str, *, bot: bool = False, admin: bool = False, ident: str | None = None
    ) -> Editor:
        """`ident` keeps the one that the editor has in another catalog."""
        own = new_ident() if ident is None else parse_ident(ident)
        if own is None:
            raise UsageError(f"{ident!r} is not an ident: that is 26 letters and digits of base32.")
        return self._sql_store("`editor`").accounts.add(
            Editor(ident=own, name=name, is_admin=admin, is_bot=bot)
        )

    def set_editor(
        self, name: str, *, bot: bool | None = None, admin: bool | None = None
    ) -> Editor:
        """Changes what is given, for the editor's tokens and past edits too."""
        store = self._sql_store("`editor`")
        return store.accounts.set_roles(require_editor(store, name), is_bot=bot, is_admin=admin)

    def issue_token(self, name: str, *, expires: datetime | None = None) -> str:
        """A new token for the API and the site. Keep it: the catalog stores only its hash."""
        store = self._sql_store("`editor`")
        return store.accounts.issue_token(require_editor(store, name), expires)

    def revoke_tokens(self, name: str) -> int:
        """Ends all of an editor's tokens at once, and says how many they were."""
        store = self._sql_store("`editor`")
        return store.accounts.revoke_tokens(require_editor(store, name))

    @property
    def _store(self) -> Store:
        return self._connection.store

    def _sql_store(self, purpose: str) -> SqlStore:
        return require_sql(self._store, purpose)

    def _selection(self, where: Sequence[str], output: str | None = None) -> Selection:
        from filemend._catalog.selected_files import selection_for

        return selection_for(as_sql(self._store), conditions_in(where), output, self._watch)

    def _with_mirrors(self, accepted: Job) -> Job:
        from filemend._volumes.mirroring import with_mirrors

        store = as_sql(self._store)
        return with_mirrors(store, accepted) if store else accepted

    def _volume(self, name: StrPath) -> tuple[int, str]:
        from filemend._volumes.survey import Survey

        volume = Survey(self._sql_store("`volume`")).named(os.fsdecode(name))
        return volume.id, volume.name

    def _position(self, key: StrPath, *, or_formerly: bool = False) -> int:
        file = files_for(self._store, key, or_formerly=or_formerly)[0]
        assert isinstance(file, StoredFile)
        return file.position

    def _run(self, task: "Task[Any]", options: JobOptions) -> Job:
        from filemend._engine.runner import run_job
        from filemend._system.cluster import watching_clusters

        with watching_clusters(self._watch):
            return run_job(self._store, task, options, self._watch)


def dry_run_of(catalog: Catalog) -> AbstractContextManager[None]:
    """Within it, no call upgrades the catalog."""
    return catalog._connection.dry_run()


def _policy(keep_type: bool, keep_urls: bool, replace_disputed: bool, mark: bool) -> "Policy":
    from filemend._rules.observation_rules import Policy

    if keep_type and replace_disputed:
        raise UsageError("Give either --keep-mimetype or --replace-disputed, not both.")
    return Policy(keep_type, keep_urls, replace_disputed, mark)


def _plain_change(change: Change) -> Change:
    return replace(
        change,
        before=change.before and plain(change.before),
        after=plain(change.after),
        added_locations=tuple(map(plain_location, change.added_locations)),
        removed_locations=tuple(map(plain_location, change.removed_locations)),
    )


def accept_shown(
    catalog: Catalog, shown: int, kinds: Mapping[int, str], options: JobOptions
) -> Audit:
    """As `audit` with `from_audit`, of the findings with these keys, which have these kinds."""
    from filemend._fixity.audit.auditing import AuditRequest, run_audit

    accept = tuple(sorted(set(kinds.values())))
    request = AuditRequest(accept=accept, from_audit=shown, only=tuple(kinds))
    store = catalog._sql_store("`audit`")
    return run_audit(store, request, options, lambda finding: None, catalog._watch)
