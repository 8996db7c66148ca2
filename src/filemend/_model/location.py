"""Where a file's bytes are kept, and the folders that an operator has loaded."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Final, Literal, TypeVar

from msgspec import Struct

from filemend._model.claim import Claim
from filemend._model.messages import printable
from filemend._model.table import recast

# What the last check of a location came to. `unverified`: the file has no digest to tell by.
Result = Literal[
    "intact",
    "unverified",
    "unfetched",
    "corrupt",
    "suspect",
    "edited",
    "missing",
    "moved",
    "unreadable",
]
# It is absent, and its bag's fetch.txt lists it. That fails nothing.
UNFETCHED: Final = "unfetched"
FAILED = frozenset({"corrupt", "suspect", "edited", "missing", "moved", "unreadable"})
NO_COPY = FAILED | {UNFETCHED}
# What has become of a file's bytes. See `_rules/fates.py`.
Fate = Literal["kept", "lost", "superseded", "unlocated"]

_HOST = re.compile(r"(\w+)://(?:[^/]*@)?(\[[^/]*\]|[^/:?#]+)")

PLAIN_FOLDER = "folder"


class Location(Struct, frozen=True, gc=False, kw_only=True):
    """One place where a file's bytes are kept, or a record that stands for them in another system.

    Times are RFC 3339, in UTC.
    """

    # An absolute path as `os.fsdecode` gives it, or an object's URL. None if only `id` is known.
    path: str | None = None
    # For a record in a web archive: the archive's name within a WACZ, and the record's offset.
    member: str | None = None
    offset: int | None = None
    # What the owner's own system calls it.
    id: str | None = None
    # When it, or its archive, had last been modified when its bytes were last found to be right.
    modified: str | None = None
    checked: str | None = None
    result: Result | None = None
    # Within a volume, equal for the locations of a file that are links to one inode.
    inode: int | None = None
    # The name of the volume that it lies in, and that volume's storage.
    volume: str | None = None
    storage: str | None = None
    # Its owner, group and permission bits when its bytes were last found to be right.
    uid: int | None = None
    gid: int | None = None
    mode: int | None = None
    # Where it then led, if it is a symbolic link.
    link: str | None = None
    # Whether it is shown among its file's URLs.
    has_url: bool = False
    # What the owner's table last said of the record with this id.
    claim: Claim | None = None

    def __str__(self) -> str:
        offset = None if self.offset is None else f"offset {self.offset}"
        parts = self.path, self.member, offset, self.id and f"id {self.id}"
        return printable(", ".join(filter(None, parts)))


L = TypeVar("L", bound=Location)


class Check(Struct, frozen=True, gc=False, kw_only=True):
    """One reading of one location."""

    location: Location
    # The id of the run that made it.
    audit: int
    checked: str
    result: Result


class WrittenCopy(Struct, frozen=True, gc=False, kw_only=True):
    """One writing of a file's bytes at one location."""

    location: Location
    kind: Literal["repair", "replication"]
    written: str
    # Where the bytes were read. None for a symbolic link, and where that is not known.
    source: Location | None = None
    # The path that was then given to the bytes which had been there.
    set_aside: str | None = None


class LocationFilter(Struct, frozen=True):
    """Conditions on locations, all of which must hold."""

    # A path or a folder above it. Names in NFC and NFD are the same.
    under: str | None = None
    # The last part of the path, in any letter case. No record of an archive has one.
    name: str | None = None
    id: str | None = None
    # Any result but `intact`.
    is_at_risk: bool = False
    result: Result | None = None
    # A location that was never checked meets this too.
    checked_before: str | None = None
    # A volume's id, or 0 for what lies in none.
    volume: int | None = None


class Root(Struct, frozen=True):
    """A folder that an operator has loaded, and how it is to be read."""

    path: str
    # Or a kind of package: one of `KINDS` or `HOLDS_PACKAGES`.
    kind: str = PLAIN_FOLDER
    # The patterns of `--exclude`.
    exclude: tuple[str, ...] = ()
    # The kinds of the packages within it, by their paths from it.
    packages: dict[str, str] = {}
    # The id of its volume, once it has one.
    volume: int = 0


def time_of_event(event: Check | WrittenCopy) -> str:
    return event.checked if isinstance(event, Check) else event.written


def in_order(checks: Iterable[Check], copies: Iterable[WrittenCopy]) -> list[Check | WrittenCopy]:
    """Newest first. A copy's check comes after its writing."""
    events: list[Check | WrittenCopy] = [*checks, *copies]
    return sorted(events, key=time_of_event, reverse=True)


def place_of(location: Location) -> tuple[str | None, str | None, int | None]:
    """Where it is found, while its volume is the one at that address."""
    return location.path, location.member, location.offset


def identity(location: Location) -> tuple[object, ...]:
    """What no two locations of one file share."""
    return *place_of(location), location.id, location.volume


def plain_location(location: Location) -> Location:
    """The location without whatever a store has attached to it."""
    return recast(Location, location)


def normal_form(path: str) -> str:
    """What is equal for two spellings of a path. That of the root folder is empty."""
    return unicodedata.normalize("NFC", path).rstrip("/")


def is_under(path: str, folder: str) -> bool:
    """Whether the path is the folder, or lies in it by name."""
    return f"{normal_form(path)}/".startswith(f"{normal_form(folder)}/")


def rebased(path: str, old: str, new: str) -> str:
    """A path under one folder, in whichever Unicode form, as it would be under another."""
    return "/".join([new, *path.split("/")[old.count("/") + 1 :]])


def folders_above(path: str) -> Iterator[str]:
    """From the nearest up. The root of the disk is the empty name."""
    while "/" in path:
        path = path.rpartition("/")[0]
        yield path


def holds_bytes(location: Location) -> bool:
    """Whether its file can be read there, for all that is known. An id alone tells nothing."""
    return location.path is not None and location.result not in NO_COPY


def holding_bytes(locations: Sequence[L]) -> list[L]:
    """Of one file. A symbolic link may lead to any of the others, so it is the last resort."""
    sound = list(filter(holds_bytes, locations))
    return [one for one in sound if one.link is None] or sound


def count_copies(locations: Sequence[Location]) -> int:
    """The storages that hold one file's bytes.

    A symbolic link, or a location whose storage is unknown, may lie on any of the others. So it
    counts only if nothing else does.
    """
    known = {storage for storage, _ in _with_storages(locations) if storage}
    return len(known) or int(any(map(holds_bytes, locations)))


def count_duplicates(locations: Sequence[Location]) -> int:
    """The locations beyond the first that take room for one file's bytes on one storage.

    Where the storage is unknown, the volume stands for it.
    """
    rooms = {
        (storage or (one.volume,), one.volume, one.inode or one.path, one.member, one.offset)
        for storage, one in _with_storages(locations)
    }
    return len(rooms) - len({room[0] for room in rooms})


def _with_storages(locations: Sequence[Location]) -> Iterator[tuple[str | None, Location]]:
    """Those that hold bytes of their own. A label on any prefix of a bucket holds for all of it."""
    hosted = [(_host_of(one.path or ""), one) for one in locations]
    labelled = ((at, one.storage) for at, one in hosted if at and one.storage not in (None, at))
    labels = dict(sorted(labelled))
    for host, one in hosted:
        if holds_bytes(one) and one.link is None:
            yield (labels.get(host, host) if host else one.storage), one


def _host_of(path: str) -> str | None:
    """The bucket or the web host of a URL, named as a storage is."""
    if not (match := _HOST.match(path)):
        return None
    return match[2].lower() if match[1].lower() in ("http", "https") else f"{match[1]}://{match[2]}"
