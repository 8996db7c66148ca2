"""New files that stay open findings: suspects, and what a package does not list."""

import random

import pytest

from tests.support.buckets import pdf
from tests.support.packages import make_bag

NOISE = random.Random(2).randbytes(9000)
USUAL = "edited,missing,moved,new"


def still_open(drive):
    health = drive.catalog.health()
    assert health.findings.count == sum(one.findings for one in drive.catalog.volumes())
    return health.findings.count


@pytest.fixture
def locked(drive):
    """What ransomware has left, after the file that it replaced was restored."""
    (original := drive.path / "x.pdf").write_bytes(pdf("x", 3000))
    drive.load({"kept": "kept"})
    original.unlink()
    (locked := drive.path / "x.crypt").write_bytes(NOISE)
    assert drive.findings() == [("new", "x.crypt"), ("missing", "x.pdf")]
    assert still_open(drive) == 2
    original.write_bytes(pdf("x", 3000))
    return locked


def test_a_suspect_stays_suspect_and_open_until_it_is_removed(drive, locked):
    for options in {}, {"quick": True}, {"accept": USUAL}:
        drive.findings(**options)
        assert [(one.path, one.kind) for one in drive.found] == [(str(locked), "suspect")]
        assert (drive.audit.passed, still_open(drive)) == (False, 1)
    assert (drive.catalog.load(drive.path).edits, still_open(drive)) == (0, 1)
    locked.unlink()
    assert (drive.findings(), drive.audit.passed, still_open(drive)) == ([], True, 0)


def test_a_suspect_that_is_accepted_by_name_is_no_longer_open(drive, locked):
    drive.findings(accept="suspect")
    assert (drive.audit.accepted, drive.audit.passed, still_open(drive)) == (1, True, 0)
    assert (drive.findings(), drive.audit.passed) == ([], True)


def test_a_suspect_that_is_replaced_by_a_plain_file_is_merely_new(drive, locked):
    locked.write_text("notes")
    drive.findings()
    assert ([one.kind for one in drive.found], still_open(drive)) == (["new"], 0)


def test_an_audit_of_another_folder_leaves_a_stray_open(drive, locked):
    drive.put({"other/a": "a"})
    drive.findings(accept="new")
    assert (drive.findings(drive.path / "other"), drive.audit.passed) == ([], True)
    assert still_open(drive) == 1


def test_a_file_that_its_bag_does_not_list_is_open_and_any_other_new_file_is_not(drive):
    make_bag(drive.path / "bag")
    drive.catalog.load(drive.path)
    drive.put({"bag/data/stray": "stray", "plain": "plain"})
    assert {("new", "bag/data/stray"), ("new", "plain")} <= set(drive.findings())
    assert still_open(drive) == 1
    assert "1 finding is open" in drive.sample.filemend("status", "--check", status=3).stdout
    (drive.path / "bag/data/stray").unlink()
    assert (drive.findings(), still_open(drive)) == ([("new", "plain")], 0)
