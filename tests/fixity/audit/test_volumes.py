"""Disks that are unplugged, swapped, remounted and moved, between audits and during them."""

import shutil
import subprocess

import pytest

from filemend import Progress
from filemend._fixity.audit import checking
from tests.support.dask_cluster import running_cluster
from tests.support.disks import mounted_disk
from tests.support.folders import put, rot

FILES = {f"{folder}/{n}": f"{folder} {n}" for folder in "abc" for n in range(4)}
OTHERS = {name: text.upper() for name, text in FILES.items()}
EVERY_KIND = "edited,missing,moved,new,corrupt"


@pytest.fixture
def disk(sqlite_drive):
    with mounted_disk(sqlite_drive.sample.folder) as disk:
        sqlite_drive.path = disk.path
        sqlite_drive.load(FILES)
        yield disk


@pytest.fixture
def other(disk, sqlite_drive):
    """It has other bytes under the same names, and can be mounted at the first one's address."""
    with mounted_disk(sqlite_drive.sample.folder, name="other") as other:
        put(other.path, OTHERS)
        other.unmount()
        other.path = disk.path
        yield other


def results(drive):
    return {one.result for _, one in drive.catalog.iter_locations()}


def unplug(disk):
    subprocess.run(["umount", "--lazy", disk.path], check=True)


@pytest.mark.parametrize("options", [{}, {"older_than": "1d"}, {"budget": 1}, {"quick": True}])
def test_an_unplugged_disk_is_one_finding_whatever_was_due(sqlite_drive, disk, options):
    drive = sqlite_drive
    drive.findings(None)
    disk.unmount()
    put(disk.path, {"stray": "stray"})
    for source in None, disk.path, disk.path / "a", disk.path / "stray", "disk":
        assert drive.findings(source, accept=EVERY_KIND, **options) == [("offline", ".")]
        assert (drive.found[0].volume, drive.audit.job.edits) == ("disk", 0)
    disk.mount()
    assert (drive.findings(None, **options), drive.audit.passed) == ([], True)


def test_a_removable_disk_on_its_shelf_fails_nothing(sqlite_drive, disk):
    sqlite_drive.catalog.set_volume("disk", removable=True)
    disk.unmount()
    assert "disk is offline" in sqlite_drive.sample.filemend("audit").stdout
    assert sqlite_drive.catalog.audits()[0].skipped == {"offline": len(FILES)}


def test_an_audit_of_nothing_but_a_shelved_disk_does_not_pass(sqlite_drive, disk):
    sqlite_drive.catalog.set_volume("disk", removable=True)
    disk.unmount()
    assert (sqlite_drive.findings("disk"), sqlite_drive.audit.passed) == ([("offline", ".")], False)


def test_two_disks_that_take_turns_never_mix(sqlite_drive, disk, other):
    drive = sqlite_drive
    disk.unmount()
    other.mount()
    assert drive.findings(None, accept=EVERY_KIND) == [("offline", ".")]
    drive.load({})
    drive.put({"added": "added"})
    (other.path / "a/0").unlink()
    found = drive.findings(None, accept=EVERY_KIND)
    assert found == [("offline", "."), ("missing", "a/0"), ("new", "added")]
    assert [one.volume for one in drive.found] == ["disk", "disk-2", "disk-2"]
    other.unmount()
    disk.mount()
    assert (drive.findings(None), drive.found[0].volume) == ([("offline", ".")], "disk-2")
    assert drive.audit.counts["intact"] == len(FILES)


def test_a_file_of_an_offline_disk_has_not_moved_to_where_its_copy_is(sqlite_drive, disk):
    drive = sqlite_drive
    drive.path = drive.sample.folder / "drive"
    drive.load({"own": "own"})
    shutil.copy2(disk.path / "a/0", drive.path)
    disk.unmount()
    assert drive.findings() == [("new", "0")]


@pytest.mark.parametrize("is_swapped", [False, True])
@pytest.mark.parametrize("options", [{}, {"budget": "1h"}, {"quick": True}])
def test_a_disk_that_goes_in_mid_audit_is_one_finding(
    sqlite_drive, disk, other, is_swapped, options, monkeypatch
):
    def pull(event):
        if isinstance(event, Progress) and event.phase == "checking" and not pulled:
            pulled.append(unplug(disk))
            if is_swapped:
                other.mount()

    drive, pulled = sqlite_drive, []
    for name in "_FILES_IN_A_BATCH", "_STATUSES_IN_A_BATCH":
        monkeypatch.setattr(checking, name, 2)
    drive.sample.on_event = pull
    assert drive.findings(None, accept=EVERY_KIND, readers=1, **options) == [("offline", ".")]
    assert drive.audit.counts["total"] <= len(FILES)
    assert (results(drive) - {"intact", None}, drive.audit.job.edits) == (set(), 0)


def test_nothing_is_accepted_of_a_disk_that_goes_after_its_audit(sqlite_drive, disk):
    def pull(finding):
        verdicts.append(finding.verdict)
        disk.unmount()

    verdicts = []
    (disk.path / "a/0").unlink()
    audit = sqlite_drive.catalog.audit(accept=["missing"], found=pull)
    assert (verdicts, audit.job.edits) == (["missing", "offline"], 0)


def test_a_disk_within_a_volume_is_judged_on_its_own(sqlite_drive):
    drive = sqlite_drive
    drive.load({"own": "own"})
    with mounted_disk(drive.sample.folder, name="drive/inner") as inner:
        inner.image = inner.image.rename(drive.sample.folder / "inner.img")
        put(inner.path, {"x": "x"})
        assert drive.findings(None, accept=["new"]) == [("new", "inner/x")]
        assert [one.name for one in drive.catalog.volumes()] == ["drive", "inner"]
        inner.unmount()
        put(inner.path, {"stray": "stray"})
        assert drive.findings(None) == drive.findings() == [("offline", "inner")]


def test_files_that_a_mount_hides_are_not_missing(sqlite_drive):
    drive = sqlite_drive
    drive.load(FILES)
    with mounted_disk(drive.sample.folder) as disk:
        disk.unmount()
        disk.path = drive.path / "a"
        disk.mount()
        assert drive.findings(None, accept=EVERY_KIND) == [("offline", "a")]
    assert (drive.findings(None), drive.audit.counts["intact"]) == ([], len(FILES))


def test_a_mount_with_a_volumes_files_becomes_a_volume(sqlite_drive):
    drive = sqlite_drive
    drive.load(FILES)
    with mounted_disk(drive.sample.folder) as disk:
        shutil.copytree(drive.path / "a", disk.path, dirs_exist_ok=True)
        disk.unmount()
        shutil.rmtree(drive.path / "a")
        disk.path = drive.path / "a"
        disk.path.mkdir()
        disk.mount()
        assert (drive.findings(None), drive.audit.counts["intact"]) == ([], len(FILES))
    assert (drive.findings(None), drive.found[0].volume) == ([("offline", "a")], "a")


def test_damage_in_transit_is_corrupt_and_can_be_repaired(sqlite_drive, disk):
    drive = sqlite_drive
    drive.load({"spare": FILES["a/0"]})
    drive.findings(None)
    drive.path = shutil.copytree(disk.path, drive.sample.folder / "nas", copy_function=shutil.copy)
    rot(drive.path / "a/0")
    drive.catalog.move_volume("disk", drive.path)
    assert (drive.findings(None, quick=True), drive.audit.passed) == ([], False)
    assert "since their volume moved" in drive.audit.notes[1]
    assert drive.findings(None, older_than="1y", accept="edited,new") == [("changed", "a/0")]
    assert (drive.found[0].cause, drive.audit.counts["intact"]) == ("corrupt", len(FILES))
    assert [one.outcome for one in drive.catalog.repair()] == ["restored"]
    assert (drive.findings(None, quick=True), drive.audit.passed) == ([], True)


def test_a_worker_that_lacks_the_volume_is_named_and_finds_nothing(sqlite_drive, disk):
    with running_cluster(sqlite_drive.sample.folder / "cluster") as cluster:
        without_disk = ["unshare", "--mount", "sh", "-c", 'umount "$0" && exec "$@"', disk.path]
        cluster.add_worker(*without_disk)
        assert sqlite_drive.findings(None, scheduler=cluster.address) == []
    assert sqlite_drive.audit.counts["intact"] == len(FILES)
    assert "lacks the volume disk" in sqlite_drive.audit.notes[0]
