"""What has become of an audit's findings since, by the catalog alone."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Literal

from msgspec import Struct

from filemend._fixity.audit.shown_findings import changed_since, gone_note
from filemend._model.fixity import INTACT, OFFLINE, WAIVABLE, WRONG_SIZE, Audit, RecordedFinding
from filemend._model.health import Health
from filemend._model.history import Change
from filemend._model.job import AUDIT
from filemend._model.location import FAILED, identity, is_under
from filemend._store.records import StoredLocation
from filemend._store.sql.sql_store import SqlStore

_EDITS_SEARCHED = 10
_LATER_AUDITS_SEARCHED = 50
# No index leads from a location or a path to its finding.
_FINDINGS_SEARCHED = 5000


class Standing(Struct, frozen=True):
    # None unless it has been dealt with.
    outcome: Literal["accepted", "repaired", "settled"] | None = None
    # A clause on how it was dealt with, or on why it cannot be accepted.
    note: str | None = None
    can_accept: bool = False


class Standings:
    """A finding can be accepted unless the catalog shows that `--accept --from` would leave it."""

    def __init__(self, store: SqlStore, audit: Audit, health: Health | None) -> None:
        self._store = store
        self._audit = audit
        self._states = {one.name: one.state for one in health.volumes} if health else {}
        self._loaded = {one.name: one for one in store.volumes.loaded()}

    def of(self, findings: Mapping[int, RecordedFinding]) -> dict[int, Standing]:
        held = self._held(findings.values())
        return {key: self._standing(one, held.get(one.location)) for key, one in findings.items()}

    def acceptable(self, findings: Mapping[int, RecordedFinding]) -> Iterator[int]:
        """Quicker than `of`, as it does not ask what became of a location that is gone."""
        held = self._held(findings.values())
        for key, one in findings.items():
            is_possible = one.can_accept and (not one.location or one.location in held)
            if is_possible and self._standing(one, held.get(one.location)).can_accept:
                yield key

    def _held(self, findings: Collection[RecordedFinding]) -> dict[int, StoredLocation]:
        locations = self._store.locations
        known = locations.numbered(sorted({one.location for one in findings} - {0}))
        held = locations.of_files(sorted({one.file for one in known.values()}))
        return {one.number: one for some in held.values() for one in some if one.number in known}

    def _standing(self, finding: RecordedFinding, held: StoredLocation | None) -> Standing:
        if finding.verdict == OFFLINE:
            return self._of_a_volume(finding)
        if finding.verdict in WAIVABLE:
            return self._of_a_mirror(finding)
        if self._audit.kind != "audit":
            dealt_with = self._of_a_writer(finding)
        elif not finding.location:
            dealt_with = self._of_a_path(finding)
        elif held is None:
            dealt_with = self._of_a_former_location(finding)
        else:
            dealt_with = self._of_a_location(finding, held)
        if dealt_with:
            return dealt_with
        if finding.verdict == "unreadable":
            return Standing()
        refusal = self._refusal(finding, held)
        return Standing(note=refusal, can_accept=not refusal)

    # Whether it has been dealt with

    def _of_a_volume(self, finding: RecordedFinding) -> Standing:
        volume = self._store.volumes.layout().by_name.get(finding.volume or "")
        if volume and volume.name not in self._loaded:
            return Standing("settled", "the volume is no longer loaded")
        if volume and self._states.get(volume.name) == "online":
            return Standing("settled", "the volume is online again")
        if volume and volume.is_removable:
            return Standing("settled", "the volume is now marked as removable")
        return Standing()

    def _of_a_mirror(self, finding: RecordedFinding) -> Standing:
        """The path was recorded as it is printed, so one with an escape cannot be looked up."""
        mirrors, path = self._store.mirrors, finding.path
        mirror = next((one for _, one in mirrors.pairs() if is_under(path, one.address)), None)
        if mirror is None or "\\" in path:
            return Standing()
        kinds = {one.kind for some in mirrors.differences(mirror, path) for one in some}
        if "waived" in kinds:
            return Standing("accepted")
        if kinds.isdisjoint(WAIVABLE):
            return Standing("settled", "the mirror no longer contradicts its original here")
        return Standing()

    def _of_a_writer(self, finding: RecordedFinding) -> Standing | None:
        """`repair` and `replicate` record only a path and a file, and may mend it at once."""
        if (finding.reason or "").startswith("restored"):
            return Standing("repaired")
        there = [
            one for one in self._store.locations.at(finding.path) if one.ident == finding.ident
        ]
        if there and all(one.result == INTACT for one in there):
            return self._mended(there[0])
        return None

    def _of_a_path(self, finding: RecordedFinding) -> Standing | None:
        """A new file, or a fault that a package's manifests show."""
        there = self._store.locations.at(finding.real_path)
        for location in (one for one in there if one.volume == finding.volume):
            if finding.verdict == "new" and finding.can_accept:
                return Standing("accepted", "the catalog lists it now")
            if location.result == INTACT and self._is_later(location.checked):
                return self._mended(location)
        if attempt := self._gone.get(gone_note(finding)):
            return Standing("settled", f"audit {attempt} found that it is no longer there")
        return None

    def _of_a_former_location(self, finding: RecordedFinding) -> Standing:
        (location,) = self._store.locations.numbered([finding.location]).values()
        for change in self._edits_since(location):
            if identity(location) in map(identity, change.removed_locations):
                return self._by(change, "has taken this location from its file")
        return Standing("settled", "its file no longer has this location")

    def _of_a_location(self, finding: RecordedFinding, held: StoredLocation) -> Standing | None:
        if finding.verdict == WRONG_SIZE:
            resized = (one for one in self._edits_since(held) if "size" in one.diff)
            newest = next(resized, None)
            is_undone = newest and newest.editgroup.undoes is not None
            return self._by(newest, "has changed the size") if newest and not is_undone else None
        if held.result not in FAILED and self._is_later(held.checked):
            return self._mended(held)
        return None

    def _mended(self, location: StoredLocation) -> Standing:
        for copy in self._store.written_copies.of_files([location.file]).get(location.file, ()):
            is_here = identity(copy.location) == identity(location)
            if is_here and copy.written > (self._audit.started or ""):
                return Standing("repaired", f"it was restored on {copy.written[:10]}")
        return Standing("settled", "a later check found nothing wrong")

    def _by(self, change: Change, deed: str) -> Standing:
        job = change.editgroup.job
        if job and self._store.jobs.get(job).kind == AUDIT:
            return Standing("accepted", f"it went into job {job}")
        editor = f"job {job}" if job else f"editgroup {change.editgroup.ident}"
        return Standing("settled", f"{editor} {deed}")

    def _edits_since(self, location: StoredLocation) -> list[Change]:
        changes = self._store.history.of_file(location.ident, before=None, limit=_EDITS_SEARCHED)
        started = self._audit.started or ""
        return [one for one in changes if (one.editgroup.accepted or "") > started]

    def _is_later(self, time: str | None) -> bool:
        return (time or "") > (self._audit.ended or self._audit.started or "")

    # Whether it can be accepted

    def _refusal(self, finding: RecordedFinding, held: StoredLocation | None) -> str | None:
        audit = self._audit
        if audit.kind != "audit":
            return f"a {audit.kind} found it, and only what an audit finds can be accepted"
        if not finding.can_accept:
            return "no edit of the catalog can settle it, as where a package's manifests disagree"
        if "roots" in audit.options and finding.kind not in ("moved", "new"):
            return "it was found through `--root`, which says nothing of the location itself"
        if attempt := self._changed.get((finding.path, finding.offset)):
            return f"audit {attempt} found that it has changed again"
        if held and self._is_later(held.checked):
            has_other_bytes = held.found and finding.found and held.found != finding.found
            if has_other_bytes or held.result not in (finding.kind, finding.verdict, INTACT):
                return f"a later check found it {held.result}" + " again" * bool(has_other_bytes)
        if finding.volume and "roots" not in audit.options:
            volume = self._loaded.get(finding.volume)
            if volume is None or not is_under(finding.real_path, volume.address):
                return "its volume has been moved, renamed or retired since"
            if self._states.get(volume.name) == "offline":
                return "its volume is offline"
        return None

    @cached_property
    def _attempts(self) -> list[Audit]:
        """The later audits that set out to accept findings of this one."""
        newest = self._store.audits.page(limit=_LATER_AUDITS_SEARCHED)
        return [one for one in newest if one.options.get("from_audit") == self._audit.id]

    @cached_property
    def _gone(self) -> dict[str, int | None]:
        return {note: one.id for one in self._attempts for note in one.notes}

    @cached_property
    def _changed(self) -> dict[tuple[str, int | None], int | None]:
        withheld, left = {}, _FINDINGS_SEARCHED
        for attempt in (one for one in self._attempts if one.findings > one.accepted):
            findings = self._store.audits.recorded(attempt.id or 0, limit=left)
            left -= len(findings)
            for one in findings.values():
                if changed_since(self._audit) in (one.reason or ""):
                    withheld[one.path, one.offset] = attempt.id
        return withheld


class LastFinding(Struct, frozen=True):
    """What the run that last failed a location said of it."""

    audit: int
    # None if that run has too many findings to search, or has recorded none of the location.
    key: int | None = None
    finding: RecordedFinding | None = None
    standing: Standing = Standing()


def last_findings(
    store: SqlStore, numbers: list[int], health: Health | None
) -> dict[int, LastFinding]:
    """By the numbers of some locations that failed their last check."""
    audits, locations = store.audits.last_to_fail(numbers), store.locations.numbered(numbers)
    lasts, left = (
        {number: LastFinding(audit) for number, audit in audits.items()},
        _FINDINGS_SEARCHED,
    )
    for id in sorted(set(audits.values()), reverse=True):
        (audit,) = store.audits.page(before=id + 1, limit=1)
        if audit.findings > left:
            continue
        recorded, left = store.audits.recorded(id, limit=left), left - audit.findings
        # A package's fault names only a path. What has moved and rotted has two findings.
        by_place: dict[object, int] = {}
        for key, one in recorded.items():
            place = one.location or (one.real_path, one.volume)
            by_place |= {(place, one.verdict): key, (place, one.kind): key}
        keys = {
            number: by_place.get((number, at.result))
            or by_place.get(((at.path, at.volume), at.result))
            for number, at in locations.items()
            if audits.get(number) == id
        }
        findings = {key: recorded[key] for key in keys.values() if key}
        standings = Standings(store, audit, health).of(findings)
        for number, found in keys.items():
            if found:
                lasts[number] = LastFinding(id, found, findings[found], standings[found])
    return lasts
