"""Whether what lies at an address is a certain volume. Nothing is written to find that out.

It is if its storage does not contradict the volume's, and its files speak for it. In the very
folder that was loaded, one known file is enough, and so are many others. Anywhere else, half of a
sample must be known by size and time. An empty folder is never taken for a volume that has
locations.
"""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from filemend._model.location import Location, LocationFilter
from filemend._model.volume import Identity
from filemend._rules.file_times import is_same_time
from filemend._sources.damage import cause_of
from filemend._sources.storage.addresses import SourceFile, is_remote, walk
from filemend._sources.storage.interface import FileStatus
from filemend._sources.storage.local_storage import spelled_on_disk
from filemend._sources.storage.registry import storage_of
from filemend._store.records import StoredVolume
from filemend._store.sql.sql_store import SqlStore

_SAMPLE = 32
# So many files may have strayed into a mount point while its disk was away.
_STRAYS = 8
_WITNESSES = 3

_ABSENT = "its folder is not there"
_EMPTY = "its folder is empty"
_NEARLY_EMPTY = "its folder is nearly empty, and has none of its files"
_OTHER_FILES = "its folder has other files, or files with other times"
_FEW_IN_PLACE = "most of its files are not at their paths in that folder"
_OTHER_DISK = "another file system is at its address"
UNMOUNTED = "nothing is mounted at its address"


class Anchor(Struct, frozen=True):
    """What shows, quickly and without the catalog, that a recognised volume is still there."""

    address: str
    identity: Identity
    # Some files that were there.
    witnesses: tuple[str, ...] = ()

    def holds(self) -> bool:
        """If not, it may still be there with its witnesses gone. `recognise` tells."""
        try:
            is_same = storage_of(self.address).identity(self.address) == self.identity
        except OSError:
            return False
        return is_same and (not self.witnesses or any(map(is_there, self.witnesses)))


class Presence(Struct, frozen=True):
    volume: StoredVolume
    # None if it is offline, and then `reason` is a clause that says why.
    anchor: Anchor | None = None
    reason: str | None = None
    # Of several volumes that one folder passes for, it is the one with the highest.
    likeness: float = 0

    @property
    def advice(self) -> str | None:
        """What to do if it is offline."""
        name = shlex.quote(self.volume.name)
        shelf = f"If it is kept on a shelf, run `filemend volume set {name} --removable`. "
        refill = f"If an empty disk there replaces it, run `filemend repair --into-empty {name}`. "
        return self.reason and (
            f"Connect it. {shelf * (not self.volume.is_removable)}"
            f"{refill * (self.reason in (_EMPTY, _NEARLY_EMPTY, _OTHER_DISK))}"
            f"If its files have moved, run `filemend volume move {name} PATH`. "
            "If it is gone for good, give it up with `filemend volume retire VOLUME`."
        )


def recognise(store: SqlStore, volume: StoredVolume, *, by_files: bool = True) -> Presence:
    """Without `by_files`, any folder will do on a storage that does not contradict the volume's."""
    address = volume.address or "/"
    try:
        identity = storage_of(address).identity(address)
    except (FileNotFoundError, NotADirectoryError):
        return Presence(volume, reason=_ABSENT)
    except OSError as error:
        return Presence(volume, reason=f"its folder cannot be read ({cause_of(error)})")
    is_same_folder = bool(volume.identity and volume.identity.is_same_folder(identity))
    is_unmounted = bool(volume.identity and volume.identity.is_mount_point)
    is_unmounted &= not (identity.is_mount_point or is_same_folder)
    if volume.identity and volume.identity.contradicts(identity):
        return Presence(volume, reason=UNMOUNTED if is_unmounted else _OTHER_DISK)
    sample = _sample(store, volume) if by_files else []
    if not sample and is_unmounted:
        return Presence(volume, reason=UNMOUNTED)
    if not sample:
        return Presence(volume, Anchor(address, identity), likeness=2 * is_same_folder)

    # Names and sizes alone would let another disk pass. An object's time changes with its type.
    by_time = bool(volume.identity) and not (is_same_folder or is_remote(address))
    in_place = (path for one, size in sample if (path := _in_place(one, size, by_time)))
    known = list(islice(in_place, _WITNESSES if is_same_folder else None))
    share = len(known) / len(sample)
    if not (share >= 0.5 or (known and is_same_folder)):
        # Its folders may have been renamed.
        found = list(islice(_files_in(address), _SAMPLE))
        if not found:
            return Presence(volume, reason=_why_no_files(address))
        moved = [path for path in found if _is_known(store, volume, path, sample)]
        if is_same_folder and not moved:
            moved = [path for path in found if store.locations.at(path, volume.id)]
        held = store.locations.count(LocationFilter(volume=volume.id), limit=_SAMPLE)
        share, known = len(moved) / max(len(found), held), moved or found
        if is_same_folder and not moved and len(found) < min(held, _STRAYS + 1):
            return Presence(volume, reason=_NEARLY_EMPTY)
        if not is_same_folder and share < 0.5:
            is_few = not moved and len(found) < min(held, _STRAYS + 1)
            reason = _why_unreadable(found[0]) or (_NEARLY_EMPTY if is_few else _OTHER_FILES)
            return Presence(volume, reason=reason)
    anchor = Anchor(address, identity, tuple(known[:_WITNESSES]))
    return Presence(volume, anchor, likeness=2 * is_same_folder + share)


def recognise_copy(store: SqlStore, volume: StoredVolume) -> Presence:
    """Whether its files are at an address that it is to get: on any storage, with any times."""
    found = recognise(store, replace(volume, identity=None), by_files=False)
    if not found.anchor:
        return Presence(volume, reason=found.reason)
    if volume.identity and volume.identity.is_same_folder(found.anchor.identity):
        return recognise(store, volume)
    sample = _sample(store, volume)
    if 2 * sum(bool(_in_place(one, size, False)) for one, size in sample) >= len(sample):
        return Presence(volume, found.anchor)
    if first := next(_files_in(found.anchor.address), None):
        return Presence(volume, reason=_why_unreadable(first) or _FEW_IN_PLACE)
    return Presence(volume, reason=_why_no_files(found.anchor.address))


def is_there(path: str) -> bool:
    return _status(path) is not None


def _sample(store: SqlStore, volume: StoredVolume) -> list[tuple[Location, int | None]]:
    """At the volume's address, also if that is not yet the stored one."""
    stored = store.volumes.layout().by_id[volume.id]
    return [
        (replace(one, path=stored.rebased(str(one.path), volume.address)), size)
        for one, size in store.locations.sample(stored, _SAMPLE)
    ]


def _in_place(location: Location, size: int | None, by_time: bool) -> str | None:
    """Its path, if what lies there has the size or the time that the catalog knows, or both."""
    path = str(location.path)
    path = spelled_on_disk(path) if path.startswith("/") else path
    if not (status := _status(path)):
        return None
    is_sized = size is None or location.offset is not None or size == status.size
    if by_time and location.modified and status.modified:
        return path if is_sized and is_same_time(location.modified, status.modified) else None
    return path if is_sized or is_same_time(location.modified, status.modified) else None


def _is_known(
    store: SqlStore, volume: StoredVolume, path: str, sample: Sequence[tuple[Location, int | None]]
) -> bool:
    """Whether the volume has a file of its size and time, anywhere."""
    if not (status := _status(path)):
        return False
    namesakes = store.locations.namesakes(volume, path, _SAMPLE)
    if any(size == status.size and one.modified is None for one, size in namesakes):
        return True
    sized = (one for one, size in [*sample, *namesakes] if size == status.size)
    return any(is_same_time(one.modified, status.modified) for one in sized)


def _files_in(address: str) -> Iterator[str]:
    return (entry.address for entry in walk(address) if isinstance(entry, SourceFile))


def _why_no_files(address: str) -> str:
    try:
        next(iter(storage_of(address).listing(address)), None)
    except FileNotFoundError:
        return _EMPTY
    except OSError as error:
        return f"it cannot be listed ({_refusal(address, error, 's3:ListBucket')})"
    return _EMPTY


def _why_unreadable(path: str) -> str | None:
    try:
        storage_of(path).status(path)
    except OSError as error:
        return f"its files cannot be read ({_refusal(path, error, 's3:GetObject')})"
    return None


def _refusal(address: str, error: OSError, right: str) -> str:
    is_denied = isinstance(error, PermissionError) and is_remote(address)
    return cause_of(error) + (f"; the key needs {right}" if is_denied else "")


def _status(path: str) -> FileStatus | None:
    with suppress(OSError):
        return storage_of(path).status(path)
    return None
