"""Lists of locations for a person who waits: in a folder, or by the age of their last check."""

import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import TypeVar

from msgspec import Struct

from filemend._catalog.file_search import SECONDS_FOR_A_PAGE
from filemend._model.credentials import without_credentials
from filemend._model.errors import NotFoundError
from filemend._model.file import known_size
from filemend._model.history import timestamp
from filemend._model.location import Location, plain_location
from filemend._store.records import StoredVolume
from filemend._store.sql.sql_store import SqlStore

T = TypeVar("T")
Key = tuple[int, ...]

# Those of a report, in days: the most and the least that a last check is old. `never` has none.
_AGES = {"30d": (30, None), "90d": (90, 30), "365d": (365, 90), "earlier": (None, 365)}
# A report's `earlier` and `never` together.
OVERDUE = "overdue"
AGES = *_AGES, "never", OVERDUE
_FIRST_MOMENT = timestamp(datetime.fromtimestamp(0, UTC) + timedelta(microseconds=1))
# The first number of a key in a folder.
_FOLDER, _LOCATION = 0, 1


class ListedLocation(Struct, frozen=True):
    location: Location
    ident: str
    mimetype: str | None
    size: int | None


class Folder(Struct, frozen=True):
    """Addresses name it by numbers, as its path may hold any bytes, or a password."""

    # The row of a folder at or within it, and how many parts of that row's path lead to it.
    row: int
    depth: int
    name: str


class Listing(Struct, frozen=True):
    folders: list[Folder]
    locations: list[ListedLocation]
    # The key to go on after, or None at the end. A page that is not the last may be short.
    after: Key | None


def by_age(
    store: SqlStore, volume: int | None, age: str | None, after: Key | None, limit: int
) -> Listing:
    """`age` is one of AGES."""
    since = before = None
    if age == "never":
        before = _FIRST_MOMENT
    elif age:
        most, least = _AGES["earlier" if age == OVERDUE else age]
        since = None if age == OVERDUE else _days_ago(most) or _FIRST_MOMENT
        before = _days_ago(least)
    rows = store.fixity.by_age(volume, since, before, after)
    numbers, after = _page(((key, key[-1] if is_one else None) for key, is_one in rows), limit)
    return Listing([], _listed(store, numbers), after)


def folder_at(store: SqlStore, row: int, depth: int | None) -> tuple[StoredVolume, list[Folder]]:
    """The way to it from the top of its volume, which is not among them."""
    found = store.tree.numbered(row)
    if found is None:
        raise NotFoundError("There is no such folder. Look for it on the page of its volume.")
    volume, parts = store.volumes.layout().by_id[found[0]], found[1]
    way: list[Folder] = []
    reached = len(_top(volume))
    while reached < min(depth or len(parts), len(parts)):
        way.append(_folder(volume, row, parts, reached, reached + 1))
        reached = way[-1].depth
    return volume, way


def in_folder(
    store: SqlStore, volume: StoredVolume, folder: Folder | None, after: Key | None, limit: int
) -> Listing:
    """Its folders, and then its locations. Without a folder, those at the top of the volume."""
    tree, (stage, start) = store.tree, after or (_FOLDER, 0)
    found = folder and tree.numbered(folder.row)
    parts = found[1][: folder.depth] if folder and found else _top(volume)
    within = tree.folders(volume.id, parts, start) if stage == _FOLDER else ()
    rows: Iterable[tuple[Key, Folder | int | None]] = chain(
        (
            ((_FOLDER, row), _folder(volume, row, path, len(parts), depth) if is_held else None)
            for row, path, depth, is_held in within
        ),
        (
            ((_LOCATION, number), number if is_held else None)
            for number, is_held in tree.locations(volume.id, parts, start * (stage == _LOCATION))
        ),
    )
    items, after = _page(rows, limit)
    numbers = [one for one in items if isinstance(one, int)]
    return Listing(
        [one for one in items if isinstance(one, Folder)], _listed(store, numbers), after
    )


def _top(volume: StoredVolume) -> list[str]:
    return [""] if volume.id else []


def _folder(volume: StoredVolume, row: int, parts: Sequence[str], above: int, depth: int) -> Folder:
    """It reaches further where it would end within a password, which may hold a slash."""

    def shown(depth: int) -> str:
        return without_credentials(volume.address + "/".join(parts[:depth]))

    while not shown(len(parts)).startswith(shown(depth)):
        depth += 1
    name = shown(depth).removeprefix(shown(above))
    return Folder(row, depth, name.removeprefix("/") if above else name)


def _page(rows: Iterable[tuple[Key, T | None]], limit: int) -> tuple[list[T], Key | None]:
    """Stops after a moment, however many of the rows were None."""
    items: list[T] = []
    last, deadline = None, time.monotonic() + SECONDS_FOR_A_PAGE
    for key, item in rows:
        if item is not None:
            if len(items) == limit:
                return items, last
            items.append(item)
        elif time.monotonic() > deadline:
            return items, key
        last = key
    return items, None


def _listed(store: SqlStore, numbers: list[int]) -> list[ListedLocation]:
    stored = store.locations.numbered(numbers)
    positions = sorted({one.file for one in stored.values()})
    files = {one.position: one for one in store.files.at(positions).records()}
    return [
        ListedLocation(plain_location(one), one.ident, file.mimetype, known_size(file))
        for one in map(stored.__getitem__, numbers)
        if (file := files.get(one.file))
    ]


def _days_ago(days: int | None) -> str | None:
    return timestamp(datetime.now(UTC) - timedelta(days)) if days else None
