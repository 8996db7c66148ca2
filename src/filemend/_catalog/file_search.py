"""Lists the files of a selection for a person who waits: a page of them, and their number."""

import re
import time
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from filemend._catalog.hidden_credentials import hidden
from filemend._catalog.selected_files import FILES_QUICKLY_LISTED
from filemend._model.credentials import without_credentials
from filemend._model.file import File, plain
from filemend._model.location import Location, holds_bytes
from filemend._model.search_terms import name_at, words_in
from filemend._model.selection import Selection, searchable
from filemend._model.table import in_parts
from filemend._store.records import ScanStep, StoredFile
from filemend._store.sql.sql_store import SqlStore

SECONDS_FOR_A_PAGE = 0.12
_FILES_IN_A_STEP = 1000
_FILES_READ_TOGETHER = 200
_HIDING_NOTHING = "result", "checked_before", "volume"
_AROUND_A_CREDENTIAL = re.compile("://|[?&;#]")

# A file, all its locations, and those that it was found by.
_Match = tuple[StoredFile, Sequence[Location], Sequence[Location]]


class ListedFile(Struct, frozen=True):
    file: File
    # First those that it was found by.
    locations: Sequence[Location]


class FilePage(Struct, frozen=True):
    files: list[ListedFile]
    # The position to go on after, or None at the end. A page that is not the last may be short.
    after: int | None
    # The catalog's last position.
    end: int


class FileCount(Struct, frozen=True):
    files: int
    # Otherwise the time ran out, and there may be more.
    is_exact: bool


def page_of_files(
    store: SqlStore, selection: Selection, text: str, after: int, limit: int, seconds: float
) -> FilePage:
    """Stops after some seconds, however few have matched. `text` is part of a path, id or URL."""
    deadline, found = time.monotonic() + seconds, list[ListedFile]()
    for files, step in _matching(store, selection, text, after):
        for file, locations, wanted in files:
            if len(found) == limit:
                return FilePage(found, file.position - 1, step.end)
            found.append(listed(file, locations, wanted))
        if step.reached < step.end and time.monotonic() > deadline:
            return FilePage(found, step.reached, step.end)
    return FilePage(found, None, 0)


def count_of_files(store: SqlStore, selection: Selection, text: str, seconds: float) -> FileCount:
    """Of all that the pages of `page_of_files` hold, or of those found within some seconds."""
    if not text and (count := store.files.tallied(selection)) is not None:
        return FileCount(count, is_exact=True)
    deadline, count = time.monotonic() + seconds, 0
    for files, step in _matching(store, selection, text, 0):
        count += sum(1 for _ in files)
        if step.reached < step.end and time.monotonic() > deadline:
            return FileCount(count, is_exact=False)
    return FileCount(count, is_exact=True)


def _matching(
    store: SqlStore, selection: Selection, text: str, after: int
) -> Iterator[tuple[Iterator[_Match], ScanStep]]:
    """Files are searched as they are shown, or a visitor could spell out a hidden password."""
    part = searchable(text)
    # The store looks at what it holds, where a credential may stand between these pieces.
    piece = max(_AROUND_A_CREDENTIAL.split(part), key=len)
    words = set(chain.from_iterable(selection.words))

    def among(positions: list[int]) -> Iterator[_Match]:
        for file, locations in _with_locations(store, selection, positions):
            wanted = [one for one in selection.locations_among(locations) if _holds(one, part)]
            if wanted or not text or has_in_a_url(file, part):
                named = [one for one in wanted if words and words <= set(words_in(name_at(one)))]
                yield file, locations, named or wanted

    for step in store.files.scan(
        _without_negated_places(selection),
        size=_FILES_IN_A_STEP,
        after=after,
        most_listed=FILES_QUICKLY_LISTED,
    ):
        yield among(store.files.mentioning(step.positions, piece) if text else step.positions), step


def has_in_a_url(file: File, part: str) -> bool:
    """`part` is in its `searchable` form."""
    return any(part in searchable(url.url) for url in file.urls)


def _with_locations(
    store: SqlStore, selection: Selection, positions: list[int]
) -> Iterator[tuple[StoredFile, Sequence[Location]]]:
    """The files that match, read a few at a time: the page may be full before the rest."""
    for some in in_parts(positions, _FILES_READ_TOGETHER):
        files = list(filter(selection.matches, map(shown, store.files.at(some).records())))
        held = store.locations.of_files([file.position for file in files])
        for file in files:
            locations = list(map(_shown_location, held.get(file.position, ())))
            if selection.admits_locations(locations) and not any(
                one.admits_locations(locations) for one in selection.excluded if one.located
            ):
                yield file, locations


def _without_negated_places(selection: Selection) -> Selection:
    """The store would leave out a file for what the hidden part of its path holds."""
    safe = (one for one in selection.located if not one.is_negated or one.kind in _HIDING_NOTHING)
    return replace(
        selection,
        located=tuple(safe),
        excluded=tuple(one for one in selection.excluded if not one.located),
    )


def shown(file: StoredFile) -> StoredFile:
    return (
        hidden(file) if _hold_credentials(*(url.url for url in file.urls), *file.captures) else file
    )


def _shown_location(location: Location) -> Location:
    return (
        hidden(location) if _hold_credentials(location.path or "", location.id or "") else location
    )


def _hold_credentials(*texts: str) -> bool:
    """Far quicker than `hidden`, which few files need."""
    text = " ".join(texts)
    return without_credentials(text) != text


def listed(file: File, locations: Sequence[Location], first: Sequence[Location]) -> ListedFile:
    """The locations that it was found by come first, and of any those that hold its bytes."""
    wanted = set(first)
    ranked = sorted(
        locations, key=lambda one: (one not in wanted, not holds_bytes(one), bool(one.link))
    )
    return ListedFile(plain(file), ranked)


def _holds(location: Location, part: str) -> bool:
    return part in searchable(f"{location.path or ''}\0{location.id or ''}")
