"""The records that only a SQL catalog gives: files and locations with their rows, and totals."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct, convert, to_builtins
from msgspec.structs import asdict

from filemend._model.file import File
from filemend._model.location import Fate, Location, rebased
from filemend._model.volume import Identity
from filemend._store.interface import StaleError


class ChainError(StaleError):
    """A redirect would lead to another."""


class Period(NamedTuple):
    """Both bounds are exclusive timestamps. As in Fatcat, `before` overrides `since`."""

    since: str | None = None
    before: str | None = None


ALWAYS = Period()


class StoredFile(File, frozen=True, gc=False, kw_only=True):
    # Its place in a scan, which never changes.
    position: int = 0


class StoredLocation(Location, frozen=True, gc=False, kw_only=True):
    # Never changes. 0 for a URL on the web, which has no row.
    number: int = 0
    # Its file's position, ident and version, as a `ScanStep` has them.
    file: int = 0
    ident: str = ""
    version: int = 0
    # Whether all the digests of that version were confirmed from the bytes at the last check.
    is_confirmed: bool = False
    # A labelled digest of the wrong bytes that an audit read there, while it has changed.
    found: str | None = None
    # The id of its volume, or 0, and that volume's epoch when this was read.
    volume_id: int = 0
    epoch: int = 0
    # It was seen right before its volume moved, and not since. So it has no `modified`.
    has_moved: bool = False


class StoredVolume(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # Never changes. 0 stands for no volume.
    id: int
    name: str
    # Without a slash at its end, so that of the root folder is empty.
    address: str
    # None until it has been seen there.
    identity: Identity | None = None
    # What the operator has called its storage.
    given_storage: str | None = None
    is_removable: bool = False
    # The job that retired it. What was loaded before that no longer counts.
    retired: int = 0
    # The job that last moved it. Checks of another epoch were made elsewhere.
    epoch: int = 0
    # Of the volumes at one address, the one that was there last has the highest.
    seen: int = 0
    # The id of the volume in whose folders it lies, and with which it moves.
    within: int = 0
    # The id of its original, which is itself no mirror.
    mirror_of: int = 0
    # The last edit that existed when it became a mirror. What its original gained later, it is
    # merely behind with.
    mirrored_since: int = 0
    # Whether the operator has said what it is a mirror of, or that it is none.
    is_mirror_given: bool = False
    # Otherwise its files tell, once: the job after which they were compared with other volumes'.
    compared_by: int = 0

    @property
    def storage(self) -> str | None:
        return self.given_storage or (self.identity and self.identity.storage) or None

    def rebased(self, path: str, address: str) -> str:
        """What a path that it holds would be if the volume were at another address."""
        return rebased(path, self.address, address)

    def fields(self) -> dict[str, Any]:
        """All of them, as JSON has them."""
        return {name: to_builtins(value) for name, value in asdict(self).items()}

    def with_fields(self, fields: dict[str, Any]) -> "StoredVolume":
        return convert(self.fields() | fields, StoredVolume)


class Tree(NamedTuple):
    """A volume with those that are mounted within it."""

    top: StoredVolume
    volumes: list[StoredVolume]

    def relative(self, path: str) -> str:
        return self.top.rebased(path, "")


class VolumeChange(NamedTuple):
    """The fields that differ, as JSON has them."""

    volume: int
    before: dict[str, Any]
    after: dict[str, Any]

    @classmethod
    def between(cls, old: StoredVolume, new: StoredVolume) -> "VolumeChange":
        before, after = old.fields(), new.fields()
        # What is said or learned of a storage after a move must not outlast the move's undo.
        moved = ("identity", "given_storage") if old.epoch != new.epoch else ()
        names = [name for name in before if before[name] != after[name] or name in moved]
        return cls(old.id, {n: before[n] for n in names}, {n: after[n] for n in names})


DifferenceKind = Literal["differs", "lacking", "behind", "extra", "waived"]


class Difference(NamedTuple):
    """A path at which a mirror is not as its original, for all that the catalog says."""

    kind: DifferenceKind
    # The whole path in the mirror.
    path: str
    original: StoredLocation | None
    mirrored: StoredLocation | None


def findings_among(counts: Counter[DifferenceKind]) -> int:
    return counts["differs"] + counts["lacking"]


class VolumeFigures(NamedTuple):
    """As `Volume` has them."""

    files: int
    locations: int
    bytes: int
    findings: int
    unchecked: int
    oldest_check: str | None


class FolderAccess(NamedTuple):
    uid: int
    gid: int
    mode: int


class ListedFolder(NamedTuple):
    id: int
    path: str
    access: FolderAccess | None
    # It has no more locations than this.
    size: int


class FileTotal(NamedTuple):
    mimetype: str | None
    files: int
    of_unknown_size: int
    bytes: int


class AlikeFiles(NamedTuple):
    """Files that each have such locations, for all that a report asks about them."""

    locations: Sequence[StoredLocation]
    # Those of them that the report is about.
    chosen: Sequence[StoredLocation]
    by_type: list[FileTotal]
    fate: Fate
    # Somebody has accepted that their last paths outside the mirrors are gone.
    is_given_up: bool = False


class Totals(NamedTuple):
    groups: list[AlikeFiles]
    # Locations by their file's type and the last bytes of their name, which hold any extension.
    endings: Counter[tuple[str | None, bytes]]


# `path` goes folder by folder, and `age` starts with the longest unchecked. Both leave out the
# locations that have no path. Each order holds within a volume.
LocationOrder = Literal["path", "id", "file", "age"]


class ScanStep(NamedTuple):
    """Some files, by their positions (for `at`) and their versions (for `as_of`)."""

    positions: list[int]
    versions: list[int]
    # How far the scan has come, and where it ends.
    reached: int
    end: int


# A new file is `undeclared` if a manifest or a sidecar does not want its bytes there.
StrayKind = Literal["suspect", "undeclared", "fault"]


class Stray(NamedTuple):
    id: int
    volume: StoredVolume
    path: str
    kind: StrayKind
    since: str
