"""Which of a catalog's volumes are online, and the volume for a folder that a job reads."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from filemend._model.errors import InputError, NotFoundError, UsageError
from filemend._model.location import LocationFilter, folders_above, is_under, normal_form
from filemend._model.volume import Identity
from filemend._sources.damage import cause_of
from filemend._sources.storage.addresses import address_of, is_remote, shown
from filemend._sources.storage.registry import storage_of
from filemend._store.records import StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._system.mounts import identity_of, mount_points_in
from filemend._volumes.labels import label_on
from filemend._volumes.recognition import UNMOUNTED, Anchor, Presence, is_there, recognise


class Survey:
    """Looks at a volume's address when it is first asked about it."""

    def __init__(self, store: SqlStore) -> None:
        self._store = store
        self._found: dict[int, Presence] = {}
        # The folders of one load mostly lie under the same few.
        self._mark_of = cache(_folder_mark)
        # The loaded ones, in order of address.
        self.volumes = {one.id: one for one in store.volumes.loaded()}

    def presence(self, volume: StoredVolume) -> Presence:
        """At most one of the volumes at an address is online."""
        if volume.id not in self._found:
            rivals = {one.id: one for one in self._at(volume.address)} | {volume.id: volume}
            found = [recognise(self._store, one) for one in rivals.values()]
            best = max(found, key=lambda one: (bool(one.anchor), one.likeness))
            reason = f"the volume {best.volume.name} is at its address"
            for one in found:
                is_other = best.anchor and one is not best
                self._found[one.volume.id] = Presence(one.volume, None, reason) if is_other else one
        return self._found[volume.id]

    def is_still_online(self, volume: StoredVolume) -> bool:
        """Looks again, which is cheap while nothing has changed. What has gone stays offline."""
        anchor = self.presence(volume).anchor
        if anchor and not anchor.holds():
            del self._found[volume.id]
            found = self.presence(volume)
            if found.anchor and found.anchor.identity != anchor.identity:
                self._found[volume.id] = Presence(
                    volume, reason="another folder has taken its place"
                )
        return self.presence(volume).anchor is not None

    def holder(self, path: str) -> Presence | None:
        """The deepest volume at or above a path: of several there, the one that is online."""
        layout = self._store.volumes.layout()
        deepest = next((one for one in layout.holders(path) if one.id in self.volumes), None)
        if deepest is None:
            return None
        found = [self.presence(one) for one in layout.at(deepest.address) if one.id in self.volumes]
        return next((one for one in found if one.anchor), found[0])

    def below(self, path: str) -> list[StoredVolume]:
        return [one for one in self._store.volumes.layout().below(path) if one.id in self.volumes]

    def named(self, text: str) -> StoredVolume:
        """By its name, which has no slash, or else by the address of one that is loaded."""
        volume = self._store.volumes.layout().by_name.get(text)
        if volume:
            return volume
        there = self._at(address_of(text)) if text else []
        if not there:
            raise NotFoundError(f"There is no volume {shown(text)}. `filemend volumes` lists them.")
        if len(there) > 1:
            names = " or ".join(sorted(one.name for one in there))
            raise UsageError(f"Several volumes take turns at {shown(text)}. Name one: {names}.")
        return there[0]

    def meant_by(self, word: str) -> StoredVolume | None:
        """For an argument that may be a name or a path. A path wins, unless it is offline."""
        volume = self._store.volumes.layout().by_name.get(word)
        if not (volume and volume.id in self.volumes):
            return None
        if not os.path.lexists(word):
            return volume
        holder = self.holder(address_of(word))
        return volume if holder and not holder.anchor else None

    def learn(self, volume: StoredVolume) -> None:
        """Records the identity of a volume that is online, and that it was the last one there."""
        # Mostly there is nothing new, and then it need not wait for other writers.
        if self._learned(volume):
            with self._store.writing():
                if learned := self._learned(volume):
                    self._store.volumes.save(learned)

    def strange_mounts(self, volume: StoredVolume) -> list[str]:
        """The file systems that are mounted within it where no other volume has its address."""
        if is_remote(volume.address):
            return []
        points = mount_points_in(volume.address or "/")
        known = [one.address for one in self.below(volume.address)] if points else []
        return [one for one in points if not any(is_under(one, inner) for inner in known)]

    def claim(self, address: str) -> list[Presence]:
        """The volume that a folder belongs to, and those within it, each made if there is none.

        Those within it may be offline. The others count as loaded once a job remembers them.
        """
        claimed = [self._claim(address)]
        inner = {normal_form(one.address): one.address for one in self.below(address)}
        points = [] if is_remote(address) else mount_points_in(address)
        for point in sorted({*points, *inner.values()}):
            is_mounted = point in points
            found = self._claim(point, is_mount=True) if is_mounted else self.holder(point)
            if found and found not in claimed:
                claimed.append(found)
        return claimed

    def require_unmoved(self, address: str, identity: Identity) -> None:
        """As a second volume, a folder that was renamed would take its damage for the truth."""
        above = () if is_remote(address) else filter(None, folders_above(address))
        # By what `Identity.is_same_folder` compares.
        folders = {self._mark_of(one): one for one in above} | {identity.folder: address}
        folders.pop(None, None)
        for one in self.volumes.values():
            folder = folders.get(one.identity.folder) if one.identity else None
            is_elsewhere = folder is not None and normal_form(one.address) != normal_form(folder)
            if is_elsewhere and not self.presence(one).anchor:
                raise InputError(
                    f"{shown(str(folder))} is the volume {one.name}, which was at "
                    f"{shown(one.address)}. Say so first, with `filemend volume move {one.name} "
                    "PATH`, or retire that volume."
                )

    def _claim(self, address: str, *, is_mount: bool = False) -> Presence:
        identity, address = _identity(address), address.rstrip("/")
        holder = self.holder(address)
        outer = holder.volume if holder and holder.anchor else None
        if holder and holder.anchor:
            is_at_address = normal_form(holder.volume.address) == normal_form(address)
            is_apart = is_mount or holder.anchor.identity.contradicts(identity)
            is_apart |= any(is_under(address, one) for one in self.strange_mounts(holder.volume))
            if is_at_address or not is_apart:
                self.learn(holder.volume)
                self._store.folders.adopt(holder.volume, self._store.volumes.layout().by_id[0])
                return holder
        elif holder and holder.reason == UNMOUNTED:
            raise InputError(
                f"The volume {holder.volume.name} is offline: {UNMOUNTED}. Mount it. If its files "
                "are now on the disk beneath, say so with `filemend volume move`."
            )
        there = self._store.volumes.layout().at(address)
        known = (one for one in there if self._was_made_of(one, identity))
        if not is_mount:
            self.require_unmoved(address, identity)
        with self._store.writing():
            volume = next(known, None) or self._create(address, identity, outer)
            self.volumes[volume.id] = volume
            self._found[volume.id] = Presence(volume, Anchor(address or "/", identity))
            self._adopt(volume, outer)
            self.learn(volume)
        return self._found[volume.id]

    def _learned(self, volume: StoredVolume) -> StoredVolume | None:
        """As it should be stored, unless it is."""
        anchor, layout = self.presence(volume).anchor, self._store.volumes.layout()
        stored = layout.by_id[volume.id]
        if anchor is None or stored.epoch != volume.epoch:
            return None
        rivals = (one for one in layout.at(stored.address) if one.id in self.volumes)
        others = [one.seen for one in rivals if one.id != stored.id]
        seen = max([stored.seen, *(seen + 1 for seen in others)])
        # Another machine may know the storage by other marks.
        marks = (stored.identity.marks if stored.identity else {}) | anchor.identity.marks
        learned = replace(stored, identity=replace(anchor.identity, marks=marks), seen=seen)
        if not (stored.identity or stored.given_storage):
            label = label_on(learned.identity, layout.by_id.values())
            learned = replace(learned, given_storage=label)
        return None if learned == stored else learned

    def _was_made_of(self, volume: StoredVolume, identity: Identity) -> bool:
        """Where folders cannot be told apart, one that is no longer loaded has nothing to lose."""
        if volume.identity and volume.identity.is_same_folder(identity):
            return True
        return volume.id not in self.volumes and volume.identity in (None, identity)

    def _create(self, address: str, identity: Identity, outer: StoredVolume | None) -> StoredVolume:
        volume = StoredVolume(
            id=0,
            name="",
            address=address,
            identity=identity,
            given_storage=label_on(identity, self._store.volumes.layout().by_id.values()),
            within=outer.id if outer else 0,
        )
        return self._store.volumes.create(volume)

    def _adopt(self, volume: StoredVolume, outer: StoredVolume | None) -> None:
        """Takes the paths that listings have given, and the volumes that lie in its folders."""
        store, layout = self._store, self._store.volumes.layout()
        around = [*layout.holders(volume.address), *layout.below(volume.address)]
        for former in layout.by_id[0], *self._unloaded_like(volume, around):
            store.folders.adopt(volume, former)
        # What the outer one has here may instead be hidden beneath this file system.
        if outer and is_mostly_there(store, outer, volume.address):
            store.folders.adopt(volume, outer)
        for inner in self.below(volume.address):
            if not inner.within and self.presence(inner).anchor:
                store.volumes.save(
                    replace(store.volumes.layout().by_id[inner.id], within=volume.id)
                )

    def _unloaded_like(
        self, volume: StoredVolume, others: Iterable[StoredVolume]
    ) -> Iterator[StoredVolume]:
        for one in others:
            is_other = (
                one.identity and volume.identity and one.identity.contradicts(volume.identity)
            )
            if not (one.id in self.volumes or one.retired or is_other):
                yield one

    def _at(self, address: str) -> list[StoredVolume]:
        """The one that was there last comes first."""
        return [one for one in self._store.volumes.layout().at(address) if one.id in self.volumes]


def is_mostly_there(store: SqlStore, volume: StoredVolume, folder: str) -> bool:
    """Whether half of a sample of its locations in the folder are there, if it has any."""
    steps = list(store.locations.select(LocationFilter(folder, volume=volume.id), limit=32))
    paths = [str(one.path) for step in steps for one in step]
    return 2 * sum(map(is_there, paths)) >= len(paths)


def _folder_mark(folder: str) -> str | None:
    with suppress(OSError):
        return identity_of(folder).folder
    return None


def _identity(address: str) -> Identity:
    try:
        return storage_of(address).identity(address)
    except OSError as error:
        raise InputError(f"Cannot read {shown(address)}: {cause_of(error)}.") from error
