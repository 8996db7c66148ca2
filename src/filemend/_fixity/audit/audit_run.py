"""The reading part of an audit: it puts the parts together, and runs them in order."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from filemend._engine.work_folders import OwnFiles
from filemend._fixity.audit.area import Area
from filemend._fixity.audit.audit_log import AuditLog
from filemend._fixity.audit.budget import Budget, parse_age
from filemend._fixity.audit.catching_up import CatchingUp
from filemend._fixity.audit.checking import Checker
from filemend._fixity.audit.due_locations import DueLocations
from filemend._fixity.audit.folder_checks import Reading
from filemend._fixity.audit.links import Links
from filemend._fixity.audit.mirror_findings import MirrorFindings
from filemend._fixity.audit.moves import Moves
from filemend._fixity.audit.open_findings import open_in
from filemend._fixity.audit.readers import Readers
from filemend._fixity.audit.request import AuditRequest
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.scratch_db import Scratch
from filemend._fixity.audit.sightings import Present, status_at
from filemend._fixity.audit.taking_turns import await_turn
from filemend._fixity.audit.unlisted_files import Search
from filemend._fixity.audit.unread_objects import UnreadObjects
from filemend._model.digests import OPTIONAL_ALGORITHMS
from filemend._model.errors import FilemendError
from filemend._model.fixity import (
    FRESH,
    OFFLINE,
    UNVERIFIED,
    WRONG_SIZE,
    Audit,
    Finding,
)
from filemend._model.history import now, timestamp
from filemend._model.job import JobOptions
from filemend._model.location import Location, LocationFilter
from filemend._model.messages import Notice, Progress, Watcher, counted
from filemend._sources.damage import BROKEN_LINK, Damage
from filemend._sources.hashing import with_usual
from filemend._sources.packages.names import is_container_name
from filemend._sources.storage.addresses import SourceFile, shown
from filemend._sources.warc.headers import is_archive_name
from filemend._store.records import StoredLocation
from filemend._store.sql.sql_store import SqlStore
from filemend._volumes.mirroring import announced, detect_mirrors

if TYPE_CHECKING:
    from filemend._fixity.audit.container_checks import ContainerChecks
    from filemend._fixity.audit.scanned_files import Scanner

_FILES_BETWEEN_REPORTS = 5000
_MOST_COUNTED = 100_000
_LARGEST_ROUND = 50_000
_OUTSIDE = "outside"
# Why locations were skipped, where a root's own rules do not say.
_SKIPPED = {
    FRESH: "checked more recently than --older-than",
    "excluded": "excluded",
    "archived": "archived in S3, and not restored",
    "record": "records in archives, which --as-files does not open",
}


class AuditRun:
    def __init__(
        self,
        store: SqlStore,
        request: AuditRequest,
        is_accepting: bool,
        options: JobOptions,
        scratch: Scratch,
        caught_up: Scratch,
        folder: Path,
        watch: Watcher,
        stack: ExitStack,
    ) -> None:
        """It counts as running until the stack is closed."""
        self._store = store
        self._request = request
        self._scratch = scratch
        self._watch = watch
        self._budget = Budget(request.budget)
        self._omitted: list[str] = []
        age = None if request.older_than is None else parse_age(request.older_than)
        due_before = None if age is None else timestamp(datetime.now(UTC) - age)
        quick, rules = request.quick, (request.roots, request.exclude, OwnFiles.of(store, folder))
        self.scope = scope = Scope(store, request.sources, *rules, is_accepting=is_accepting)
        audit, notes = self._start(options)
        if audit.id is not None:
            stack.callback(store.audits.end, audit.id)
        self._rivals = await_turn(store, audit, watch)
        if self._rivals:
            self._budget = Budget(request.budget)
            due_before = min(filter(None, [due_before, *(one.started for one in self._rivals)]))
        scope.settle(may_write=audit.id is not None)

        unread = UnreadObjects(store, folder)
        self.log = log = AuditLog(
            store, scope, scratch, audit, watch, unread, is_quick=quick, is_accepting=is_accepting
        )
        log.notes += notes
        self._due = due = DueLocations(
            store, scope, log, due_before, is_quick=quick, as_files=request.as_files
        )
        self._links = links = Links(scope, store.locations.added_at)
        algorithms = with_usual(one for one in OPTIONAL_ALGORITHMS if store.files.may_hold(one))
        self._reading = Reading(quick, is_accepting, algorithms, os.urandom(8))
        self._readers = readers = Readers(request.scheduler, request.readers, is_quick=quick)
        self._checker = Checker(scope, due, links, readers, self._reading, log)
        self._moves = Moves(store, scope, due, links, scratch, log)
        if log.is_recorded and (mirrors := detect_mirrors(store, None, 0)):
            log.notes += announced(store, mirrors, by_audit=True).notes
        self.catching_up = CatchingUp(store, scope, links, log, caught_up, algorithms)
        log.is_catching_up = self.catching_up.takes
        self.mirrors = MirrorFindings(store, scope, log, self.catching_up, request.exclude)

    def compare(self) -> Audit:
        log = self.log
        # These may have the catalog's bytes, and have failed only by a manifest or a sidecar.
        corrupt = chain.from_iterable(
            self._store.locations.select(LocationFilter(result="corrupt"))
        )
        contested = [one for one in corrupt if not one.found and one.offset is None]
        with self._checking():
            web_files = self._checker.check_web_files()
            if self._budget.is_limited:
                self._check_oldest()
            is_walked = not self._budget.is_spent
            if is_walked:
                self._check_all([one for one in self.scope.covered if one.number not in web_files])
            self._moves.pair()
            self._moves.report_new()
            self._look_for_absent(is_walked)
            self._look_for_archives()
            if "_containers" in vars(self):
                self._containers.settle_absent()
            self._moves.report_missing()
            self._check_packages(is_walked, contested)
        if not (+log.counts).keys() - {UNVERIFIED, "new", "unreadable"}:
            self._explain_no_checks()
        if self.scope.is_everything and (outside := self.scope.count_outside(_MOST_COUNTED)):
            log.skipped[_OUTSIDE] = outside
        self._omitted = list(self._omissions(is_walked))
        return self.log.commit(notes=(*self.log.notes, *self._omitted))

    def confirm(self, shown: Audit, kinds: Collection[str], *, is_narrowed: bool) -> Audit:
        from filemend._fixity.audit.shown_findings import ShownFindings

        parts = self.scope, self._due, self._links, self._scanner, self._scratch, self.log
        with self._checking():
            findings = ShownFindings(self._store, *parts, shown, self._request.only)
            findings.confirm(kinds, is_narrowed=is_narrowed)
        self._omitted = [f"Only what audit {shown.id} showed was read."]
        return self.log.commit()

    def end(self) -> Audit:
        log, due, has_finding = self.log, self._due, self._scratch.has_finding_at
        if log.has_uncommitted_checks:
            log.commit()
        is_unrecorded = not (log.is_recorded or self._request.quick)

        def is_reported(location: StoredLocation) -> bool:
            number = location.number
            is_seen_to = number in log.moved if self._request.quick else due.was_taken(number)
            return is_seen_to or has_finding(location)

        def is_cleared(location: StoredLocation) -> bool:
            return is_unrecorded and due.was_taken(location.number) and not has_finding(location)

        still, named = open_in(
            self._store,
            self.scope,
            is_reported=is_reported,
            is_cleared=is_cleared,
            has_finding=has_finding,
            settled_faults=log.settled_faults,
            may_write=log.is_recorded,
        )
        notes = *log.notes, *self._omitted, *named
        return log.commit(
            ended=now(),
            notes=notes,
            open_findings=still.count + self.mirrors.left,
            open_since=still.since,
        )

    @contextmanager
    def _checking(self) -> Iterator[None]:
        """Whatever stops it, the checks that were made are kept."""
        try:
            self.log.find_offline()
            yield
            self.log.find_offline()
        except BaseException:
            with suppress(FilemendError):
                self.log.commit()
            raise
        self.log.commit()

    def complete_objects(self, audit: Audit, folder: Path, options: JobOptions) -> Audit:
        from filemend._fixity.audit.completing_objects import complete_objects

        read = self.log.unread.undoubted(self._watch)
        self.log.notes += complete_objects(
            self._store, read, audit.id, folder, options, self._watch
        )
        return self.log.commit(notes=(*self.log.notes, *self._omitted))

    def find_offline(self) -> list[Finding]:
        """Looks at the volumes once more, and gives the findings of those that have just gone."""
        for area in self.scope.areas:
            self.scope.is_online(area)
        findings = self.log.find_offline()
        self.log.commit(notes=(*self.log.notes, *self._omitted))
        return findings

    @cached_property
    def _scanner(self) -> "Scanner":
        # An audit that finds nothing starts and ends sooner without the code of a scan.
        from filemend._fixity.audit.scanned_files import Scanner

        parts = self.scope, self._due, self._links, self._reading, self._scratch, self.log
        return Scanner(*parts, self._readers, as_files=self._request.as_files)

    @cached_property
    def _containers(self) -> "ContainerChecks":
        from filemend._fixity.audit.container_checks import ContainerChecks

        parts = self.scope, self._due, self._links, self._scratch, self.log
        return ContainerChecks(*parts, is_quick=self._request.quick)

    def _start(self, options: JobOptions) -> tuple[Audit, list[str]]:
        given = self._request.recorded_options()
        sources = tuple(map(shown, self.scope.sources))
        audit = Audit(counts={"total": 0}, sources=sources, options=given, started=now())
        if options.dry_run:
            return audit, ["This is a dry run, so the checks are not recorded."]
        if not self._store.audits.can_record():
            return audit, ["The catalog is read-only, so the checks are not recorded."]
        return self._store.audits.begin(audit), []

    def _check_oldest(self) -> None:
        """In rounds that double, so that the cost follows what the budget allows."""
        budget, count = self._budget, min(self._budget.first_round, _LARGEST_ROUND)
        while not budget.is_spent and (folders := self._due.oldest(count, budget)):
            for _ in self._checker.check(folders, budget):
                pass
            self._check_archives(budget)
            self.log.commit()
            count = min(2 * count, _LARGEST_ROUND)

    def _check_all(self, areas: list[Area]) -> None:
        """Checks what is still due, and reads the files that no location lists."""
        skipped: Counter[str] = Counter()
        found = Search(self.scope, self._due, self._checker).run(areas, checks=True)
        for count, (area, path, entry) in enumerate(found, 1):
            if not count % _FILES_BETWEEN_REPORTS:
                self._watch(Progress(phase="looking for new files", done=count))
            if isinstance(entry, SourceFile):
                self._scratch.add_stranger(area.number, path, entry.size)
            elif not isinstance(entry, Damage):
                skipped[entry.cause] += 1
                # The load has named the others, and they are the same every night.
                if entry.cause == BROKEN_LINK:
                    self._watch(Notice(message=str(entry)))
            elif self.scope.is_online(area):
                self.log.find("unreadable", area, Location(path=path), reason=entry.cause)
        for cause, count in skipped.items():
            if cause == BROKEN_LINK:
                self.log.notes.append(f"Skipped {counted(count, 'broken link')}.")
            else:
                self.log.notes.append(f"Skipped {counted(count, 'path')}, each {cause}.")
        self._check_archives(Budget(None))
        if self._scratch.has_strangers():
            self._scanner.read_unlisted(self._budget)
        self._moves.pair(across_folders=False)
        self._moves.add_absent_elsewhere()

    def _check_archives(self, budget: Budget) -> None:
        archives = []
        for one in self._due.take_archives():
            if not (is_container_name(one.path) and self._containers.check(one)):
                archives.append(one)
        if archives:
            self._scanner.check_archives(archives, budget)

    def _check_packages(self, is_walked: bool, contested: list[StoredLocation]) -> None:
        """What has failed a location is asked again whenever that is checked."""
        taken = (one for one in contested if self._due.was_taken(one.number))
        again = [(area, str(one.path)) for one in taken if (area := self.scope.area_of(one))]
        if any(area.has_packages for area in self.scope.covered):
            from filemend._fixity.audit.package_checks import PackageChecks

            self.log.commit()
            parts = self._store, self.scope, self._due, self._scratch, self.log
            checks = PackageChecks(*parts, is_quick=self._request.quick)
            checks.run(self._watch, again, is_walked=is_walked)
        if self._due.sidecars_met or again:
            from filemend._fixity.audit.sidecar_checks import check_sidecars

            self.log.commit()
            check_sidecars(self.scope, self._due, self._links, self._scratch, self.log, again)

    def _look_for_absent(self, is_walked: bool) -> None:
        """Reads the unlisted files of the right size or name beyond what has been walked."""
        scratch = self._scratch
        if not scratch.may_be_absent() or self._request.roots:
            return

        def may_be_one(area: Area, path: str, size: int) -> bool:
            return scratch.may_be_absent(size) or (not path.isascii() and scratch.is_absent(path))

        self._watch(Progress(phase="looking for missing files", done=0))
        self._moves.add_other_absent_copies()
        if self._find_anywhere(may_be_one, but_covered=is_walked):
            self._scanner.read_unlisted(Budget(None))
            self._moves.pair()

    def _look_for_archives(self) -> None:
        """Opens the unlisted archives with the name or the time of one that has lost records."""
        names, times = self._moves.archives_of_absent_records()
        if not names or self._request.as_files or self._request.roots:
            return

        def may_be_one(area: Area, path: str, size: int) -> bool:
            if not is_archive_name(path) or path in self._scanner.opened_archives:
                return False
            status = status_at(area.address_for(path))
            modified = status.modified if isinstance(status, Present) else None
            return path.rpartition("/")[2] in names or modified in times

        if self._find_anywhere(may_be_one, but_covered=False):
            self._scanner.read_unlisted_archives()
            self._moves.pair()

    def _find_anywhere(
        self, is_wanted: Callable[[Area, str, int], bool], *, but_covered: bool
    ) -> bool:
        """Notes unlisted files in the sources and on the volumes of this machine, if any."""
        scope = self.scope
        areas = [one for one in scope.loaded_areas() if one not in scope.covered]
        areas += [] if but_covered else scope.covered
        for area, path, entry in Search(scope, self._due, self._checker).run(areas, checks=False):
            is_met = area not in scope.covered and scope.covers(area, path)
            if isinstance(entry, SourceFile) and not is_met and is_wanted(area, path, entry.size):
                self._scratch.add_stranger(area.number, path, entry.size)
        return self._scratch.has_strangers()

    def _explain_no_checks(self) -> None:
        if not (self.log.skipped or self.log.unread_since_move or self._request.accept):
            self._watch(
                Notice(
                    message="No bytes could be checked against the catalog. If it knows these "
                    "files under another folder, map that with --root OLD=NEW."
                )
            )

    def _omissions(self, is_walked: bool) -> Iterator[str]:
        """Sentences for all that a reader might wrongly take to have been checked."""
        request = self._request
        if request.quick:
            yield "Only names, sizes and times were compared. That does not count as a check."
        if moved := self.log.unread_since_move:
            yield (
                f"Only sizes were compared at {counted(moved, 'location')}, as no audit has read "
                "them since their volume moved. They count as unverified."
            )
        if request.roots:
            yield "What --root led to is not recorded as a check of the catalog's own locations."
        if (unverified := self.log.counts[UNVERIFIED]) and not request.quick:
            yield f"Not checked, for lack of a digest: {counted(unverified, 'location')}."
        if self.log.counts[WRONG_SIZE] and not request.accept:
            yield "`--accept wrong-size` gives those files the size that their bytes have."
        for why, count in self.log.skipped.items():
            if why == FRESH and self._rivals:
                recent = "" if request.older_than is None else ", or within --older-than"
                yield f"Skipped {counted(count, 'location')}: checked by another audit{recent}."
            elif why not in (_OUTSIDE, OFFLINE):
                yield f"Skipped {counted(count, 'location')}: {_SKIPPED.get(why, why)}."
        if archives := len(self._scanner.opened_archives) if "_scanner" in vars(self) else 0:
            yield (
                f"Checked the captures in {counted(archives, 'web archive')}, but not the "
                "archives' own bytes. `filemend load FOLDER` catalogs those."
            )
        if (names := self.log.respelled) and not request.accept:
            yield (
                f"The disk spells {counted(names, 'name')} in another Unicode form than the "
                "catalog. `--accept moved` records that form."
            )
        if captures := self._moves.unlisted_captures:
            yield (
                f"No location lists {counted(captures, 'intact capture')}, so no audit would show "
                "their loss. `filemend scan ARCHIVE | filemend load -` adds the locations."
            )
        if not is_walked:
            sequel = ", and the next run goes on from here" if self.log.is_recorded else ""
            yield (
                f"The budget is spent{sequel}. New files were not looked for: "
                "`filemend audit --quick` finds them."
            )
        if outside := self.log.skipped[_OUTSIDE]:
            yield (
                f"Skipped {'at least ' * (outside == _MOST_COUNTED)}{counted(outside, 'location')} "
                "outside the loaded folders. Name a folder to audit it, or load it."
            )
