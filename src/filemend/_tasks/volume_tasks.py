"""`volume set`, `volume move` and `volume retire`."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

from msgspec.structs import replace

from filemend._engine.plans import Plan
from filemend._engine.task import Planner, Run, Task, Window, WorkSize
from filemend._model.errors import ConflictError, UsageError
from filemend._model.history import Edit, EditBatch, origin_of
from filemend._model.job import MOVE_VOLUME, RETIRE_VOLUME, SET_VOLUME
from filemend._model.location import Root, count_copies, is_under
from filemend._model.messages import Progress, counted
from filemend._model.outcomes import LAST_COPY, UPDATE
from filemend._model.volume import usable_name
from filemend._rules.exclusions import patterns_within
from filemend._sources.storage.addresses import shown
from filemend._store.records import StoredLocation, StoredVolume, VolumeChange
from filemend._store.sql.sql_store import SqlStore
from filemend._tasks.volume_changes import changes_to, described, make_changes, require_whole
from filemend._volumes.mirroring import announced, declared, succession
from filemend._volumes.moves import Move
from filemend._volumes.survey import Survey

_FILES_NAMED = 5
_FILES_AT_A_TIME = 2000
# Stands for the id of a job that has none, or none yet.
_NO_JOB = 2**31
_OF_A_MIRROR = "mirror_of", "mirrored_since", "is_mirror_given"


class _VolumeTask(Task[SqlStore], frozen=True):
    """It stages the changes to volumes' rows, and makes them all in the job's last commit."""

    needs_sql: ClassVar[bool] = True
    volume: int
    # As it was when the job began.
    name: str

    def plan(self, store: SqlStore, job: int) -> tuple[list[StoredVolume], list[str]]:
        """The volumes as they are to be, and what else to tell the user."""
        raise NotImplementedError

    def check(self, store: SqlStore) -> None:
        described(store, changes_to(store, self.plan(store, _NO_JOB)[0]))

    def stage(self, run: Run[SqlStore]) -> WorkSize:
        require_whole(run.options)
        volumes, notes = self.plan(run.store, run.job_id or _NO_JOB)
        changes = changes_to(run.store, volumes)
        # The standard library's JSON keeps a path that is not UTF-8, as escapes.
        run.staged = json.dumps(changes)
        run.notes += [*(described(run.store, changes) or ["There is nothing to change."]), *notes]
        return WorkSize(0)

    def windows(self, run: Run[SqlStore], cursor: Any) -> Iterator[Window]:
        return iter(())

    def planner(self, run: Run[SqlStore]) -> Planner[SqlStore]:
        return lambda store, payload, plan: None

    def plans_ahead(self) -> bool:
        return False

    def conclude(self, run: Run[SqlStore]) -> dict[str, int]:
        assert run.job_id is not None
        changes = [VolumeChange(*one) for one in json.loads(run.staged)]
        return make_changes(run.store, run.job_id, changes)

    def _stored(self, store: SqlStore) -> StoredVolume:
        return store.volumes.layout().by_id[self.volume]

    def _is_loaded(self, store: SqlStore) -> bool:
        return any(one.id == self.volume for one in store.volumes.loaded())


class SetVolume(_VolumeTask, frozen=True):
    kind: ClassVar[str] = SET_VOLUME
    new_name: str | None
    is_removable: bool | None
    # Empty to clear the label.
    storage: str | None
    # The id of its original, or 0 for none.
    mirror_of: int | None = None

    def description(self) -> str:
        return f"Change the volume {self.name}."

    def check(self, store: SqlStore) -> None:
        name, label = self.new_name, self.storage
        if all(one is None for one in (name, label, self.is_removable, self.mirror_of)):
            raise UsageError("Say what to change: --name, --removable, --storage or --mirror-of.")
        if name is not None and name != usable_name(name):
            raise UsageError(
                f"{name!r} could be taken for a path, an option or a condition. "
                f"Choose a name such as {usable_name(name)!r}."
            )
        if label and not (label.isprintable() and label == label.strip()):
            raise UsageError("A storage's label is printable text, with no space at either end.")
        super().check(store)

    def plan(self, store: SqlStore, job: int) -> tuple[list[StoredVolume], list[str]]:
        volume = self._stored(store)
        volume = replace(volume, name=self.new_name or volume.name)
        if self.is_removable is not None:
            volume = replace(volume, is_removable=self.is_removable)
        volumes = {one.id: one for one in self._labelled(store, volume)}
        if self.mirror_of is None:
            return list(volumes.values()), []
        for one in declared(store, self._stored(store), self.mirror_of):
            fields = {name: getattr(one, name) for name in _OF_A_MIRROR}
            volumes[one.id] = replace(volumes.get(one.id, one), **fields)
        return list(volumes.values()), []

    def finish(self, run: Run[SqlStore]) -> None:
        if self.mirror_of:
            notes, run.mirror_findings = announced(run.store, [self._stored(run.store)])
            run.notes += notes

    def _labelled(self, store: SqlStore, volume: StoredVolume) -> list[StoredVolume]:
        if self.storage is None:
            return [volume]
        # Those of an upgraded catalog that no audit has seen yet may lie on its storage too.
        survey = Survey(store)
        unseen = (survey.presence(one) for one in survey.volumes.values() if not one.identity)
        identities = {one.volume.id: one.anchor.identity for one in unseen if one.anchor}
        identity, label = volume.identity or identities.get(volume.id), self.storage or None
        beside = [
            replace(survey.volumes[id], given_storage=label)
            for id, one in identities.items()
            if id != volume.id and identity and one.fails_with(identity)
        ]
        return [replace(volume, identity=identity, given_storage=label), *beside]


class MoveVolume(_VolumeTask, frozen=True):
    kind: ClassVar[str] = MOVE_VOLUME
    address: str

    def description(self) -> str:
        return f"Move the volume {self.name} to {shown(self.address)}."

    def input_paths(self) -> tuple[str, ...]:
        return (self.address,)

    def plan(self, store: SqlStore, job: int) -> tuple[list[StoredVolume], list[str]]:
        if not self._is_loaded(store):
            raise ConflictError(f"The volume {self.name} is not loaded. Load its folder instead.")
        move = Move(store, self._stored(store), self.address, job)
        due = "Its earlier checks no longer count. Run `filemend audit` to check its files there."
        return move.volumes, [*move.notes, due]


class RetireVolume(_VolumeTask, frozen=True):
    kind: ClassVar[str] = RETIRE_VOLUME

    def description(self) -> str:
        return f"Retire the volume {self.name}."

    def plan(self, store: SqlStore, job: int) -> tuple[list[StoredVolume], list[str]]:
        volume, inner = self._stored(store), self._inner(store)
        if not (self._is_loaded(store) or store.volumes.files_of(self.volume, after=0, limit=1)):
            raise ConflictError(f"The volume {self.name} is retired already, or not loaded.")
        others = {one.id: one for one in succession(store, volume)}
        for heir in (
            store.volumes.layout().by_id[one.id] for one in others.values() if not one.mirror_of
        ):
            if differs := store.mirrors.counts(heir)["differs"]:
                raise ConflictError(
                    f"The mirror {heir.name} would take the place of {self.name}, but has other "
                    f"bytes at {counted(differs, 'path')}. `filemend audit {heir.name} --quick` "
                    "lists them. Repair them first, or take them with `--accept differs`."
                )
        for one in inner:
            others[one.id] = replace(others.get(one.id, one), within=volume.within)
        notes = [f"The volume {one.name}, which lies within it, stays loaded." for one in inner]
        return [replace(volume, retired=job), *others.values()], notes

    def stage(self, run: Run[SqlStore]) -> WorkSize:
        super().stage(run)
        files, lost, named = 0, 0, list[str]()
        for positions in self._steps(run.store, 0, _FILES_AT_A_TIME):
            for held in run.store.locations.of_files(positions).values():
                if last := _last_location(self.volume, held):
                    lost += 1
                    named += [f"  {last}"] * (lost <= _FILES_NAMED)
            files += len(positions)
            run.watch(Progress(phase="counting copies", done=files))
        if lost:
            run.notes += [f"That leaves {counted(lost, 'file')} with no copy:", *named]
        else:
            run.notes.append("Each of its files has a copy elsewhere.")
        if lost > _FILES_NAMED:
            export = f"`filemend export --where job={run.job_id} --where copies=0`"
            run.notes.append(f"{export if run.job_id else '--rejects FILE'} lists them all.")
        return WorkSize(files)

    def windows(self, run: Run[SqlStore], cursor: Any) -> Iterator[Window]:
        for positions in self._steps(run.store, cursor or 0, run.window_size):
            yield Window(positions, len(positions), positions[-1])

    def planner(self, run: Run[SqlStore]) -> Planner[SqlStore]:
        origin = origin_of({"rule": "retire", "volume": self.name})
        return partial(_plan_retirement, self.volume, origin)

    def conclude(self, run: Run[SqlStore]) -> dict[str, int]:
        assert run.job_id is not None
        if run.store.volumes.files_of(self.volume, after=0, limit=1):
            raise ConflictError(
                f"The volume {self.name} has gained locations meanwhile. Retire it again."
            )
        run.store.volumes.remember_roots(run.job_id, list(self._inherited_roots(run.store)))
        return super().conclude(run)

    def _steps(self, store: SqlStore, after: int, size: int) -> Iterator[list[int]]:
        while positions := store.volumes.files_of(self.volume, after=after, limit=size):
            yield positions
            after = positions[-1]

    def _inner(self, store: SqlStore) -> list[StoredVolume]:
        return [one for one in store.volumes.loaded() if one.within == self.volume]

    def _inherited_roots(self, store: SqlStore) -> Iterator[Root]:
        """What was loaded only as a part of this volume's folders must still be audited."""
        roots = store.volumes.roots()
        own = {(root.path, root.volume) for root in roots}
        for inner in self._inner(store):
            above = [one for one in roots if is_under(inner.address, one.path)]
            above = [one for one in above if one.volume == self.volume]
            if above and (inner.address, inner.id) not in own:
                yield _root_within(above[-1], inner)


def _root_within(outer: Root, volume: StoredVolume) -> Root:
    path = volume.address[len(outer.path) :].lstrip("/")
    packages = {
        at.removeprefix(path + "/"): kind
        for at, kind in outer.packages.items()
        if at.startswith(path + "/")
    }
    kind = outer.packages.get(path, outer.kind if packages else Root("").kind)
    return Root(volume.address, kind, patterns_within(volume.address, outer), packages, volume.id)


def _last_location(volume: int, held: list[StoredLocation]) -> StoredLocation | None:
    """One that a file has in the volume, if it has no copy elsewhere."""
    if count_copies([one for one in held if one.volume_id != volume]):
        return None
    return next((one for one in held if one.volume_id == volume), None)


def _plan_retirement(
    volume: int, origin: str, store: SqlStore, positions: list[int], plan: Plan
) -> None:
    files, held, edits = store.files.at(positions), store.locations.of_files(positions), []
    for position, file in zip(files["position"], files.records(), strict=True):
        locations = held.get(position, [])
        if removed := tuple(one for one in locations if one.volume_id == volume):
            edits.append(Edit(file, file, origin, removed_locations=removed))
            if last := _last_location(volume, locations):
                plan.reject_file(file.ident, LAST_COPY, f"it has no copy but {last}")
            else:
                plan.counts[UPDATE] += 1
    plan.add(EditBatch.of(edits))
