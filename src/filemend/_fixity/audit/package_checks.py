"""Checks bags and OCFL objects for what the checks of their locations cannot show."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import filterfalse

from filemend._fixity.audit.area import Area
from filemend._fixity.audit.audit_log import AuditLog
from filemend._fixity.audit.due_locations import DueLocations
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.scratch_db import Scratch
from filemend._model.fixity import Cause
from filemend._model.location import Location, LocationFilter
from filemend._model.messages import Progress, Watcher, counted, printable
from filemend._sources.packages.package import UNLISTED, Fault, Package
from filemend._store.records import Stray
from filemend._store.sql.sql_store import SqlStore

# Such a finding may be accepted, so it must hide no fault.
_MEANT = ("edited",)


class PackageChecks:
    """They come last, as they repeat no finding."""

    def __init__(
        self,
        store: SqlStore,
        scope: Scope,
        due: DueLocations,
        scratch: Scratch,
        log: AuditLog,
        *,
        is_quick: bool,
    ) -> None:
        self._store = store
        self._scope = scope
        self._due = due
        self._scratch = scratch
        self._log = log
        self._is_quick = is_quick
        self._excluded: list[str] = []
        self._without_tag_files = 0

    def run(self, watch: Watcher, again: list[tuple[Area, str]], *, is_walked: bool) -> None:
        """The packages of the paths in `again` are checked although it is not their turn."""
        unknown, failed = set[str](), dict[tuple[int, str], list[str]]()
        for area, path in again:
            if package := area.package_holding(path):
                failed.setdefault((area.number, package.path), []).append(path)
        for count, (area, package) in enumerate(
            self._all() if is_walked else self._in_turn(failed), 1
        ):
            watch(Progress(phase="checking packages", done=count))
            if not self._scope.has_gone(area):
                self._check(area, package, failed.get((area.number, package.path), ()))
                unknown |= package.unknown_algorithms
        notes = self._log.notes
        notes += (f"Digests in {printable(n)} were not checked." for n in sorted(unknown))
        if self._excluded:
            notes.append(
                f"No manifest lists {counted(len(self._excluded), 'excluded file')}, such as "
                f"{printable(self._excluded[0])}. Other validators will refuse such a package."
            )
        if self._without_tag_files:
            notes.append(
                f"The catalog lacks the tag files of {counted(self._without_tag_files, 'package')}"
                ", so those were checked only against each other. `filemend load` adds them."
            )

    def _all(self) -> Iterator[tuple[Area, Package]]:
        areas = (area for area in self._scope.covered if not self._scope.has_gone(area))
        return ((area, package) for area in areas for package in area.packages())

    def _in_turn(self, wanted: Collection[tuple[int, str]]) -> Iterator[tuple[Area, Package]]:
        """With a budget, a package is checked by the run that checks its first location."""
        for (number, top), path in sorted(self._due.packages_met.items()):
            area = self._scope.areas[number]
            for holding, listed in area.holdings_at(top) if area.covers(top) else ():
                where = LocationFilter(listed, volume=holding.volume.id)
                steps = list(self._store.locations.select(where, limit=1))
                is_due = any(self._due.was_taken(one.number) for step in steps for one in step)
                if (is_due or (number, top) in wanted) and (package := area.package_holding(path)):
                    yield area, package
                    break

    def _check(self, area: Area, package: Package, again: Collection[str]) -> None:
        """The paths in `again` have failed by what is declared, and have just had a check."""
        has_harm = self._scratch.has_harm
        package.read()
        self._without_tag_files += area.lacks_tag_files(package, self._due.lists)
        earlier = self._earlier.get((area.volume.id, package.path), [])
        # Other damage may hide a fault, so only a check without any shows that one is gone.
        is_telling = not (self._is_quick or has_harm(package.path, but=_MEANT))
        faults = [one for one in package.faults if not has_harm(one.path.rstrip("/"), but=_MEANT)]
        faults += self._payload_faults(area, package, {one.path for one in earlier})
        manifests = [package.path_of(name) for name in package.sources]
        # What a damaged manifest declares is no evidence against another file.
        if any(has_harm(path, but=_MEANT) for path in manifests):
            faults = [one for one in faults if one.verdict == "unreadable"]
        # Any damage to the payload puts the total wrong, too.
        total = None if faults else package.total_fault()
        if total and not (
            has_harm(package.path_of("data"), but=_MEANT) or has_harm(total.path, but=_MEANT)
        ):
            faults.append(total)
        if faults and not self._scope.is_online(area):
            return
        is_proof = not any(map(has_harm, manifests))
        strays = {self._report(area, one, is_proof=is_proof) for one in dict.fromkeys(faults)}
        if is_telling:
            self._log.settled_faults.update(one.id for one in earlier if one.path not in strays)
        elif not self._is_quick:
            for path in filterfalse(self._scratch.has_finding, again):
                self._log.note_stray(area, path, "fault")

    def _report(self, area: Area, fault: Fault, *, is_proof: bool) -> str | None:
        """It stays open by a location's check, if it `is_proof`, or else by the stray it gives."""
        cause: Cause | None = "corrupt" if fault.verdict == "changed" else None
        path = fault.path.rstrip("/")
        self._log.find(fault.verdict, area, Location(path=path), reason=fault.reason, cause=cause)
        if cause and is_proof and self._log.fail(area, fault.path):
            return None
        self._log.note_stray(area, path, "fault")
        return path

    @cached_property
    def _earlier(self) -> dict[tuple[int, str], list[Stray]]:
        """The faults that earlier audits have left open, by their volumes and packages."""
        found: dict[tuple[int, str], list[Stray]] = {}
        for area in (one for one in self._scope.covered if one.is_own_place):
            for one in self._store.strays.page([area.volume.id]):
                if (
                    one.kind == "fault"
                    and area.covers(one.path)
                    and (package := area.package_at(one.path))
                ):
                    found.setdefault((area.volume.id, package.path), []).append(one)
        return found

    def _payload_faults(self, area: Area, package: Package, faulty: set[str]) -> Iterator[Fault]:
        """The catalog may lack a declared file or digest."""
        scratch, digests, not_due = self._scratch, dict[str, set[str | None]](), set[str]()
        for path, number, values in (
            self._due.digests_under(area, package.path) if package.payload else ()
        ):
            digests.setdefault(path, set()).update(values)
            if self._due.was_passed_over(number) and path not in faulty:
                not_due.add(path)
        for name, declared in package.payload.items():
            path = package.path_of(name)
            held = digests.get(path, set())
            if path in not_due or held.issuperset(declared.values()) or area.is_left_out(path):
                continue
            is_excused = self._is_quick if name in package.files else name in package.optional
            if (
                is_excused
                or (held and scratch.has_finding(path))
                or scratch.has_harm(path, but=("new", "moved"))
            ):
                continue
            if isinstance(found := package.verify(name, declared), Fault):
                yield found
        # A package without a manifest has that one fault.
        for path in map(package.path_of, package.unlisted_names() if package.sources else ()):
            if area.is_left_out(path):
                self._excluded.append(path)
            elif not scratch.has_finding(path):
                yield Fault("new", path, UNLISTED)
