"""Volumes: their rows, the folders that jobs have loaded in them, and which one holds a path."""

import json
import secrets
from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from datetime import UTC, datetime, timedelta
from itertools import chain, count
from typing import Any, TypeVar

from msgspec import convert, to_builtins
from msgspec.structs import replace

from filemend._model.errors import DamagedRowError
from filemend._model.folder_map import FolderMap
from filemend._model.history import timestamp
from filemend._model.location import FAILED, Root, is_under, normal_form
from filemend._model.volume import usable_name
from filemend._store.records import StoredVolume, VolumeChange, VolumeFigures
from filemend._store.sql.database import NO_LIMIT, Database, next_id, statements
from filemend._store.sql.jobs import SqlJobs

T = TypeVar("T")

_SQL = statements(__file__)
_TOTALS = _SQL["totals"].format(failed=", ".join(map(repr, sorted(FAILED))))

NO_VOLUME = StoredVolume(id=0, name="", address="")


class Layout:
    """All volumes at one moment, with those that are retired, or whose load was undone."""

    def __init__(self, volumes: Iterable[StoredVolume]) -> None:
        oldest_first = sorted(volumes, key=lambda one: one.id)
        self.by_id = {0: NO_VOLUME, **{one.id: one for one in oldest_first}}
        self.by_name = {one.name: one for one in oldest_first}
        self._by_address: dict[str, list[StoredVolume]] = {}
        for volume in sorted(oldest_first, key=_last_seen_first):
            self._by_address.setdefault(normal_form(volume.address), []).append(volume)
        self._addresses = sorted(self._by_address)
        self._folders = FolderMap(self._by_address)

    def including(self, volume: StoredVolume) -> "Layout":
        """A new one, in which the volume is added or changed. Few changes need it built anew."""
        former, address = self.by_id.get(volume.id), normal_form(volume.address)
        if former and (former.name, former.address) != (volume.name, volume.address):
            return Layout(one for one in (self.by_id | {volume.id: volume}).values() if one.id)
        rivals = [one for one in self.at(address) if one.id != volume.id]
        new = copy(self)
        new.by_id = self.by_id | {volume.id: volume}
        new.by_name = self.by_name | {volume.name: volume}
        new._by_address = self._by_address | {
            address: sorted([*rivals, volume], key=_last_seen_first)
        }
        if address not in self._by_address:
            insort(addresses := self._addresses.copy(), address)
            new._addresses = addresses
        new._folders = FolderMap(new._by_address)
        return new

    def at(self, address: str) -> Sequence[StoredVolume]:
        """The one last seen comes first."""
        return self._by_address.get(normal_form(address), ())

    def holders(self, path: str) -> Iterator[StoredVolume]:
        """Those at the path or above it: the deepest first, and there the one last seen."""
        return chain.from_iterable(self._folders.holders(normal_form(path)))

    def below(self, path: str) -> list[StoredVolume]:
        """In order of address, and there the one last seen first."""
        start, end = (bisect_left(self._addresses, normal_form(path) + mark) for mark in "/0")
        return [volume for at in self._addresses[start:end] for volume in self._by_address[at]]

    def home(self, path: str, among: Collection[int]) -> StoredVolume:
        """The one that a file at the path joins."""
        holders = self.holders(path.rpartition("/")[0])
        return next((one for one in holders if one.id in among), NO_VOLUME)


def _last_seen_first(volume: StoredVolume) -> tuple[int, int]:
    return -volume.seen, -volume.id


class SqlVolumes:
    def __init__(self, db: Database, jobs: SqlJobs) -> None:
        self._db = db
        self._jobs = jobs
        self._layout = Layout(())
        self._version: int | None = -1

    def layout(self) -> Layout:
        """The same object for as long as no other connection changes a volume or a folder."""
        ((version,),) = self._db.rows(_SQL["version"])
        if version != self._version:
            rows = self._db.rows(_SQL["all"])
            self._layout = Layout(
                _parsed(text, StoredVolume, id=id, name=n) for id, n, text in rows
            )
            self._version = version
        return self._layout

    def loaded(self) -> list[StoredVolume]:
        """Those that a job which stands has read, and that are not retired, in order of address."""
        ids, volumes = {volume for _, volume, _ in self._standing()}, self.layout().by_id
        return sorted(map(volumes.__getitem__, ids), key=lambda one: (one.address, one.id))

    def count_paths(self, volume: int, limit: int = NO_LIMIT) -> int:
        """How many locations with a path it has, up to the limit."""
        return int(self._db.rows(_SQL["count_paths"], volume=volume, limit=limit)[0][0])

    def first_loads(self) -> dict[int, tuple[int, int]]:
        """For each loaded one, the first job that read it, and its place in the order of loads."""
        loads = [(job, at, id) for at, (job, id, _) in enumerate(reversed(self._standing()))]
        return {id: (job, at) for job, at, id in sorted(loads, reverse=True)}

    def read_by(self, job: int) -> set[int]:
        return {volume for (volume,) in self._db.rows(_SQL["read_by"], job=job)}

    def readers(self) -> dict[int, set[int]]:
        """For each loaded one, the jobs that have read it and that stand."""
        found: dict[int, set[int]] = {}
        for job, id, _ in self._standing():
            found.setdefault(id, set()).add(job)
        return found

    def unfinished_readers(self, volume: int) -> list[int]:
        """The jobs that have read it, and never came to their end, or to that of their review."""
        return sorted(job for (job,) in self._db.rows(_SQL["unfinished_readers"], volume=volume))

    def changes_by(self, job: int) -> list[VolumeChange]:
        rows = self._db.rows(_SQL["changes_by"], job=job)
        return [VolumeChange(id, _fields(old), _fields(new)) for id, old, new in rows]

    def last_to_change(self, volume: int, field: str) -> int | None:
        rows = self._db.rows(_SQL["changes_of"], volume=volume)
        return next((job for job, after in rows if field in _fields(after)), None)

    def files_of(self, volume: int, *, after: int, limit: int) -> list[int]:
        """In order, the positions of the next files that have a location in it."""
        rows = self._db.rows(_SQL["files_of"], volume=volume, after=after, limit=limit)
        return [file for (file,) in rows]

    def totals(self, volume: StoredVolume) -> VolumeFigures:
        ((*counts, oldest),) = self._db.rows(_TOTALS, volume=volume.id, epoch=volume.epoch)
        time = oldest and datetime.fromtimestamp(0, UTC) + timedelta(microseconds=oldest)
        return VolumeFigures._make([*counts, time and timestamp(time)])

    def roots(self) -> list[Root]:
        """What the jobs that stand have loaded, each as it was loaded last, in order of path.

        Of several at one path, that of the volume which was there last comes last.
        """
        rows, volumes = self._standing(), self.layout().by_id
        newest: dict[tuple[str, int, int], Root] = {}
        for _, id, text in rows:
            if text is not None:
                root, volume = _parsed(text, Root, volume=id), volumes[id]
                root = replace(root, path=volume.address + root.path or "/")
                newest.setdefault((root.path, volume.seen, id), root)
        return [newest[key] for key in sorted(newest)]

    # Writing

    def create(self, volume: StoredVolume) -> StoredVolume:
        """Gives it an id, and a name after its address that no other has."""
        with self._db.writing():
            taken = self.layout().by_name
            stem = usable_name(volume.address.rpartition("/")[2])
            names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
            name = next(name for name in names if name not in taken)
            volume = replace(volume, id=next_id(self._db, "volume"), name=name)
            self._db.insert("volume", ("id", "name", "volume"), [(volume.id, name, _text(volume))])
            self._keep(volume)
        return volume

    def save(self, volume: StoredVolume) -> None:
        with self._db.writing():
            self.layout()
            self._db.run(_SQL["save"], id=volume.id, name=volume.name, volume=_text(volume))
            self._keep(volume)

    def save_changed(self, volumes: Iterable[StoredVolume]) -> None:
        """Within `writing`: those that differ from their rows. It is quick for many."""
        stored = self.layout().by_id
        if changed := {one.id: one for one in volumes if one != stored[one.id]}:
            for one in changed.values():
                self._db.run(_SQL["save"], id=one.id, name=one.name, volume=_text(one))
            self._layout = Layout(one for one in (stored | changed).values() if one.id)
            self.note_change()

    def change(self, job: int, volumes: Iterable[StoredVolume]) -> None:
        """Within `writing`: saves them, and records for the job's undo what differs."""
        for volume in volumes:
            _, before, after = VolumeChange.between(self.layout().by_id[volume.id], volume)
            row = job, volume.id, json.dumps(before), json.dumps(after)
            self._db.insert(
                "volume_change", ("job", "volume", "before_change", "after_change"), [row]
            )
            self.save(volume)

    def remember_roots(self, job: int, roots: Sequence[Root], mounted: Iterable[int] = ()) -> None:
        """Each root names its volume. `mounted` are the volumes within them that were read too."""
        with self._db.writing():
            self._db.run(_SQL["forget_roots"], job=job)
            volumes = self.layout().by_id
            rows: list[tuple[int, str | None]] = [(id, None) for id in sorted(mounted)]
            for root in roots:
                path = relative(root.path.rstrip("/"), volumes[root.volume])
                rows.append((root.volume, _text(replace(root, path=path))))
            numbered = enumerate(rows, next_id(self._db, "root"))
            columns = "id", "job", "volume", "root"
            self._db.insert("root", columns, [(id, job, *row) for id, row in numbered])

    def remember_mounts(self, outer: int, mounted: Iterable[int]) -> None:
        """Within `writing`: the jobs that read a volume have read these within it too."""
        jobs = self._db.rows(_SQL["jobs_that_read"], volume=outer)
        pairs = enumerate(
            ((job, id) for id in mounted for (job,) in jobs), next_id(self._db, "root")
        )
        self._db.insert("root", ("id", "job", "volume"), [(id, *pair) for id, pair in pairs])

    def note_change(self) -> None:
        """Within `writing`, after `layout`. A rollback shows as another connection's change."""
        self._version = secrets.randbits(62)
        self._db.run(_SQL["note_change"], version=self._version)

    def _keep(self, volume: StoredVolume) -> None:
        self._layout = self._layout.including(volume)
        self.note_change()

    def _standing(self) -> list[tuple[int, int, str | None]]:
        """The rows of `root` that count, newest first."""
        rows, volumes = self._db.rows(_SQL["roots"]), self.layout().by_id
        jobs = self._jobs.in_effect(sorted({job for job, _, _ in rows}))
        return [
            (job, id, root) for job, id, root in rows if job in jobs and job > volumes[id].retired
        ]


def relative(path: str, volume: StoredVolume) -> str:
    """What follows the volume's address in a path that it holds, in either Unicode form."""
    if path.startswith(volume.address + "/"):
        return path[len(volume.address) :]
    rest = path.split("/")[volume.address.count("/") + 1 :]
    return "/".join(["", *rest]) if volume.id else path


def holds(volume: StoredVolume, path: str) -> bool:
    return path.startswith(volume.address + "/") or is_under(path, volume.address)


def _text(value: StoredVolume | Root) -> str:
    """The standard library's JSON keeps a path that is not UTF-8, as escapes."""
    fields = to_builtins(value)
    return json.dumps(
        {name: fields[name] for name in fields if name not in ("id", "name", "volume")}
    )


def _fields(text: str) -> dict[str, Any]:
    return _parsed(text, dict[str, Any])


def _parsed(text: str, kind: type[T], **columns: Any) -> T:
    try:
        return convert(json.loads(text) | columns, kind)
    except (ValueError, TypeError) as error:
        raise DamagedRowError(f"A volume or a root is unreadable: {error}") from error
