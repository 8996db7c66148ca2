"""Which locations observations name, and which ones an edit leaves its file with."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress
from math import inf

from msgspec.structs import replace

from filemend._model.file import LOCATIONS_BIT, Url, field_bit
from filemend._model.fixity import Cause
from filemend._model.history import Edit, EditBatch
from filemend._model.location import UNFETCHED, Location, identity, place_of, plain_location
from filemend._model.observation import Observation, Place
from filemend._model.table import picker, rows_where, with_bits
from filemend._rules.claim_rules import claim_of
from filemend._rules.file_times import has_kept_its_time
from filemend._rules.location_urls import (
    HeldPaths,
    may_name_a_location,
    path_of,
    paths_of,
    shown_urls,
    stored_urls,
    url_of,
)
from filemend._rules.object_urls import OBJECT_SCHEMES
from filemend._rules.urls import WEB_SCHEMES

_URLS = field_bit("urls")
_KEPT_AT = "/", *OBJECT_SCHEMES


def path_named(text: str) -> str:
    """The path of the location that a person means by a path or a URL."""
    return path_of(text) or (text if "://" in text else os.path.abspath(text))  # noqa: PTH100


def location_at(place: Place | None, id: str | None = None) -> Location | None:
    """Where bytes were read, if they are kept there: a pipe or a download is no location."""
    if place:
        path = (place.address and path_of(place.address)) or place.source
        is_archive_on_web = place.offset is not None and path.startswith(WEB_SCHEMES)
        if is_archive_on_web or path.startswith(_KEPT_AT):
            return Location(
                path=path,
                member=place.member,
                offset=place.offset,
                id=id,
                modified=place.modified,
                result=UNFETCHED if place.is_unfetched else None,
                inode=place.inode,
                volume=place.volume,
                uid=place.uid,
                gid=place.gid,
                mode=place.mode,
                link=place.link,
            )
    return None if id is None else Location(id=id)


def locations_of(seen: Observation) -> list[Location]:
    """All that a row of a listing names. A revisit has no bytes, and so none."""
    if seen.revisit:
        return []
    read = location_at(seen.place, seen.id)
    listed = (
        [] if read and read.path else [Location(path=p, id=seen.id) for p in paths_of(seen.urls)]
    )
    named = listed or ([read] if read else [])
    claim = seen.id and claim_of(seen)
    return [replace(one, claim=claim) for one in named] if claim else named


class LocationSet:
    """A file's locations, as edits add to them.

    One that names no volume stands for the path in whichever volume has it.
    """

    def __init__(self, locations: Iterable[Location] = ()) -> None:
        self._by_place: dict[object, dict[str | None, dict[str | None, Location]]] = {}
        for location in locations:
            by_volume = self._by_place.setdefault(place_of(location), {})
            by_volume.setdefault(location.volume, {})[location.id] = location

    def add(self, location: Location) -> bool:
        """Says whether that changed anything.

        One with an id or a URL replaces one without, and a claim replaces that of its record.
        """
        by_volume, volume = self._by_place.setdefault(place_of(location), {}), location.volume
        if volume not in by_volume and (volume is None or None in by_volume):
            volume = None if volume else next(iter(by_volume), None)
            location = replace(location, volume=location.volume or volume)
        by_id = by_volume.setdefault(volume, {})
        held = by_id.get(location.id)
        if held and location.claim not in (None, held.claim):
            has_url = held.has_url or location.has_url
            location = replace(plain_location(held), claim=location.claim, has_url=has_url)
        elif held or (location.id is None and by_id):
            if not location.has_url or any(one.has_url for one in by_id.values()):
                return False
            location = _with_url(held or next(iter(by_id.values())))
        elif unnamed := by_id.pop(None, None):
            location = replace(location, modified=location.modified or unnamed.modified)
            location = _with_url(location) if unnamed.has_url else location
        by_id[location.id] = location
        return True

    def all(self) -> list[Location]:
        by_ids = chain.from_iterable(by_volume.values() for by_volume in self._by_place.values())
        return [location for by_id in by_ids for location in by_id.values()]


def rows_concerned(edits: EditBatch) -> list[int]:
    """The edits that may change locations. Finding that there are none costs next to nothing."""
    rows = _rows_with_more_than_additions(edits)
    if edits.details.has("added_locations"):
        rows.update(rows_where(edits.details["added_locations"]))
    return sorted(rows)


def sync_locations(
    edits: EditBatch, rows: list[int], held: Sequence[Sequence[Location]]
) -> EditBatch:
    """The batch with exactly the locations that each edit adds and removes, and the URLs to match.

    `rows` is from `rows_concerned`, and `held` has the present locations of each of those files.
    A file that is merged gives its locations to the survivor's edit, if the batch has that.
    """
    added, removed = (list(edits.details[f"{how}_locations"]) for how in ("added", "removed"))
    changed, involved = list(edits.changed), _rows_with_more_than_additions(edits)
    to_compare, urls, stored = {}, list(edits.after["urls"]), {}
    for row, before in zip(rows, held, strict=True):
        # A file's first location has nothing to be compared with.
        if before or row in involved or len(added[row]) > 1:
            to_compare[row] = before
            continue
        changed[row] |= LOCATIONS_BIT
        if added[row][0].has_url:
            stored[row] = urls[row]
            urls[row] += (url_of(added[row][0].path),)
            changed[row] |= _URLS
    concerned = edits.take(list(to_compare)).edits()
    inherited: dict[str | None, list[Location]] = {}
    for edit, locations in zip(concerned, to_compare.values(), strict=True):
        inherited.setdefault(edit.after.redirect, []).extend(locations)
    for (row, before), edit in zip(to_compare.items(), concerned, strict=True):
        after = _after(edit, before, inherited.get(edit.after.ident, []))
        added[row], removed[row] = _without(after, before), _without(before, after)
        paths = _held_paths(after)
        urls[row] = shown_urls(_still_held(urls[row], _held_paths(before), paths), paths)
        stored[row] = stored_urls(urls[row], paths)
        changed[row] &= ~(LOCATIONS_BIT | _URLS)
        changed[row] |= LOCATIONS_BIT if added[row] or removed[row] else 0
        changed[row] |= _URLS if edit.before and urls[row] != edit.before.urls else 0
    details = edits.details.replace(added_locations=added, removed_locations=removed)
    return EditBatch(edits.before, edits.after.replace(urls=urls), changed, details, stored)


def was_seen_right(location: Location) -> bool:
    """Whether its file's bytes were ever read there. A listing's word is not enough."""
    return location.modified is not None or _has_moved(location)


def first_sightings(held: Sequence[Location], read: Iterable[Location]) -> list[Location]:
    """Those that were read, at places that the file has only from a listing.

    A reading in a known volume also counts if it found another time, or the first owner.
    """
    unseen = {place_of(one) for one in held if one.modified is None}
    known = {(place_of(one), one.volume): (one.modified, one.mode is None) for one in held}

    def is_news(one: Location) -> bool:
        status = one.modified, one.mode is None
        return bool(one.volume) and known.get((place_of(one), one.volume), status) != status

    return [
        one for one in read if was_seen_right(one) and (place_of(one) in unseen or is_news(one))
    ]


def cause_of_change(
    location: Location, modified: str | None, added: Callable[[], str], *, is_declared: bool
) -> Cause:
    """Why a location has other bytes. `added` tells since when the catalog has listed it.

    `is_declared`: a package's manifest still lists the old bytes, so no change was meant.

    What was never seen right, and is older than its listing, may be either. It counts as corrupt,
    so that only someone who accepts it by that name makes it the baseline.
    """
    if is_declared or _has_moved(location):
        return "corrupt"
    if not modified:
        return "edited"
    is_untouched = (
        has_kept_its_time(location, modified) if location.modified else modified <= added()
    )
    return "corrupt" if is_untouched else "edited"


def _rows_with_more_than_additions(edits: EditBatch) -> set[int]:
    """The edits that remove locations, or imply changes to them by a state or a URL."""
    rows: set[int] = set()
    if edits.details.has("removed_locations"):
        rows.update(rows_where(edits.details["removed_locations"]))
    if edits.after.has("state"):
        rows.update(rows_where(state != "active" for state in edits.after["state"]))
        targets = set(edits.after["redirect"])
        rows.update(rows_where(map(targets.__contains__, edits.after["ident"])))
    if relinked := rows_where(with_bits(edits.changed, _URLS)):
        for files in edits.before, edits.after:
            urls = picker(relinked)(files["urls"])
            if may_name_a_location(chain.from_iterable(urls)):
                rows.update(compress(relinked, map(may_name_a_location, urls)))
    return rows


def _has_moved(location: Location) -> bool:
    """Only a store knows."""
    return getattr(location, "has_moved", False)


def _after(edit: Edit, held: Sequence[Location], inherited: list[Location]) -> list[Location]:
    """In the order of their rows: those that the file has had before come first."""
    if edit.after.state != "active":
        return []
    old, new = paths_of(edit.before.urls if edit.before else ()), paths_of(edit.after.urls)
    # An edit that says which location it takes from a path leaves those of other volumes there.
    unlinked = old.keys() - new.keys() - {one.path for one in edit.removed_locations}
    removed = set(map(identity, edit.removed_locations))
    kept = (one for one in held if identity(one) not in removed)
    after = LocationSet(one for one in kept if one.offset is not None or one.path not in unlinked)
    for location in chain(edit.added_locations, inherited):
        after.add(location)
    linked = {one.path for one in after.all() if one.has_url}
    for path in new:
        if path not in old and path not in linked:
            after.add(Location(path=path, has_url=True))
    own = getattr(edit.before, "position", 0)
    return sorted(after.all(), key=lambda one: _number_within(own, one))


def _number_within(file: int, location: Location) -> float:
    return getattr(location, "number", inf) if getattr(location, "file", None) == file else inf


def _with_url(location: Location) -> Location:
    """A stored one needs a new row for that, so that earlier revisions keep their URLs."""
    return location if location.has_url else replace(plain_location(location), has_url=True)


def _held_paths(locations: Iterable[Location]) -> HeldPaths:
    return [(one.path, one.has_url) for one in locations if one.path and one.offset is None]


def _still_held(urls: tuple[Url, ...], before: HeldPaths, after: HeldPaths) -> tuple[Url, ...]:
    """A location that goes takes its URL along."""
    staying = {*after, *((path, False) for path, _ in after)}
    gone = {path for path, has_url in before if (path, has_url) not in staying}
    return tuple(url for url in urls if path_of(url.url) not in gone) if gone else urls


def _without(locations: Sequence[Location], others: Sequence[Location]) -> tuple[Location, ...]:
    if not (locations and others):
        return tuple(locations)
    unwanted = {_row_of(one) for one in others}
    return tuple(one for one in locations if _row_of(one) not in unwanted)


def _row_of(location: Location) -> tuple[object, ...]:
    """A change to any of this takes a new row, so that an undo can bring the old one back."""
    return identity(location), location.has_url, location.claim
