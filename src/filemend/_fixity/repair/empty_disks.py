"""Takes an empty disk for a volume whose own disk it replaces, on the user's word."""

import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from filemend._fixity.writing.bounds import OfflineError
from filemend._fixity.writing.descriptors import FOLDER, opened
from filemend._model.location import is_under, normal_form
from filemend._sources.damage import cause_of
from filemend._sources.storage.addresses import SourceFile, walk
from filemend._store.records import StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._system.access import Access
from filemend._system.mounts import identity_of, mount_of
from filemend._volumes.recognition import UNMOUNTED, Anchor
from filemend._volumes.survey import Survey

# So many files may have strayed into the volume's own folder since that was emptied.
_STRAYS = 8
_READ_AND_PASS = 0o055


def empty_disk(survey: Survey, volume: StoredVolume) -> Anchor:
    """What is at the address of an offline volume. Raises if that may not be filled."""
    address, old = volume.address or "/", volume.identity
    try:
        new = identity_of(address)
    except OSError as error:
        raise OfflineError(volume, f"its folder cannot be read ({cause_of(error)})") from None
    if old and old.is_mount_point and not new.is_mount_point:
        raise OfflineError(volume, UNMOUNTED)
    is_own_storage = bool(old and not old.contradicts(new))
    others = [one for one in survey.volumes.values() if one.id != volume.id]
    for one in others:
        if normal_form(one.address) == normal_form(address):
            is_its_disk = one.identity and one.identity.shares_storage(new) and not is_own_storage
            if is_its_disk or survey.presence(one).anchor:
                raise OfflineError(volume, f"the disk of the volume {one.name} is at its address")
    if _has_files(address, _STRAYS if old and old.shares_storage(new) else 0):
        raise OfflineError(volume, "its folder is not empty")
    # Only by its other files does the disk beneath a mount point differ from a new one.
    beside = {os.path.realpath(one.address) for one in others if not is_under(address, one.address)}
    if not is_own_storage and _has_files(mount_of(address).point or "/", 0, beside.__contains__):
        raise OfflineError(
            volume,
            "its folder is on another disk, which is not empty; mount the new disk, or "
            "give the volume this one with `filemend volume move`",
        )
    return Anchor(address, new)


def take_over(
    store: SqlStore, volume: StoredVolume, anchor: Anchor, also: Callable[[], None]
) -> None:
    """Before the first file is written, so that a repair which is killed can be run again.

    `also` writes in the same transaction.
    """
    recorded = store.folders.access_above(volume, volume.address + "/").get(volume.address)
    with opened(Path(anchor.address).resolve(), FOLDER) as top:
        if not (anchor.holds() and os.path.samestat(os.fstat(top), Path(anchor.address).stat())):
            raise OfflineError(volume, "its disk has been taken away")
        if recorded:
            # Its files may have been private through this folder alone.
            wanted = replace(Access.of(top), mode=recorded.mode)
            # Ids from before a move may be other users' here.
            sample = store.locations.sample(volume, _STRAYS)
            if not volume.epoch or recorded.uid in {one.uid for one, _ in sample if one.modified}:
                wanted = replace(wanted, owner=recorded.uid, group=recorded.gid)
            elif wanted.group != recorded.gid:
                wanted = wanted.without_group()
            wanted.give(top)
            if os.fstat(top).st_mode & ~recorded.mode & _READ_AND_PASS:
                reason = f"its folder is more open than it was; give it the mode {recorded.mode:o}"
                raise OfflineError(volume, reason)
    with store.writing():
        layout = store.volumes.layout()
        seen = 1 + max(one.seen for one in layout.holders(volume.address))
        store.volumes.save(replace(layout.by_id[volume.id], identity=anchor.identity, seen=seen))
        also()


def _has_files(
    folder: str, more_than: int, is_excluded: Callable[[str], bool] = lambda path: False
) -> bool:
    files = (one for one in walk(folder, is_excluded) if isinstance(one, SourceFile))
    return any(True for _ in islice(files, more_than, None))
