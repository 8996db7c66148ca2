"""What the repair of one file finds at its locations, and whether it may write to each."""

import os
from functools import partial

from msgspec.structs import asdict, replace

from filemend._fixity.repair.context import RepairContext
from filemend._fixity.writing.copies import Holder
from filemend._fixity.writing.descriptors import LeftAloneError
from filemend._model.digests import digest_from
from filemend._model.file import File
from filemend._model.fixity import INTACT, Cause
from filemend._model.history import now
from filemend._model.location import Location, Result, WrittenCopy, plain_location
from filemend._model.messages import printable
from filemend._model.repair import Repair, RepairOutcome
from filemend._rules.location_rules import cause_of_change, was_seen_right
from filemend._rules.observation_rules import digests_of
from filemend._sources.damage import LEADS_OUTSIDE
from filemend._sources.packages.bags import Bag
from filemend._sources.packages.package import Fault, difference
from filemend._sources.packages.sidecar_files import (
    declared_beside,
    digests_at,
    disagreement_of,
    is_declared_beside,
)
from filemend._sources.storage.addresses import is_remote
from filemend._sources.storage.local_storage import access_of, inode_of, link_at, modified_of
from filemend._store.records import StoredFile, StoredLocation

WRITTEN_TO: tuple[Result, ...] = "edited", "suspect"
_NEVER_SEEN = (
    "it was never seen with the catalog's bytes; to restore those, give this very path to "
    "`filemend repair`, or else accept it with `filemend audit --accept {}`"
)
_LISTED_TWICE = "the catalog lists another file there too; undo the load of the wrong one"
_NOT_DECLARED = (
    "its {} declares other bytes than the catalog's; correct that, or else put the declared bytes "
    "there, audit them and accept them by name"
)
_NOT_AUDITED = "no audit has seen the bytes that are there now; audit it again"


class FileChecks:
    def __init__(self, run: RepairContext, file: StoredFile) -> None:
        self._run = run
        self._file = file
        # By the location's number.
        self.noted: dict[int, StoredLocation] = {}
        self.written: list[WrittenCopy] = []

    # Guards

    def require_writable(self, location: StoredLocation) -> Bag | None:
        """Gives the bag that it is part of."""
        run, path = self._run, str(location.path)
        if run.store.locations.files_at(path, location.volume_id) != [self._file.ident]:
            raise LeftAloneError(_LISTED_TWICE)
        package = run.packages.holding(path)
        if package and not isinstance(package, Bag):
            raise LeftAloneError("it is part of an OCFL object, which filemend only reads")
        if package and package.leads_outside(package.name_of(path)):
            raise LeftAloneError(LEADS_OUTSIDE)
        # A sidecar may be out of date, and filling a gap loses nothing.
        is_gap = not (package or is_remote(path) or os.path.lexists(path))
        if not is_gap and (reason := self._against_declared(location, is_there=False)):
            raise LeftAloneError(reason)
        return package if isinstance(package, Bag) else None

    def require_wanted(self, location: StoredLocation) -> None:
        """A listing may be older than what the path holds, or than its removal."""
        is_filled = location.volume_id in self._run.filled and location.result == "missing"
        is_asked_for = is_filled or self._run.scope.names(location)
        if not (is_asked_for or was_seen_right(location) or self._is_declared(location)):
            raise LeftAloneError(_NEVER_SEEN.format(location.result))

    def unless_as_audited(
        self, location: StoredLocation, target: Holder, cause: Cause | None
    ) -> Repair | None:
        """Notes what is there, whose `cause` is None if nothing is. None if it may be replaced."""
        is_as_audited = _holds_found(target, location)
        if is_as_audited and location.result in ("corrupt", *WRITTEN_TO):
            self.note(location, location.result, found=location.found)
        else:
            # Only an audit may lift a suspicion.
            result = "suspect" if cause and location.result == "suspect" else cause or "missing"
            self.note(location, result, found=location.found if is_as_audited else None)
            if cause == "edited":
                return self.outcome("edited", location, "it has been written to since the audit")
            if cause and not is_as_audited:
                raise LeftAloneError(_NOT_AUDITED)
        self.require_wanted(location)
        return None

    def _is_declared(self, location: Location) -> bool:
        package = self._run.packages.holding(path := str(location.path))
        return (package.declares if package else is_declared_beside)(path, digests_of(self._file))

    def _against_declared(self, location: StoredLocation, *, is_there: bool) -> str | None:
        """How the file differs from what a package or a sidecar declares there.

        If it `is_there`, it is read for the declared digests that the catalog lacks.
        """
        if location.offset is not None:
            return None
        package, held = self._run.packages.holding(path := str(location.path)), asdict(self._file)
        declared = package.declared(package.name_of(path)) if package else declared_beside(path)
        if difference(held, declared):
            return _NOT_DECLARED.format("package" if package else "sidecar")
        # It has failed by a fault of its package, and not by its own bytes.
        is_contested = is_there and location.result == "corrupt" and not location.found
        if package and is_contested and (fault := package.fault_at(path)):
            return fault.reason
        if not is_there or set(digests_of(self._file)).issuperset(declared.values()):
            return disagreement_of(path) if is_there and not package else None
        if not package:
            return difference(digests_at(path, declared), declared)
        found = package.verify(package.name_of(path), declared)
        return found.reason if isinstance(found, Fault) else None

    # Results

    def right_again(self, location: StoredLocation, status: os.stat_result | None) -> Repair:
        if reason := self.note_read_right(location, status):
            raise LeftAloneError(f"it holds the catalog's bytes, but is not as declared: {reason}")
        return self.outcome("intact", location, "its bytes are right again")

    def cause(self, location: StoredLocation, modified: str | None) -> Cause:
        added = partial(self._run.store.locations.added_at, location)
        is_declared = self._is_declared(location)
        return cause_of_change(location, modified, added, is_declared=is_declared)

    def note_read_right(
        self, location: StoredLocation, status: os.stat_result | None
    ) -> str | None:
        """It has the catalog's bytes. Gives the reason if others are declared there."""
        reason = self._against_declared(location, is_there=True)
        self.note(_with_status(location, status), "corrupt" if reason else INTACT)
        return reason

    def note(self, location: StoredLocation, result: Result, *, found: str | None = None) -> None:
        """`found` only ever comes from an audit, or a second repair would undo a refusal."""
        self.noted[location.number] = replace(
            location, checked=now(), result=result, is_confirmed=result == INTACT, found=found
        )

    def note_written(
        self, location: StoredLocation, source: Location | None = None, aside: str | None = None
    ) -> None:
        self.written.append(
            WrittenCopy(
                location=location, kind="repair", written=now(), source=source, set_aside=aside
            )
        )

    def outcome(
        self,
        outcome: RepairOutcome,
        location: StoredLocation,
        reason: str | None = None,
        source: Location | None = None,
    ) -> Repair:
        reason = reason and printable(reason)
        source = source and plain_location(source)
        return Repair(
            outcome=outcome,
            location=plain_location(location),
            ident=self._file.ident,
            source=source,
            reason=reason,
        )


def _holds_found(target: Holder, location: StoredLocation) -> bool:
    digest = digest_from(location.found or "")
    return digest is not None and target.holds(
        replace(File(ident=""), **{digest.algorithm: digest.hex})
    )


def _with_status(location: StoredLocation, status: os.stat_result | None) -> StoredLocation:
    if status is None:
        return location
    uid, gid, mode, link = access_of(status, link_at(str(location.path)))
    seen = replace(location, modified=modified_of(status), inode=inode_of(status))
    return replace(seen, uid=uid, gid=gid, mode=mode, link=link)
