"""Keeps the catalog's locations right where a push has changed the bytes of files."""

from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

from filemend._engine.plans import Plan
from filemend._model.errors import FilemendError
from filemend._model.file import File, absent
from filemend._model.history import Edit, EditBatch, origin_of
from filemend._model.location import Location
from filemend._model.messages import printable
from filemend._model.observation import Observation
from filemend._model.table import Table, recast
from filemend._rules.location_urls import path_of
from filemend._rules.observation_rules import clash
from filemend._sources.scan.scanning import scan_files
from filemend._sources.storage.addresses import ReadOptions, SourceFile
from filemend._store.sql.sql_store import SqlStore
from filemend._tasks.load.load_planner import LoadPlanner
from filemend._tasks.rows.evidence import InputNames
from filemend._tasks.rows.spool_rows import SpoolRecord, with_group_keys


class WrittenFile(NamedTuple):
    path: str
    volume: int
    # None if it was removed.
    seen: Observation | None


def read_back(store: SqlStore, volume: int, path: str, sha256: str) -> WrittenFile | None:
    """None if other bytes are there by now, which an audit then shows."""
    name = store.volumes.layout().by_id[volume].name if volume else None
    file = SourceFile(path, 0, options=ReadOptions(as_file=True), volume=name)
    with closing(scan_files([file])) as scan:
        found = [one for batch in scan for one in batch.observations]
    if not found:
        raise FilemendError(f"Cannot read back {printable(path)}. Check its disk.")
    return WrittenFile(path, volume, found[0]) if found[0].sha256 == sha256 else None


def plan_written(store: SqlStore, written: list[WrittenFile], plan: Plan) -> None:
    """It adds edits, and no outcomes: those count writes."""
    gained = [recast(SpoolRecord, one.seen) for one in written if one.seen]
    wanted = {one.sha256 for one in gained}
    edits = (_leaving(store, *left, wanted) for left in _left(store, written))
    plan.add(EditBatch.of(list(edits)))
    counts = plan.counts.copy()
    records = with_group_keys(store, Table.of(SpoolRecord, gained)).records()
    LoadPlanner(InputNames(["push"]), None).plan_listed(store, records, plan, Table(File, 0, {}))
    plan.counts = counts


def _left(store: SqlStore, written: list[WrittenFile]) -> Iterable[tuple[File, list[Location]]]:
    """Each file that is no longer at some of its locations, with those."""
    left: dict[str, tuple[File, list[Location]]] = {}
    for path, volume, seen in written:
        for location in store.locations.at(path, volume):
            file = store.files.get([location.ident])[location.ident]
            if seen is None or clash(file, seen):
                left.setdefault(file.ident, (file, []))[1].append(location)
    return left.values()


def _leaving(store: SqlStore, file: File, left: list[Location], wanted: set[str | None]) -> Edit:
    """One that nothing else refers to is deleted, or `report` would call it lost."""
    position = getattr(file, "position", 0)
    is_kept = (
        len(store.locations.of_files([position])[position]) > len(left)
        or file.sha256 in wanted
        or not all(path_of(one.url) for one in file.urls)
    )
    after = file if is_kept else absent(file.ident)
    return Edit(file, after, origin_of({}), None, removed_locations=tuple(left))
