"""Turns a `LocationFilter` into queries that an index serves, one for each range that it spans."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

from filemend._model.location import LocationFilter, normal_form
from filemend._store.records import LocationOrder, StoredVolume
from filemend._store.sql.database import statements
from filemend._store.sql.folders import key_of, key_range
from filemend._store.sql.location_rows import folded_name, microseconds
from filemend._store.sql.volumes import NO_VOLUME, Layout, relative

_SQL = statements(__file__)


class Range(NamedTuple):
    """What follows FROM, with `{joined}` for more tables, and its parameters."""

    sql: str
    values: dict[str, Any]

    def narrowed(self, name: str, /, **values: Any) -> "Range":
        return Range(f"{self.sql} {_SQL[name]}", self.values | values)


def ranges_of(
    where: LocationFilter,
    layout: Layout,
    order: LocationOrder | None,
    named: Callable[[str], Iterator[list[int]]] | None = None,
) -> Iterator[Range]:
    """No location is in two of them. They may hold more for a name or a very long path.

    `named` gives the ids of the locations with a name, in steps, so that not all must be read.
    """
    conditions = Range("", {})
    if where.id is not None:
        id = os.fsencode(where.id)
        conditions = conditions.narrowed("id", id=id, id_hash=crc32(id))
    if where.is_at_risk or where.result not in (None, "intact"):
        conditions = conditions.narrowed("is_at_risk")
    if where.is_at_risk:
        conditions = conditions.narrowed("is_fetched")
    is_rare = bool(conditions.sql) or where.name is not None
    if where.result:
        conditions = conditions.narrowed("result", result=where.result)
    if where.is_at_risk or where.result:
        conditions = conditions.narrowed("still_counts")
    if where.checked_before:
        before = microseconds(where.checked_before)
        conditions = conditions.narrowed("is_due", checked_before=before)
    more = conditions.sql.format(epoch=_epoch_of_volume(layout))
    for way in _ways(where, layout, order, is_rare):
        whole = Range(f"{way.sql} {more}", way.values | conditions.values)
        if where.name is None:
            yield whole
        elif named and way.sql.startswith(_SQL["by_location"]):
            some = Range(f"{_SQL['by_ids']} {whole.sql}", whole.values)
            yield from (some.narrowed("has_id", ids=ids) for ids in named(where.name))
        else:
            yield whole.narrowed("name", name=crc32(folded_name(where.name)))


def _ways(
    where: LocationFilter, layout: Layout, order: LocationOrder | None, is_rare: bool
) -> Iterator[Range]:

    def wanted(volumes: Iterable[StoredVolume]) -> list[StoredVolume]:
        kept = (one for one in volumes if where.volume in (None, one.id))
        return sorted(kept, key=lambda one: (one.address, one.id))

    everywhere = Range(_SQL["by_location"], {})
    if where.under is not None:
        holders = {one.id: one for one in (NO_VOLUME, *layout.holders(where.under))}
        for volume in wanted([*holders.values(), *layout.below(where.under)]):
            if volume.id in holders and (path := relative(normal_form(where.under), volume)):
                yield from _under(volume, path)
            elif volume is NO_VOLUME:
                yield _by_folder("in_folder", volume=0, **key_range(""))
            else:
                yield from _whole(volume, where, order, is_rare)
    elif is_rare or (where.volume is None and not where.checked_before and order != "age"):
        way = everywhere.narrowed("has_path") if order == "age" else everywhere
        yield way if where.volume is None else way.narrowed("of_volume", volume=where.volume)
    else:
        ids = layout.by_id if where.volume is None else layout.by_id.keys() & {where.volume}
        for volume in wanted(map(layout.by_id.__getitem__, ids)):
            yield from _whole(volume, where, order, is_rare)
        if not where.volume and order != "age":
            yield everywhere.narrowed("by_id_alone")


def _under(volume: StoredVolume, path: str) -> Iterator[Range]:
    folder, _, name = path.rpartition("/")
    yield _by_folder("at_path", volume=volume.id, folder=key_of(folder), key=key_of(name))
    yield _by_folder("in_folder", volume=volume.id, **key_range(path))


def _whole(
    volume: StoredVolume, where: LocationFilter, order: LocationOrder | None, is_rare: bool
) -> Iterator[Range]:
    by_age = Range(_SQL["by_age"], {"volume": volume.id, "epoch": volume.epoch})
    if is_rare:
        yield (
            Range(_SQL["by_location"], {})
            .narrowed("has_path")
            .narrowed("of_volume", volume=volume.id)
        )
    elif order == "path":
        yield _by_folder("in_volume", volume=volume.id)
    else:
        yield from (by_age.narrowed("before_epoch"), by_age.narrowed("after_epoch"))
        present = by_age.narrowed("in_epoch")
        yield present.narrowed("is_old") if where.checked_before else present


def _by_folder(condition: str, **values: Any) -> Range:
    return Range(_SQL["by_folder"], {}).narrowed(condition, **values)


@lru_cache(maxsize=1)
def _epoch_of_volume(layout: Layout) -> str:
    cases = [f"WHEN {one.id} THEN {one.epoch}" for one in layout.by_id.values() if one.epoch]
    return f"CASE location.volume {' '.join(cases)} ELSE 0 END" if cases else "0"
