"""Where a mirror may be made, and how a destination becomes one."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from filemend._fixity.replicate.mirror_folders import narrow_mode
from filemend._fixity.writing.descriptors import FOLDER, opened
from filemend._fixity.writing.lost_access import as_guarded
from filemend._model.errors import InputError, UsageError
from filemend._model.location import LocationFilter, Root, is_under, normal_form
from filemend._model.messages import byte_size
from filemend._model.volume import Identity
from filemend._sources.damage import cause_of
from filemend._sources.storage.addresses import address_of, is_remote, shown
from filemend._sources.storage.registry import storage_of, writer_of
from filemend._store.records import StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._system.access import Access
from filemend._system.filesystem import sync, wrap_os_errors
from filemend._volumes.labels import label_on
from filemend._volumes.survey import Survey

_READ_AND_PASS = 0o055


def address_named(store: SqlStore, text: str) -> str:
    """By a path, a URL or a volume's name."""
    survey = Survey(store)
    if volume := survey.meant_by(text):
        if not (presence := survey.presence(volume)).anchor:
            raise InputError(f"The volume {text} is offline: {presence.reason}. {presence.advice}")
        return volume.address
    address = address_of(text).rstrip("/")
    if not (text and address) or ("://" in address and not writer_of(address)):
        raise UsageError(f"The destination {shown(text)!r} must be a folder or a bucket prefix.")
    return address


class MirrorPlace:
    """An address that is a mirror of the original, or may become one. Any other is refused."""

    def __init__(
        self, store: SqlStore, survey: Survey, original: StoredVolume, address: str
    ) -> None:
        self._store = store
        self._survey = survey
        self._original = original
        self._name = shown(address)
        self.mirror = self._mirror_at(address)
        self.address = self.mirror.address if self.mirror else address
        # The folder itself, or the one that it is to be made in.
        self._existing = self.address
        if not (self.mirror or is_remote(address)):
            self._existing = self._checked_folder(Path(address))
        if not self.mirror and store.locations.count(LocationFilter(address), limit=1):
            raise InputError(f"The catalog lists paths in {self._name}. Load that folder first.")

    def is_on_storage_of(self, volume: StoredVolume) -> bool:
        identity, volumes = self._identity(), self._store.volumes.layout().by_id.values()
        label = self.mirror.given_storage if self.mirror else label_on(identity, volumes)
        if label or volume.given_storage:
            return label == volume.given_storage
        return bool(volume.identity and volume.identity.fails_with(identity))

    def room(self) -> tuple[int, int] | None:
        """The free bytes and the size of a block, if the storage tells."""
        if is_remote(self.address):
            return None
        with wrap_os_errors(f"read {self._name}"):
            status = os.statvfs(self._existing)
        return (status.f_bavail * status.f_frsize, status.f_frsize) if status.f_blocks else None

    def require_room(self, needed: int) -> None:
        if (room := self.room()) and needed > room[0]:
            raise InputError(
                f"The copy needs {byte_size(needed)}, but {self._name} has {byte_size(room[0])} "
                "free. Free some space, or copy less with --where."
            )

    def is_to_be_private(self) -> bool:
        """Whether nothing tells whom the folders above the original keep out.

        A mirror that this command has made, and that has not moved, follows them already.
        """
        mirror, original = self.mirror, self._original
        if is_remote(self.address) or is_remote(original.address):
            return False
        is_made = mirror and mirror.is_mirror_given and not (mirror.mirrored_since or mirror.epoch)
        return not (is_made or self._survey.presence(original).anchor)

    def become_mirror(self, job: int, roots: Iterable[Root]) -> StoredVolume:
        """`roots` are the original's."""
        store = self._store
        with wrap_os_errors(f"write to {self._name}"):
            if writer := writer_of(self.address):
                writer.check_writable(self.address)
            elif self._existing != self.address:
                self._make_folder()
            else:
                self._close_folder()
        with store.writing():
            mirror = self._survey.claim(self.address)[0].volume
            mirror = store.volumes.layout().by_id[mirror.id]
            if not self.mirror:
                id = self._original.id
                mirror = replace(mirror, mirror_of=id, mirrored_since=0, is_mirror_given=True)
                store.volumes.change(job, [mirror])
            store.volumes.remember_roots(job, list(self._mirrored(roots, mirror)))
        return mirror

    def _mirror_at(self, address: str) -> StoredVolume | None:
        """Links are resolved, as they may lead a path into any volume."""
        real, original = _real(address), self._original
        around = [
            (one, at)
            for one in self._survey.volumes.values()
            if is_under(real, at := _real(one.address)) or is_under(at, real)
        ]
        there = [one for one, at in around if normal_form(at) == normal_form(real)]
        online = [one for one in there if self._survey.presence(one).anchor]
        for one in online:
            if one.mirror_of == original.id:
                return one
        for one, at in sorted(around, key=lambda pair: pair[0] not in (original, *online)):
            relation = "is" if one in there else "lies in" if is_under(real, at) else "holds"
            what = f"{self._name} {relation} the volume {one.name}"
            presence = self._survey.presence(one)
            if one.id == original.id:
                raise InputError(f"{what}, which is to be copied. Name a place apart from it.")
            if not presence.anchor:
                raise InputError(f"{what}, which is offline: {presence.reason}. {presence.advice}")
            if one in there:
                raise InputError(
                    f"{what}, which is not a mirror of {original.name}. If it is meant to be, "
                    f"run `filemend volume set {one.name} --mirror-of {original.name}`."
                )
            raise InputError(f"{what}. Name a place apart from it.")
        return None

    def _checked_folder(self, path: Path) -> str:
        if not os.path.lexists(path):
            if not path.parent.is_dir():
                raise InputError(f"There is no folder {shown(str(path.parent))}. Is it mounted?")
            return str(path.parent)
        if not path.is_dir():
            raise InputError(f"{self._name} is not a folder.")
        if path.stat().st_mode & stat.S_ISVTX:
            raise InputError(f"{self._name} is shared by all users. Name a folder within it.")
        return str(path)

    def _make_folder(self) -> None:
        path = Path(self.address)
        path.mkdir(stat.S_IRWXU)
        if access := self._guarded_access():
            replace(access, mode=access.mode & ~stat.S_ISVTX | stat.S_IRWXU).give(path)
        sync(path)
        sync(path.parent)

    def _close_folder(self) -> None:
        """To all whom the original, or a folder above that, keeps out."""
        if not (access := self._guarded_access()):
            return
        with opened(_real(self.address), FOLDER) as folder:
            narrow_mode(folder, access, os.fstat(folder).st_mode & stat.S_IRWXU)
            sync(folder)
            status = os.fstat(folder)
        is_too_open = status.st_mode & ~access.mode & _READ_AND_PASS
        if is_too_open and not self.mirror and os.geteuid() not in (0, status.st_uid):
            raise InputError(
                f"{self._name} is open to users who cannot reach {self._original.name}, and only "
                "its owner can change that. Name a new folder within it."
            )

    def _guarded_access(self) -> Access | None:
        """The most that the mirror's top folder may give, if there is a limit to apply."""
        original = self._original
        if self.is_to_be_private():
            return Access(stat.S_IRWXU)
        if is_remote(original.address) or not self._survey.presence(original).anchor:
            return None
        source = Path(_real(original.address))
        return as_guarded(Access.of(source), source, Path(_real(self.address)))

    def _mirrored(self, roots: Iterable[Root], mirror: StoredVolume) -> Iterator[Root]:
        """A mirror keeps the exclusions that it has."""
        own = {one.path: one for one in self._store.volumes.roots() if one.volume == mirror.id}
        original = self._original

        def rebased(text: str) -> str:
            is_within = text.startswith(("/", "s3://")) and is_under(text, original.address)
            return original.rebased(text.rstrip("/"), mirror.address) if is_within else text

        for root in roots:
            path = rebased(root.path)
            exclude = own[path].exclude if path in own else tuple(map(rebased, root.exclude))
            yield replace(root, path=path, exclude=exclude, volume=mirror.id)

    def _identity(self) -> Identity:
        try:
            return storage_of(self._existing).identity(self._existing)
        except OSError as error:
            raise InputError(f"Cannot read {self._name}: {cause_of(error)}.") from error


def _real(address: str) -> str:
    return address if is_remote(address) else os.path.realpath(address or "/")
