"""`repair` and `push` write only on the disk that they mean, whatever is mounted meanwhile."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from filemend import FilemendError
from filemend._fixity.writing import restoring, sources
from filemend._fixity.writing.descriptors import OpenFolder
from filemend._system.access import Access
from tests.support.catalogs import digest
from tests.support.disks import Disk, mounted, mounted_disk
from tests.support.folders import put, rot, tree
from tests.support.packages import make_bag

FILES = {f"{folder}/{name}": f"{name} in {folder}" for folder in ("one", "two") for name in "abcd"}
LOST = "one/a", "two/a"


@pytest.fixture
def own(sqlite_sample):
    """A disk with a copy elsewhere, and a spare disk for the same mount point."""
    folder, catalog = sqlite_sample.folder, sqlite_sample.catalog
    with mounted_disk(folder) as disk:
        spare = Disk(folder, "ext4", "spare")
        spare.path = disk.path
        catalog.load(put(disk.path, FILES), copy := put(folder / "copy", FILES))
        yield SimpleNamespace(
            disk=disk, spare=spare, top=disk.path, copy=copy, catalog=catalog, sample=sqlite_sample
        )


def lose(own, names=LOST):
    for name in names:
        (own.top / name).unlink()
    own.catalog.audit()


def outcomes(own, *paths, **options):
    return [one.outcome for one in own.catalog.repair(*paths, **options)]


def swap(own):
    own.disk.unmount()
    own.spare.mount()


def swap_back(own):
    own.spare.unmount()
    own.disk.mount()


@pytest.mark.parametrize("is_swapped", [False, True])
@pytest.mark.parametrize("strays", [{}, {"stray": "x"}, {"one/b": FILES["one/b"]}])
def test_an_offline_volume_is_named_once_and_left_alone(own, is_swapped, strays):
    lose(own)
    swap(own) if is_swapped else own.disk.unmount()
    before = tree(put(own.top, strays))
    output = own.sample.filemend("repair", status=3).stdout
    assert output.count("the volume disk is offline") == 1
    assert (tree(own.top), len(own.catalog.audits())) == (before, 1)
    swap_back(own)
    assert outcomes(own, "disk") == ["restored"] * 2
    assert tree(own.top) == tree(own.copy)


def test_a_removable_volume_that_is_offline_fails_only_when_named(own):
    lose(own)
    own.sample.filemend("volume", "set", "disk", "--removable")
    own.disk.unmount()
    assert "volume disk is offline" in own.sample.filemend("repair").stderr
    assert outcomes(own, "disk") == outcomes(own, own.top) == ["offline"]


def test_disks_that_take_turns_keep_their_own_files(own):
    lose(own)
    swap(own)
    others = {name: f"other {name}" for name in ("one/a", "three/a", "three/b")}
    own.catalog.load(put(own.top, others), spare_copy := put(own.copy.with_name("second"), others))
    lose(own, ["one/a"])
    assert outcomes(own) == ["offline", "restored"]
    assert tree(own.top) == tree(spare_copy)
    swap_back(own)
    own.catalog.audit()
    assert outcomes(own, "disk") == ["restored"] * 2
    assert tree(own.top) == tree(own.copy)


def test_the_disk_with_the_only_good_copy_is_asked_for(own):
    rot(own.copy / "one/a")
    own.catalog.audit()
    swap(own)
    put(own.top, {"one/a": "another disk's"})
    (repair,) = own.catalog.repair("copy")
    assert repair.outcome == "no-good-copy"
    assert f"volume disk, which is offline; plug it in at {own.top}" in repair.reason
    results = {one.volume: one.result for one in own.catalog.locations(digest(FILES["one/a"]))}
    assert results == {"disk": "intact", "copy": "corrupt"}


@pytest.mark.parametrize("is_swapped", [False, True])
@pytest.mark.parametrize("step", ["opened_copy", "_write", "give"])
def test_a_disk_that_goes_in_mid_repair_gets_no_stand_in(own, monkeypatch, step, is_swapped):
    shutil.rmtree(own.top / "one")
    own.catalog.audit()
    module = {"opened_copy": sources, "_write": restoring, "give": Access}[step]
    call = getattr(module, step)

    def unplug(*given, **options):
        monkeypatch.setattr(module, step, call)
        subprocess.run(["umount", "--lazy", own.top], check=True)
        if is_swapped:
            own.spare.mount()
        return call(*given, **options)

    monkeypatch.setattr(module, step, unplug)
    assert outcomes(own) == ["offline"]
    assert {one.name for one in own.top.iterdir()} <= {"lost+found"}
    swap_back(own)
    assert outcomes(own) == ["restored"] * 4
    assert tree(own.top) == tree(own.copy)


def test_a_disk_can_be_unmounted_between_two_files(own):
    lose(own)
    assert outcomes(own, found=lambda repair: own.disk.unmount()) == ["restored", "offline"]
    assert list(own.top.iterdir()) == []


@pytest.mark.parametrize("is_late", [False, True])
def test_a_strange_file_system_over_a_folder_is_not_written(own, monkeypatch, is_late):
    lose(own, ["two/a"])
    cover, opened = own.top / "two", OpenFolder.opened

    def mount():
        if not cover.is_mount():
            subprocess.run(["mount", "-t", "tmpfs", "tmpfs", cover], check=True)

    if is_late:
        monkeypatch.setattr(OpenFolder, "opened", lambda *given: (mount(), opened(*given))[1])
    else:
        mount()
    try:
        assert outcomes(own) == ["refused" if is_late else "offline"]
        assert list(cover.iterdir()) == []
    finally:
        subprocess.run(["umount", cover], check=True)


def test_a_file_system_within_a_volume_is_not_rebuilt_on_the_outer_one(own):
    with mounted(own.top / "inner", "tmpfs") as inner:
        put(inner, FILES)
        own.catalog.load(own.top)
        lose(own, ["inner/one/a"])
    assert outcomes(own) == outcomes(own, "disk", into_empty=True) == ["offline"]
    assert list(inner.iterdir()) == []


def test_a_new_disk_is_filled_on_request_and_is_then_the_volume(own):
    own.disk.unmount()
    assert outcomes(own, "disk", into_empty=True) == ["offline"]
    assert list(own.top.iterdir()) == []
    own.spare.mount()
    put(own.top, {"theirs": "x"})
    assert outcomes(own, "disk", into_empty=True) == ["offline"]
    (own.top / "theirs").unlink()
    assert outcomes(own, own.top, into_empty=True, dry_run=True) == ["restored"] * len(FILES)
    assert outcomes(own, "disk") == ["offline"]
    assert outcomes(own, "disk", into_empty=True) == ["restored"] * len(FILES)
    own.spare.remount()
    assert (tree(own.top), outcomes(own)) == (tree(own.copy), [])
    swap_back(own)
    assert outcomes(own) == ["offline"]


@pytest.mark.parametrize("into_empty", [True, False])
def test_a_filling_that_was_interrupted_leaves_the_rest_open_for_any_repair(own, into_empty):
    def interrupt(repair):
        raise KeyboardInterrupt

    own.catalog.audit()
    swap(own)
    with pytest.raises(KeyboardInterrupt):
        own.catalog.repair("disk", into_empty=True, found=interrupt)
    assert own.catalog.health().findings.count == len(FILES) - 1
    assert not own.catalog.audit(older_than="1d").passed
    assert outcomes(own, "disk", into_empty=into_empty) == ["restored"] * (len(FILES) - 1)
    assert tree(own.top) == tree(own.copy)
    assert (own.catalog.health().findings.count, own.catalog.verify()) == (0, [])


def test_a_filling_does_not_miss_what_a_bag_has_yet_to_fetch(sqlite_sample):
    folder, catalog = sqlite_sample.folder, sqlite_sample.catalog
    bag = make_bag(folder / "drive/bag", tags={"fetch.txt": "https://example.org/a - data/a.txt\n"})
    (bag / "data/a.txt").unlink()
    catalog.load(drive := bag.parent)
    catalog.replicate("drive", folder / "copy")
    shutil.rmtree(drive)
    drive.mkdir()
    assert {one.outcome for one in catalog.repair("drive", into_empty=True)} == {"restored"}
    assert catalog.health().is_well


def test_a_folder_of_the_same_name_beneath_the_mount_point_is_not_filled(sqlite_sample):
    folder, catalog = sqlite_sample.folder, sqlite_sample.catalog
    with mounted_disk(folder) as disk:
        catalog.load(photos := put(disk.path / "photos", FILES), put(folder / "copy", FILES))
    photos.mkdir()
    assert [one.outcome for one in catalog.repair("photos", into_empty=True)] == ["offline"]
    assert list(photos.iterdir()) == []


def test_what_a_move_has_damaged_is_restored_at_the_new_address(own):
    own.catalog.audit()
    new = shutil.copytree(own.top, own.top.with_name("new"), copy_function=shutil.copy)
    own.catalog.move_volume("disk", new)
    rot(new / "one/a")
    (new / "two/a").unlink()
    own.catalog.audit()
    assert outcomes(own) == ["restored"] * 2
    assert tree(new).items() >= tree(own.copy).items()


def test_a_finding_at_the_old_address_replaces_nothing_at_the_new(own):
    rot(own.top / "one/b")
    lose(own)
    new = put(own.top.with_name("new"), FILES | {"one/a": "my work", "one/b": "my other work"})
    own.catalog.move_volume("disk", new)
    before = tree(own.top), tree(new)
    assert sorted(outcomes(own)) == ["intact", "refused", "refused"]
    assert (tree(own.top), tree(new)) == before


def test_a_lost_link_comes_back_as_a_link(own):
    (own.top / "links").mkdir()
    (link := own.top / "links/to-a").symlink_to("../one/a")
    own.catalog.load(own.top)
    shutil.rmtree(link.parent)
    lose(own, ["one/a"])
    assert outcomes(own, dry_run=True) == outcomes(own) == ["restored"] * 2
    assert (str(link.readlink()), link.read_text()) == ("../one/a", FILES["one/a"])
    assert own.catalog.audit().passed


def test_a_check_by_a_repair_renews_the_recorded_mode(own):
    lose(own, ["one/a"])
    (own.copy / "one/a").chmod(0o400)
    own.catalog.repair()
    modes = {one.volume: one.mode for one in own.catalog.locations(digest(FILES["one/a"]))}
    assert modes["copy"] == 0o400


@pytest.mark.parametrize("strays", [{}, {"stray": "x"}])
def test_a_listed_folder_with_none_of_its_files_is_not_filled(sqlite_sample, strays):
    folder, catalog = sqlite_sample.folder, sqlite_sample.catalog
    drive, copy = (put(folder / name, {"a": "first"}) for name in ("drive", "copy"))
    (manifest := folder / "manifest.sha1").write_text(
        "".join(f"{digest('first')}  {top / 'a'}\n" for top in (drive, copy))
    )
    catalog.load(manifest)
    catalog.audit(drive)
    (drive / "a").unlink()
    catalog.audit(put(drive, strays))
    assert [one.outcome for one in catalog.repair(drive, copy)] == ["refused"]
    assert [one.outcome for one in catalog.repair(drive, copy, into_empty=True)] == ["restored"]


@pytest.fixture
def bag(own):
    bag = make_bag(own.top / "bag")
    own.catalog.load(own.top)
    return bag


def test_no_manifest_is_pushed_into_the_same_bag_on_another_disk(own, bag):
    swap(own)
    before = tree(make_bag(bag))
    job = own.catalog.push(bag, digests=["sha512"])
    assert "is offline" in own.catalog.rejects(job.id)[0].reason
    assert tree(bag) == before


def test_a_push_is_undone_only_on_its_own_disk(own, bag):
    before, job = tree(bag), own.catalog.push(bag, digests=["sha512"])
    pushed = shutil.copytree(bag, own.copy.with_name("pushed"))
    swap(own)
    own.catalog.load(shutil.copytree(pushed, bag).parent)
    with pytest.raises(FilemendError, match="disk is offline"):
        own.catalog.undo(job.id)
    assert tree(bag) == tree(pushed)
    swap_back(own)
    own.catalog.undo(job.id)
    assert tree(bag) == before


def test_the_undo_of_a_push_follows_a_move(own, bag):
    before, job = tree(bag), own.catalog.push(bag, digests=["sha512"])
    pushed, new = tree(bag), shutil.copytree(own.top, own.top.with_name("new"))
    own.catalog.move_volume("disk", new)
    own.catalog.undo(job.id)
    assert (tree(bag), tree(new / "bag")) == (pushed, before)
