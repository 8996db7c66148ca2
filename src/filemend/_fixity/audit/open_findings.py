"""What is open in an audit's scope, whichever run found it: failed locations, and strays."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from itertools import chain

from filemend._fixity.audit.area import Area
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.sightings import Absent, status_at
from filemend._model.health import OpenFindings
from filemend._model.location import FAILED, Location, LocationFilter, is_under
from filemend._store.records import StoredLocation, Stray, StrayKind
from filemend._store.sql.sql_store import SqlStore

_MOST_NAMED = 10
_AT_A_TIME = 1000
_STILL: dict[StrayKind, str] = {
    "suspect": "Still there, and suspect",
    "undeclared": "Still there, and not as its package or sidecar declares",
    "fault": "Still a fault of its package, at the last check",
}


def open_in(
    store: SqlStore,
    scope: Scope,
    *,
    is_reported: Callable[[StoredLocation], bool],
    is_cleared: Callable[[StoredLocation], bool],
    has_finding: Callable[[Location], bool],
    settled_faults: Collection[int],
    may_write: bool,
) -> tuple[OpenFindings, list[str]]:
    """With sentences for those that this audit has not reported.

    A location `is_cleared` if the audit has found it right, but could not record that.
    """
    total, named, unnamed = OpenFindings(), list[str](), 0
    for where, is_left_out in _parts(scope):
        found = store.fixity.failed_checks(where)
        count = found.count
        for location in _failed(store, where) if count else ():
            if is_left_out(str(location.path)) or is_cleared(location):
                count -= 1
            elif is_reported(location):
                continue
            elif len(named) < _MOST_NAMED:
                named.append(f"Still {location.result} at its last check: {location}")
            else:
                unnamed += 1
        total += OpenFindings(count=count, since=found.since if count else None)
    for stray in _strays(store, scope, settled_faults, may_write):
        total += OpenFindings(count=1, since=stray.since)
        if has_finding(place := Location(path=stray.path)):
            continue
        if len(named) < _MOST_NAMED:
            named.append(f"{_STILL[stray.kind]}: {place}")
        else:
            unnamed += 1
    more = f"So are {unnamed:,} more. `filemend report` counts them by kind."
    return total, named + [more] * bool(unnamed)


def _strays(
    store: SqlStore, scope: Scope, settled_faults: Collection[int], may_write: bool
) -> Iterator[Stray]:
    """Those that are settled are forgotten."""
    areas = [one for one in scope.covered if one.is_own_place]
    volumes, after = {one.volume.id for one in areas} | {one.id for one, _ in scope.unseen}, 0
    while some := store.strays.page(volumes, after=after, limit=_AT_A_TIME):
        settled: dict[Area, list[Stray]] = {}
        for stray in some:
            id, path, after = stray.volume.id, stray.path, stray.id
            area = next((one for one in areas if one.volume.id == id and one.covers(path)), None)
            if area is None:
                unseen = (under for volume, under in scope.unseen if volume.id == id)
                if any(under is None or is_under(path, under) for under in unseen):
                    yield stray
            elif area.is_excluded(path):
                continue
            elif stray.id in settled_faults or _has_lapsed(store, area, stray):
                settled.setdefault(area, []).append(stray)
            else:
                yield stray
        for area, strays in settled.items():
            if not scope.is_online(area):
                yield from strays
            elif may_write:
                with store.writing():
                    store.strays.forget([one.id for one in strays])


def _has_lapsed(store: SqlStore, area: Area, stray: Stray) -> bool:
    """A new file has gone or is listed now, a fault's package has gone, or either is left out."""
    path = stray.path
    if area.is_left_out(path):
        return True
    if stray.kind == "fault":
        return not area.package_at(path)
    return bool(store.locations.at(path, stray.volume.id)) or isinstance(status_at(path), Absent)


def _parts(scope: Scope) -> Iterator[tuple[LocationFilter, Callable[[str], bool]]]:
    """Each with what it leaves out. An offline volume is in the scope all the same."""
    for volume, path in scope.unseen:
        yield LocationFilter(path, volume=volume.id), lambda path: False
    for area in scope.covered:
        for holding in (one for one in area.holdings if one.is_in_place):
            is_whole = holding.volume.id and holding.listed == holding.volume.address
            where = LocationFilter(None if is_whole else holding.listed, volume=holding.volume.id)
            yield where, _either(holding.moved_away.hold, area.is_excluded)


def _either(one: Callable[[str], bool], other: Callable[[str], bool]) -> Callable[[str], bool]:
    return lambda path: one(path) or other(path)


def _failed(store: SqlStore, where: LocationFilter) -> Iterator[StoredLocation]:
    at_risk = LocationFilter(where.under, volume=where.volume, is_at_risk=True)
    with closing(store.locations.select(at_risk)) as steps:
        yield from (one for one in chain.from_iterable(steps) if one.result in FAILED)
