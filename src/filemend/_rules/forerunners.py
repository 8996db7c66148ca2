"""Which cataloged file a new one may have been made from, by rot after a move, or by ransomware.

Audits and loads both ask here about bytes that the catalog lacks, so that neither takes what the
other would refuse.
"""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple, Protocol

from filemend._model.location import Location, normal_form
from filemend._model.observation import Observation
from filemend._rules.file_times import is_same_time
from filemend._rules.observation_rules import digests_of
from filemend._rules.type_correction import UNKNOWN

# What encryption may add to a file: padding, a key and a header.
_MOST_BYTES_ADDED = 1024
_MARK = re.compile(r"[^A-Za-z0-9\x80-\U0010ffff]")


class Forerunner(NamedTuple):
    path: str
    size: int | None
    mimetype: str | None
    # Whatever those who gave it know it by.
    row: int = 0
    modified: str | None = None


class Surroundings(Protocol):
    """The catalog's plain files. One is *gone* if it is absent, and is not known to have moved."""

    def listed_at(self, path: str) -> Iterable[Forerunner]: ...

    def gone_at(self, path: str) -> list[Forerunner]: ...

    def gone_with_stem(self, stem: str) -> list[Forerunner]:
        """Some whose paths are this, a dot and more."""

    def gone_sized(self, folder: str, least: int, most: int) -> list[Forerunner]:
        """Some under a folder that have no successor yet, the largest first."""

    def gone_with(self, size: int, base: str | None, modified: str | None) -> list[Forerunner]:
        """Some of a size, and with whichever is given of a base name and a modification time."""

    def gone_rotted_to(self, digest: str) -> list[Forerunner]:
        """Some of which `rot_at` gives that."""

    def was_suspect(self, path: str) -> bool:
        """Whether an audit has called the new file there suspect."""

    def note_successor(self, gone: list[Forerunner], path: str) -> None: ...


def rot_at(location: Location) -> str | None:
    """A digest of the bytes for which its last check has called it corrupt."""
    found = getattr(location, "found", None) if location.result == "corrupt" else None
    return found.partition(":")[2] if found else None


def moved_and_corrupt(
    place: Location, seen: Observation, around: Surroundings
) -> Forerunner | None:
    """One that is gone, and was found corrupt with these bytes, or had this size and time.

    A time that is in whole seconds or inexact is common to many files, so the name must then agree.
    """
    if known := [one for digest in digests_of(seen) for one in around.gone_rotted_to(digest)]:
        return known[0]
    path, size, modified = str(place.path), seen.size, place.modified
    if size is None or not modified:
        return None
    base = normal_form(path).rpartition("/")[2]
    gone = around.gone_with(size, base, modified) or [
        one for one in around.gone_with(size, base, None) if is_same_time(one.modified, modified)
    ]
    if not gone and datetime.fromisoformat(modified).microsecond:
        gone = around.gone_with(size, None, modified)
    return gone[0] if gone else None


def suspicion_of_new(
    path: str, size: int | None, around: Surroundings, is_garbled: Callable[[], bool]
) -> str | None:
    """Why they are suspect at a new path, if they are garbled and have a forerunner."""
    if not size:
        return None
    folder, _, name = normal_form(path).rpartition("/")
    gone = _named_like(folder, name, around) or _sized_like(folder, size, around)
    # What ransomware has left stays suspect after the file itself is restored.
    plain = None if gone else _beside(folder, name, size, around)
    if not ((gone or plain or around.was_suspect(path)) and is_garbled()):
        return None
    if plain:
        return f"it seems to be {plain.path}, encrypted"
    if not gone:
        return "it is garbled, and took the place of another file"
    around.note_successor(gone, path)
    return f"it is garbled, and {gone[0].path} is gone"


def _named_like(folder: str, name: str, around: Surroundings) -> list[Forerunner]:
    """Those that are gone from its folder, whose names are within its name or have its stem."""
    marks = [one.start() for one in _MARK.finditer(name)]
    for part in *(name[:at] for at in reversed(marks)), *(name[at + 1 :] for at in marks):
        if gone := around.gone_at(f"{folder}/{part}"):
            return gone
    return around.gone_with_stem(f"{folder}/{name.rpartition('.')[0] or name}")


def _sized_like(folder: str, size: int, around: Surroundings) -> list[Forerunner]:
    """One that is gone, and had a known format and nearly this size."""
    gone = around.gone_sized(folder, max(size - _MOST_BYTES_ADDED, 1), size)
    return [one for one in gone if one.mimetype not in (None, UNKNOWN)][:1]


def _beside(folder: str, name: str, size: int, around: Surroundings) -> Forerunner | None:
    """One of nearly this size, whose name is this one less some endings."""
    while name := name.rpartition(".")[0]:
        for one in around.listed_at(f"{folder}/{name}"):
            if one.size and 0 <= size - one.size <= _MOST_BYTES_ADDED:
                return one
    return None
