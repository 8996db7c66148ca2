"""Rows of input as they wait in a spool, and the digest under which each sorts."""

from collections.abc import Iterable, Iterator
from itertools import chain, compress, groupby, repeat
from operator import eq, ne, not_
from typing import Any

from filemend._engine.spool import read_sorted
from filemend._engine.task import Run, Window
from filemend._formats.chunks import Unusable
from filemend._model.digests import ALGORITHMS, Algorithm, Digests, sort_hashes
from filemend._model.file import File, gaps_by_row
from filemend._model.observation import Observation
from filemend._model.table import Column, Table
from filemend._rules.observation_rules import (
    best_digests,
    digests_in,
    forms_of,
    matches,
)
from filemend._store.interface import Store

SPOOL_NAME = "records.spool"


class SpoolRecord(Observation, frozen=True, gc=False, kw_only=True):
    # Where it sorts in the spool.
    key: int = 0
    # Which of the job's inputs, and where in it.
    input: int = 0
    line: int = 0
    # The digest under which it meets the other rows about its file, if that is not its own best.
    group_key: str | None = None
    # As it was read. Kept only where it may be needed for the rejects.
    text: bytes = b""
    unusable: Unusable | None = None
    # False for a row's second record, as when the catalog holds two forms of one capture.
    counted: bool = True
    # A line of a dump has this in place of an observation.
    dumped: File | None = None
    # The ident of the file that it is about, if that has no digest and was found by its location.
    unhashed: str | None = None
    # For `File.captures`.
    capture: str | None = None


assert len(SpoolRecord.__struct_fields__) <= 32, "an entry of the spool has a bit for each field"


def spooled_windows(
    run: Run[Any], length: int, position: int | None, *, weight: int = 1
) -> Iterator[Window]:
    """The windows of the job's spool. Each payload is a `KeyRange` of records."""
    ranges = read_sorted(
        SpoolRecord, run.folder / SPOOL_NAME, length, run.rows_in_a_window(weight), position or 0
    )
    return (Window(one, one.size, one.end) for one in ranges)


def group_keys_of(rows: Table[SpoolRecord]) -> Column:
    own = best_digests(rows)
    return (
        [one or other for one, other in zip(rows["group_key"], own)]
        if rows.has("group_key")
        else own
    )


def are_grouped_by_sha1(rows: Table[SpoolRecord]) -> bool:
    return all(rows["sha1"]) and not rows.has("group_key")


def keyed(rows: Table[SpoolRecord]) -> Table[SpoolRecord]:
    """Those without a digest are spread like the others, so that every window is a fair sample."""
    group_keys = group_keys_of(rows)
    if not all(group_keys):
        group_keys = [group_key or str(line) for group_key, line in zip(group_keys, rows["line"])]
    return rows.replace(key=list(sort_hashes(group_keys)))


def with_group_keys(store: Store, rows: Table[SpoolRecord]) -> Table[SpoolRecord]:
    """The rows in order, with the group and sort keys under which all rows about one file meet.

    That is nearly always the SHA-1. The catalog is asked only about rows without one, captures with
    several forms, and files that lack a SHA-1. A capture becomes the form of it that the catalog
    holds. If the catalog holds several, records that are not counted follow.
    """
    forms = list(map(forms_of, rows.records())) if rows.has("forms") else []
    doubtful = [form.sha1 for some in forms if len(some) > 1 for form in some if form.sha1]
    if forms:
        rows = Table.of(SpoolRecord, list(chain.from_iterable(forms)))
    others = (rows[name] for name in ALGORITHMS if name != "sha1" and rows.has(name))
    without_sha1 = rows.take([]) if all(rows["sha1"]) else rows.where(map(not_, rows["sha1"]))
    files = Table.joined(
        File,
        [
            store.files.lacking_sha1(filter(None, chain.from_iterable(others))),
            store.files.with_digests({**digests_in(without_sha1), "sha1": doubtful}, brief=True),
        ],
    )
    pairs = list(zip(*matches(rows, files)))
    if pairs:
        rows = rows.replace(group_key=_group_keys(rows, files, pairs))
    return keyed(_chosen_forms(rows, forms, files, pairs) if forms else rows)


def candidates(store: Store, rows: Table[SpoolRecord], *, brief: bool = False) -> Table[File]:
    """The active files that rows with group keys may be about. `matches` has the last word."""
    if are_grouped_by_sha1(rows):
        return store.files.with_digests({"sha1": rows["sha1"]}, brief=brief)
    # A row that does not wait under its SHA-1 may be about files that have any of its digests.
    others = digests_in(rows.where(map(ne, group_keys_of(rows), rows["sha1"])))
    return store.files.with_digests(
        {**others, "sha1": set(filter(None, rows["sha1"]))}, brief=brief
    )


def digests_by_role(parts: Iterable[Table[SpoolRecord]], *, are_group_keys: bool) -> Digests:
    """Those digests of the rows that are their group keys, or those that are not."""
    found: dict[Algorithm, list[str]] = {}
    for rows in parts:
        group_keys = group_keys_of(rows)
        for name in filter(rows.has, ALGORITHMS):
            flags = map(eq if are_group_keys else ne, rows[name], group_keys)
            if some := list(filter(None, compress(rows[name], flags))):
                found.setdefault(name, []).extend(some)
    return found


def _group_keys(
    rows: Table[SpoolRecord], files: Table[File], pairs: list[tuple[int, int]]
) -> Column:
    """A digest of the least identified of a row's files, from which the others are found again."""
    own, best = best_digests(rows), best_digests(files)
    ranks = list(zip(*(map(bool, files[name]) for name in ALGORITHMS)))
    group_keys: list[str | None] = [None] * len(rows)
    for row, file in sorted(pairs, key=lambda pair: ranks[pair[1]], reverse=True):
        group_keys[row] = None if best[file] == own[row] else best[file]
    return group_keys


def _chosen_forms(
    rows: Table[SpoolRecord],
    forms: list[list[SpoolRecord]],
    files: Table[File],
    pairs: list[tuple[int, int]],
) -> Table[SpoolRecord]:
    gaps = gaps_by_row(files)
    held = {row for row, _ in pairs}
    incomplete = {row for row, file in pairs if gaps[file]}
    owners = chain.from_iterable(repeat(owner, len(some)) for owner, some in enumerate(forms))
    chosen: list[int] = []
    counted: list[bool] = []
    for _, numbered in groupby(enumerate(owners), key=lambda pair: pair[1]):
        own = [row for row, _ in numbered]
        # The row's outcome is that of a file with a gap, if there is one.
        kept = sorted(held.intersection(own), key=lambda row: (row not in incomplete, row))
        chosen += kept or own[:1]
        counted += [True, *(False for _ in kept[1:])]
    return rows.take(chosen).replace(counted=counted)
