"""Decides what becomes of each damaged or edited location of one file."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from filemend._fixity.repair.context import RepairContext
from filemend._fixity.repair.file_checks import WRITTEN_TO, FileChecks
from filemend._fixity.repair.local_repair import LocalRepair
from filemend._fixity.repair.object_repair import restore_object
from filemend._fixity.writing.bounds import OfflineError
from filemend._fixity.writing.copies import BadCopyError, Copy, opened_copy
from filemend._fixity.writing.descriptors import LeftAloneError
from filemend._fixity.writing.sources import FileSources, NoGoodCopyError
from filemend._model.fixity import Cause, Finding
from filemend._model.location import Location, Result
from filemend._model.messages import printable
from filemend._model.repair import Repair
from filemend._rules.observation_rules import digests_of
from filemend._sources.damage import cause_of
from filemend._sources.storage.addresses import is_remote
from filemend._sources.storage.local_storage import modified_of
from filemend._sources.storage.registry import writer_of
from filemend._store.records import StoredFile, StoredLocation

DAMAGED: tuple[Result, ...] = "corrupt", "missing", *WRITTEN_TO


class FileRepair:
    def __init__(self, run: RepairContext, file: StoredFile) -> None:
        self._run = run
        self._file = file
        held = list(map(run.as_found, run.sources.locations_of([file.position])))
        self._sources = FileSources(run.sources, file, held, self._source_read)
        damaged = (one for one in held if one.result in DAMAGED)
        self._waiting = deque(filter(run.scope.covers, damaged))
        self._taken = {one.number for one in self._waiting}
        self._is_finishing = False
        self.checks = FileChecks(run, file)
        self.findings: list[Finding] = []
        self._local = LocalRepair(run, file, held, self._sources, self.checks)

    def repairs(self) -> Iterator[Repair | OfflineError]:
        # Restoring a file may put right the links to it.
        last: list[StoredLocation] = []
        while self._waiting:
            location = self._waiting.popleft()
            if location.result in WRITTEN_TO and not self._run.restores_edited:
                yield self.checks.outcome(
                    "edited", location, f"an audit found it {location.result}"
                )
            elif not _why_not_writable(location) and (repair := self._try(self._restore, location)):
                yield repair
            else:
                last.append(location)
        self._is_finishing = True
        yield from filter(None, map(partial(self._try, self._check_only), last))

    def _try(
        self, action: Callable[[StoredLocation], Repair | None], location: StoredLocation
    ) -> Repair | OfflineError | None:
        try:
            self._run.bounds.admit(location)
            if not digests_of(self._file):
                raise LeftAloneError("its file has no digest by which to verify a copy")
            if not (repair := action(location)):
                return None
        except OfflineError as error:
            self.checks.noted.pop(location.number, None)
            return error
        except LeftAloneError as error:
            repair = self.checks.outcome("refused", location, str(error))
        except OSError as error:
            repair = self.checks.outcome("failed", location, cause_of(error))
        except NoGoodCopyError as error:
            repair = self.checks.outcome("no-good-copy", location, str(error))
        if repair.outcome == "restored" and self._run.dry_run:
            self._run.restorable[os.path.realpath(str(location.path))] = self._file.ident
        if repair.outcome != "intact":
            self.findings.append(_finding(repair, self.checks.noted.get(location.number, location)))
        return repair

    def _restore(self, location: StoredLocation) -> Repair | None:
        if is_remote(str(location.path)):
            return restore_object(self._run, self._file, self._sources, self.checks, location)
        return self._local.restore(location)

    def _check_only(self, location: StoredLocation) -> Repair:
        if location.number in self._local.new_links:
            return self._local.check_new_link(location)
        try:
            with opened_copy(self._file, location, self._run.bounds) as copy:
                copy.verify()
                return self.checks.right_again(location, copy.status_at_first)
        except BadCopyError as error:
            if isinstance(offline := error.__cause__, OfflineError):
                raise offline from None
        restored = self._run.restorable.get(os.path.realpath(str(location.path)))
        if restored and location.offset is not None:
            return self.checks.outcome("intact", location, "its archive is restored")
        if restored == self._file.ident:
            return self.checks.outcome(
                "intact", location, "it is a link to a file that is restored"
            )
        source = self._sources.use(location, Copy.verify)[0]
        raise LeftAloneError(f"{_why_not_writable(location)}; a good copy is {source}")

    def _source_read(
        self, source: StoredLocation, is_right: bool, status: os.stat_result | None
    ) -> None:
        """A copy that nobody knew to be corrupt gets an outcome too, if the run covers it."""
        if is_right:
            self.checks.note_read_right(source, status)
        elif status and source.offset is None and source.number not in self._taken:
            if source.result in ("corrupt", *WRITTEN_TO):
                return
            cause = self.checks.cause(source, modified_of(status))
            self.checks.note(source, cause)
            self._taken.add(source.number)
            if cause == "corrupt" and self._run.scope.covers(source) and not self._is_finishing:
                self._waiting.append(self.checks.noted[source.number])
            else:
                path, reason = printable(str(source.path)), "its bytes are wrong"
                self.findings.append(
                    Finding(
                        verdict="changed",
                        path=path,
                        ident=self._file.ident,
                        reason=reason,
                        cause=cause,
                    )
                )


def _why_not_writable(location: Location) -> str | None:
    path = str(location.path)
    if location.offset is not None:
        return "a record cannot be written into its archive"
    if is_remote(path):
        return None if writer_of(path) else "filemend cannot write to the web"
    is_link = os.path.islink(path)  # noqa: PTH114 (never raises)
    return "it is a symbolic link, so mend it, or remove it and repair again" if is_link else None


def _finding(repair: Repair, checked: Location) -> Finding:
    """What was wrong, and what was done about it."""
    was = repair.location if repair.is_settled else checked
    cause: Cause = was.result if was.result in ("edited", "suspect") else "corrupt"
    return Finding(
        verdict="missing" if was.result == "missing" else "changed",
        path=printable(str(was.path)),
        ident=repair.ident,
        member=was.member and printable(was.member),
        offset=was.offset,
        reason=f"{repair.outcome}, {repair}",
        cause=None if was.result == "missing" else cause,
    )
