"""Open findings that no location shows: suspect and undeclared files, and packages' faults."""

import os
import random
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from filemend import JobOptions
from tests.support.buckets import pdf
from tests.support.packages import PAYLOAD, digest, make_bag

NOISE = random.Random(2).randbytes(9000)
EARLIER, LATER = 1_600_000_000.5, 4_000_000_000.5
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


@pytest.fixture
def bags(drive):
    make_bag(drive.path / "first", {"one": "in the first bag"})
    drive.load({})
    return drive


@pytest.mark.parametrize("algorithm", ["md5", "sha512"])
@pytest.mark.parametrize("is_shown", [False, True])
def test_damage_in_a_new_bag_is_not_accepted_as_new(bags, algorithm, is_shown):
    make_bag(bags.path / "second", algorithms=[algorithm])
    bags.rot("second/data/a.txt")
    assert ("changed", "second/data/a.txt") in bags.findings()
    bags.findings(accept=USUAL, **({"from_audit": bags.audit.id} if is_shown else {}))
    assert (bags.audit.passed, still_open(bags)) == (False, 1)
    listed = {one.path for _, one in bags.catalog.iter_locations()}
    assert str(bags.path / "second/data/sub/b.txt") in listed
    assert str(bags.path / "second/data/a.txt") not in listed
    bags.findings(quick=True)
    assert still_open(bags) == 1

    bags.put({"second/data/a.txt": PAYLOAD["a.txt"]})
    bags.findings(accept="new")
    assert (bags.audit.passed, still_open(bags)) == (True, 0)


def test_a_new_file_that_contradicts_its_sidecar_is_not_accepted(drive):
    drive.load({"kept": "kept"})
    drive.put({"a.wav": "other", "a.wav.md5": f"{digest('md5', 'right')}  a.wav\n"})
    for options in {"accept": USUAL}, {"quick": True}:
        drive.findings(**options)
        assert (drive.audit.passed, still_open(drive)) == (False, 1)
    drive.put({"a.wav": "right"})
    drive.findings(accept="new")
    assert (drive.audit.passed, still_open(drive)) == (True, 0)


def test_the_first_bag_in_a_plain_folder_is_left_to_a_load(drive):
    drive.load({"kept": "kept"})
    make_bag(drive.path / "bag")
    drive.rot("bag/data/a.txt")
    drive.put({"note": "new"})
    drive.findings(accept=USUAL)
    assert (drive.audit.accepted, drive.audit.passed) == (1, False)
    assert any("bag is a new package" in one for one in drive.audit.notes)
    drive.catalog.load(drive.path)
    assert drive.findings() == [("changed", "bag/data/a.txt")]


def test_a_file_that_is_added_to_a_bag_loaded_as_a_folder_is_accepted(drive):
    make_bag(drive.path / "bag")
    drive.load({}, as_folder=True)
    drive.put({"bag/data/more": "more"})
    drive.findings(accept="new")
    assert drive.audit.passed


@pytest.mark.parametrize("damage", ["rot", "emptied"])
def test_damage_in_a_renamed_bag_is_known_by_its_manifest_and_repaired(bags, damage):
    make_bag(bags.path / "second")
    bags.load({"empty": ""})
    bags.catalog.replicate("drive", bags.path.with_name("mirror"))
    (bags.path / "second").rename(bags.path / "renamed")
    name = "renamed/data/a.txt"
    bags.rot(name) if damage == "rot" else bags.edit(name, "")
    found = bags.findings()
    assert [one for one in found if one[0] != "moved"] == [("changed", name)]
    bags.findings(accept=USUAL)
    assert (bags.audit.passed, still_open(bags)) == (False, 1)
    assert [one.outcome for one in bags.catalog.repair()] == ["restored"]
    assert (bags.path / name).read_text() == PAYLOAD["a.txt"]
    assert not (bags.path / "second").exists()
    assert (bags.findings(), bags.audit.passed) == ([], True)


@pytest.mark.parametrize("ending", ["mended", "removed"])
def test_a_fault_without_a_location_stays_open_until_its_package_is_right(bags, ending):
    make_bag(bags.path / "second")
    (bags.path / "second/data/a.txt").unlink()
    bags.findings(accept="new")
    assert (bags.audit.passed, still_open(bags)) == (False, 1)
    for options in {"quick": True}, {"older_than": "1d"}, {"budget": "1B"}, {}:
        bags.findings(**options)
        assert (bags.audit.passed, still_open(bags)) == (False, 1)
    if ending == "mended":
        bags.put({"second/data/a.txt": PAYLOAD["a.txt"]})
    else:
        shutil.rmtree(bags.path / "second")
    bags.findings(accept=USUAL, options=JobOptions(dry_run=True))
    assert still_open(bags) == 1
    bags.findings(accept=USUAL)
    assert (bags.audit.passed, still_open(bags)) == (True, 0)


def test_accepting_an_edited_manifest_does_not_pass_a_bag_that_it_makes_invalid(bags):
    (bags.path / "first/tagmanifest-md5.txt").unlink()
    bags.findings(accept="missing")
    bags.edit("first/manifest-md5.txt", f"{digest('md5', 'other')}  data/one\n")
    bags.findings(accept="edited")
    assert (bags.audit.passed, still_open(bags)) == (False, 1)


@pytest.mark.parametrize("name", ["bagit.txt", "manifest-md5.txt"])
def test_the_loss_of_a_tag_file_that_a_bag_needs_is_not_accepted(bags, name):
    (bags.path / "first/tagmanifest-md5.txt").unlink()
    bags.findings(accept="missing")
    assert bags.audit.passed
    (bags.path / "first" / name).unlink()
    bags.findings(bags.path / "first" / name, accept="missing")
    assert (bags.audit.accepted, bags.audit.passed, still_open(bags)) == (0, False, 1)


def test_what_a_bag_has_dropped_is_open_in_its_mirror_until_it_is_removed(bags):
    make_bag(bags.path / "second")
    bags.load({})
    bags.catalog.replicate("drive", mirror := bags.path.with_name("mirror"))
    shutil.rmtree(bags.path / "second")
    make_bag(bags.path / "second", {"a.txt": PAYLOAD["a.txt"]})
    bags.findings(accept=USUAL)
    bags.catalog.replicate("drive", mirror)
    assert bags.findings(None) == [("new", "../mirror/second/data/sub/b.txt")]
    assert still_open(bags) == 1
    (mirror / "second/data/sub/b.txt").unlink()
    bags.findings(None)
    assert (bags.audit.passed, still_open(bags)) == (True, 0)


def retag(bag, **texts):
    """Gives it the tag files of a bag with its present payload, and `make_bag`'s arguments."""
    payload = {
        str(one.relative_to(bag / "data")): one.read_text()
        for one in (bag / "data").rglob("*")
        if one.is_file()
    }
    with TemporaryDirectory() as folder:
        for path in make_bag(Path(folder), payload, **texts).glob("*.txt"):
            if path.read_bytes() != (bag / path.name).read_bytes():
                time = (bag / path.name).stat().st_mtime + 10
                (bag / path.name).write_bytes(path.read_bytes())
                os.utime(bag / path.name, (time, time))


@pytest.mark.parametrize("is_rot", [False, True])
def test_a_manifest_that_is_updated_after_a_finding_lets_an_edit_in_but_no_rot(bags, is_rot):
    path = bags.path / "first/data/one"
    os.utime(path, (EARLIER, EARLIER))
    bags.findings()
    bags.rot("first/data/one") if is_rot else bags.edit("first/data/one", "as it is meant to be")
    bags.findings()
    assert [one.cause for one in bags.found] == ["corrupt"]
    if is_rot:
        os.utime(path, (LATER, LATER))
        bags.findings()
    retag(bags.path / "first")
    bags.findings(accept="edited")
    assert (bags.audit.passed, still_open(bags)) == (not is_rot, is_rot)


def test_a_fault_is_not_closed_by_an_audit_that_passes_over_its_file(bags):
    bags.findings()
    retag(bags.path / "first", tags={"manifest-md5.txt": f"{digest('md5', 'x')}  data/one\n"})
    for options in {"accept": "edited"}, {"older_than": "30d"}, {"budget": 1}, {}, {"budget": 1}:
        bags.findings(**options)
        assert (bags.audit.passed, still_open(bags)) == (False, 1)


LISTED = f"{digest('md5', 'in the first bag')}  data/one\n"


@pytest.mark.parametrize(
    ("tags", "damaged"),
    [
        ({"manifest-md5.txt": f"{LISTED}{'0' * 32}  data/absent\n"}, "manifest-md5.txt"),
        ({"bag-info.txt": "Payload-Oxum: 1.1\n"}, "data/one"),
    ],
    ids=["absent payload", "total"],
)
def test_a_fault_is_not_closed_by_other_damage_or_its_repair(bags, tags, damaged):
    retag(bags.path / "first", tags=tags)
    bags.findings(accept="edited")
    bags.catalog.replicate("drive", bags.path.with_name("mirror"))
    bags.findings()
    bags.catalog.repair()
    assert still_open(bags) == 1
    bags.rot(f"first/{damaged}")
    bags.findings()
    assert "restored" in [one.outcome for one in bags.catalog.repair()]
    assert still_open(bags) == 1
    retag(bags.path / "first")
    bags.findings(accept="edited")
    assert (bags.audit.passed, still_open(bags)) == (True, 0)


def test_a_folder_that_is_bagged_in_place_is_left_to_a_load(drive):
    drive.load({"bag/one": "one", "kept": "kept"})
    (drive.path / "bag/one").unlink()
    make_bag(drive.path / "bag", {"one": "one", "two": "two"})
    drive.rot("bag/data/two")
    for _ in range(2):
        drive.findings(accept=USUAL)
        assert not drive.audit.passed


def test_the_loss_of_all_the_files_of_a_bag_can_be_accepted(bags):
    bags.load({"kept": "kept"})
    for path in [one for one in (bags.path / "first").rglob("*") if one.is_file()]:
        path.unlink()
    bags.findings(accept="missing")
    assert (bags.audit.passed, still_open(bags)) == (True, 0)


def test_a_sidecar_that_comes_later_is_believed_by_audit_and_repair_alike(drive):
    drive.load({"a.wav": "wrong", "kept": "kept"})
    drive.catalog.replicate("drive", drive.path.with_name("mirror"))
    drive.put({"a.wav.md5": f"{digest('md5', 'right')}  a.wav\n"})
    drive.findings(accept="new")
    assert (drive.audit.passed, still_open(drive)) == (False, 1)
    assert drive.findings(older_than="1d") == [("changed", "a.wav"), ("changed", "a.wav.md5")]
    assert [one.outcome for one in drive.catalog.repair()] == ["refused"] * 2
    assert still_open(drive) == 2
    (drive.path / "a.wav").unlink()
    drive.findings()
    drive.catalog.repair()
    assert ((drive.path / "a.wav").read_text(), still_open(drive)) == ("wrong", 1)
    drive.edit("a.wav", "right")
    drive.findings()
    assert [one.outcome for one in drive.catalog.repair(drive.path, edited=True)] == ["refused"]
    drive.findings(accept="edited")
    assert (drive.audit.passed, (drive.path / "a.wav").read_text()) == (True, "right")
