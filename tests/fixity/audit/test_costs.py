"""What an audit spends, in calls and in reads, on collections of every shape."""

import os
import sys

import pytest

from filemend import Catalog
from filemend._fixity.audit import accepting_findings, checking, shown_findings
from filemend._sources.hashing import Hasher
from filemend._store.sql import locations
from tests.support.folders import put
from tests.support.packages import make_bag

_SHAPES = {
    "one bag": lambda top, n: make_bag(top, {f"{at}.txt": str(at) for at in range(n)}),
    # They all have one `bagit.txt`, which is one file with a location in each.
    "many bags": lambda top, n: [make_bag(top / str(at), {"a": str(at)}) for at in range(n)],
    "a deep tree": lambda top, n: put(top, {"d/" * at + "a": str(at) for at in range(n)}),
}


def _audited(catalog):
    """With the calls that this thread has made for it."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        return catalog.audit(readers=1), calls
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("shape", _SHAPES)
def test_ten_times_the_files_take_ten_times_the_calls(tmp_path, shape):
    calls = {}
    for size in 10, 100:
        _SHAPES[shape](tmp_path / str(size), size)
        with Catalog(tmp_path / f"{size}.db", create=True) as catalog:
            catalog.load(tmp_path / str(size))
            catalog.audit()
            audit, calls[size] = _audited(catalog)
        assert audit.passed
    assert calls[100] < 10 * calls[10]


def test_ten_times_the_duplicates_are_found_moved_in_ten_times_the_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(checking, "_FILES_IN_A_BATCH", 4)
    calls = {}
    for size in 20, 200:
        put(drive := tmp_path / str(size), {f"old/{at}/a": "the same" for at in range(size)})
        with Catalog(tmp_path / f"{size}.db", create=True) as catalog:
            catalog.load(drive)
            (drive / "old").rename(drive / "new")
            audit, calls[size] = _audited(catalog)
        assert audit.counts == {"total": size, "moved": size}
    assert calls[200] < 10 * calls[20]


@pytest.mark.parametrize("name", ["manifest-md5.txt", "bag-info.txt"])
def test_a_tag_file_is_opened_once_as_a_location_and_once_for_its_package(
    sqlite_drive, name, monkeypatch
):
    def spy(*arguments, **options):
        descriptor = usual(*arguments, **options)
        opened.append(os.fstat(descriptor))
        return descriptor

    sqlite_drive.catalog.load(make_bag(sqlite_drive.path))
    usual, opened, status = os.open, [], (sqlite_drive.path / name).stat()
    monkeypatch.setattr(os, "open", spy)
    assert sqlite_drive.findings() == []
    assert sum(os.path.samestat(one, status) for one in opened) == 2


def test_readers_share_a_core_only_for_small_files_and_the_caller_keeps_all(
    sqlite_drive, monkeypatch
):
    def update(hasher, chunk):
        cores[len(chunk)] = os.sched_getaffinity(0)
        usual(hasher, chunk)

    sqlite_drive.load({"a": "a", "b": "b" * 300_000, "c/d": "dd"})
    usual, cores, every = Hasher.update, {}, os.sched_getaffinity(0)
    monkeypatch.setattr(Hasher, "update", update)
    assert sqlite_drive.findings(readers=4) == []
    assert len(cores[1] | cores[2]) == 1
    assert cores[300_000] == os.sched_getaffinity(0) == every
    assert sqlite_drive.findings(readers=1) == []
    assert cores[1] == every


@pytest.mark.parametrize("is_shown", [False, True])
def test_accepting_duplicates_reads_each_location_a_few_times(tmp_path, monkeypatch, is_shown):
    monkeypatch.setattr(accepting_findings, "_FINDINGS_AT_A_TIME", 4)
    monkeypatch.setattr(shown_findings, "_AT_A_TIME", 4)
    location_of, read = locations.location_of, []
    monkeypatch.setattr(locations, "location_of", lambda *row: read.append(1) or location_of(*row))
    counts = {}
    for size in 20, 200:
        put(drive := tmp_path / str(size), {f"old/{at}": "the same" for at in range(size)})
        with Catalog(tmp_path / f"{size}.db", create=True) as catalog:
            catalog.load(drive)
            (drive / "old").rename(drive / "new")
            shown = catalog.audit().id if is_shown else None
            read.clear()
            assert catalog.audit(accept="moved", from_audit=shown).accepted == size
            counts[size] = len(read)
            assert {one.result for one in catalog.locations(drive / "new/0")} == {"intact"}
    assert counts[200] < 11 * counts[20]
