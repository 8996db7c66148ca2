"""What the workers make of folders of every shape, and of files that have long been left alone."""

import fcntl
import signal

import pytest

from filemend._fixity.audit import checking, due_locations, file_hashing, folder_checks
from filemend._sources.hashing import Hasher
from filemend._system.processes import Workers
from tests.support.disks import mounted_disk


@pytest.fixture
def settled(monkeypatch):
    """A small audit runs in this process, which then takes each file for an old one."""
    monkeypatch.setattr(file_hashing, "RECENT_SECONDS", -10)


@pytest.mark.parametrize("readers", [None, 1, 3])
def test_a_folder_that_goes_in_slices_has_the_same_findings(drive, readers, monkeypatch):
    monkeypatch.setattr(due_locations, "_ROWS_AT_A_TIME", 4)
    monkeypatch.setattr(checking, "_FILES_IN_A_BATCH", 4)
    drive.load({f"{n:02}": str(n) for n in range(20)} | {"known/deep/a": "a"})
    drive.rot("07")
    (drive.path / "13").unlink()
    drive.put({"born": "born", "known/b": "b", "sub/c": "c"})
    new = [("new", name) for name in ("born", "known/b", "sub/c")]
    assert drive.findings(None, readers=readers) == [("changed", "07"), ("missing", "13"), *new]
    assert drive.audit.counts["intact"] == 19


def test_a_folder_with_too_many_new_files_for_a_worker_shows_them_all(sqlite_drive, monkeypatch):
    monkeypatch.setattr(folder_checks, "_MOST_UNLISTED", 2)
    sqlite_drive.load({"a": "a"})
    sqlite_drive.put({name: name for name in ("b", "c", "d/e")})
    assert sqlite_drive.findings() == [("new", "b"), ("new", "c"), ("new", "d/e")]


def test_one_reader_reads_unlisted_files_one_after_the_other(sqlite_drive, monkeypatch):
    def submit(*arguments):
        overlaps.append(not all(one.done() for one in calls))
        calls.append(usual(*arguments))
        return calls[-1]

    sqlite_drive.load({"a": "a"})
    sqlite_drive.put({f"new/{n}": str(n) for n in range(1100)})
    usual, calls, overlaps = Workers.submit, [], []
    monkeypatch.setattr(Workers, "submit", submit)
    assert len(sqlite_drive.findings(None, readers=1)) == 1100
    assert overlaps == [False] * 3


def test_a_file_and_a_folder_that_change_places_are_missing_and_new(sqlite_drive):
    drive = sqlite_drive
    drive.load({"file": "1", "up/folder/a": "2", "kept": "3", "too": "4"})
    (drive.path / "file").unlink()
    (drive.path / "up/folder/a").unlink()
    (drive.path / "up/folder").rmdir()
    drive.put({"file/b": "55", "up/folder": "66"})
    found = [("missing", "file"), ("new", "file/b"), ("new", "up/folder")]
    assert drive.findings() == [*found, ("missing", "up/folder/a")]


@pytest.mark.usefixtures("settled")
def test_an_old_file_is_read_from_its_medium(sqlite_drive):
    with mounted_disk(sqlite_drive.sample.folder) as disk:
        sqlite_drive.path = disk.path
        sqlite_drive.load({"a": " " * 3 * 2**20 + "these bytes will rot", "b": "b", "empty": ""})
        assert sqlite_drive.findings(None) == []
        (disk.path / "a").read_bytes()
        disk.damage(b"these bytes will rot")
        assert sqlite_drive.findings(None) == [("changed", "a")]


@pytest.mark.usefixtures("settled")
def test_a_file_under_a_lease_is_read(sqlite_drive):
    sqlite_drive.load({"a": "a"})
    with (sqlite_drive.path / "a").open("r+b") as held:
        usual = signal.signal(
            signal.SIGIO, lambda *_: fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        )
        try:
            fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            assert (sqlite_drive.findings(readers=1), sqlite_drive.audit.passed) == ([], True)
        finally:
            signal.signal(signal.SIGIO, usual)


def test_a_recent_file_is_not_condemned_by_one_reading(sqlite_drive, monkeypatch):
    """A writer may have been halfway through, which its times need not show."""

    def update(hasher, chunk):
        usual(hasher, next(torn, chunk))

    sqlite_drive.load({"a": "whole"})
    usual, torn = Hasher.update, iter([b"wh\0\0\0"])
    monkeypatch.setattr(Hasher, "update", update)
    assert (sqlite_drive.findings(), list(torn)) == ([], [])
    assert sqlite_drive.audit.counts == {"total": 1, "intact": 1}


def test_a_check_narrows_a_recorded_mode_and_never_widens_it(drive):
    drive.put({"a": "a"})
    (drive.path / "a").chmod(0o644)
    drive.load({})
    for mode, recorded in (0o640, 0o640), (0o666, 0o640):
        (drive.path / "a").chmod(mode)
        drive.findings()
        assert [one.mode for one in drive.catalog.locations(drive.path / "a")] == [recorded]
