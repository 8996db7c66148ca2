"""`replicate` makes a copy that can be trusted, spreads no damage, and destroys nothing."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

from filemend import FilemendError, InputError, scan
from filemend._fixity.writing import restoring
from filemend._model.repair import SET_ASIDE
from tests.support.access import ALICE, access
from tests.support.archives import capture
from tests.support.buckets import bucket, pdf  # noqa: F401 - a fixture
from tests.support.catalogs import digest
from tests.support.command import Command
from tests.support.disks import mounted, mounted_disk
from tests.support.folders import put, rot, tree
from tests.support.packages import make_bag, make_object
from tests.support.users import run_as

FILES = {"a": "first", "sub/deep/b": "second", "c": "third", "sub/twin": "first", "empty": ""}


def one_drive(sample):
    drive = put(sample.folder / "drive", FILES)
    sample.catalog.load(drive)
    return SimpleNamespace(
        drive=drive,
        copy=sample.folder / "copy",
        catalog=sample.catalog,
        folder=sample.folder,
        filemend=sample.filemend,
    )


@pytest.fixture
def own(sqlite_sample):
    return one_drive(sqlite_sample)


def replicated(own, destination=None, **options):
    job = own.catalog.replicate("drive", destination or own.copy, **options)
    return {name: count for name, count in job.counts.items() if name != "total"}


def test_a_new_mirror_is_cataloged_checked_and_undone(sample):
    own = one_drive(sample)
    job = own.catalog.replicate("drive", own.copy)
    assert job.counts == {"total": 5, "written": 5}
    assert any("not a second copy" in note for note in job.notes)
    assert tree(own.copy) == tree(own.drive)
    (copy,) = (one for one in own.catalog.locations(digest("third")) if one.volume == "copy")
    assert (copy.result, copy.mode) == ("intact", access(own.drive / "c")[2])
    for name in "sub/deep/b", "sub/deep":
        assert (own.copy / name).stat().st_mtime_ns == (own.drive / name).stat().st_mtime_ns
    assert own.catalog.audit(quick=True).passed
    assert own.catalog.audit().counts["intact"] == 10
    assert replicated(own, "copy") == {}
    own.catalog.undo_jobs([job.id, job.id + 1])
    assert [one.name for one in own.catalog.volumes()] == ["drive"]
    assert tree(own.copy) == tree(own.drive)
    assert replicated(own) == {"adopted": 5}
    assert own.catalog.verify() == []


def test_a_dry_run_tells_the_room_and_makes_nothing(own):
    output = own.filemend("replicate", "drive", "copy", "--dry-run").stdout
    assert "To copy: 5 files, 21 B. That needs" in output
    assert not own.copy.exists()
    assert len(own.catalog.volumes()) == 1


def test_rot_is_never_spread(own):
    rot(own.drive / "a")
    rot(own.drive / "c")
    result = own.filemend("replicate", "drive", "copy", status=3)
    assert f"{own.copy}/c: no-good-copy" in result.stderr
    assert tree(own.copy) == {name: FILES[name].encode() for name in FILES.keys() - {"c"}}
    results = {
        os.path.relpath(one.path, own.folder): one.result
        for text in ("first", "third")
        for one in own.catalog.locations(digest(text))
    }
    assert results["drive/a"] == results["drive/c"] == "corrupt"
    assert results["copy/a"] == "intact"


def test_bytes_that_the_disk_does_not_give_back_get_no_name(own, monkeypatch):
    write = restoring._write

    def lossy(new, chunks, **options):
        write(new, chunks, **options)
        if os.fstat(new).st_size == len("second"):
            os.pwrite(new, b"S", 0)

    monkeypatch.setattr(restoring, "_write", lossy)
    assert replicated(own) == {"written": 4, "failed": 1}
    assert tree(own.copy).keys() == FILES.keys() - {"sub/deep/b"}


def test_an_update_sets_older_bytes_aside_and_leaves_unknown_ones(own):
    replicated(own)
    put(own.drive, {"c": "newer", "a": "also newer", "new": "new", "taken": "ours"})
    (own.drive / "sub/deep/b").unlink()
    own.catalog.audit(own.drive, accept=["edited,new,missing"])
    put(own.copy, {"a": "somebody's work", "taken": "theirs"})
    before = tree(own.copy)
    assert replicated(own) == {"written": 2, "refused": 2}
    assert tree(own.copy) == before | {"c": b"newer", "new": b"new", f".c.1{SET_ASIDE}": b"third"}
    assert own.catalog.locations(digest("third")) == []


def test_a_path_that_differs_or_is_damaged_in_the_mirror_is_refused(own):
    shutil.copytree(own.drive, own.copy)
    put(own.copy, {"c": "other"})
    (own.copy / "a").unlink()
    own.catalog.load(own.copy)
    own.filemend("volume", "set", "copy", "--mirror-of", "drive", status=3)
    damaged = rot(own.copy / "sub/deep/b")
    own.catalog.audit()
    assert replicated(own) == {"written": 1, "refused": 2}
    assert tree(own.copy) == tree(own.drive) | {"c": b"other", "sub/deep/b": damaged}


@pytest.mark.parametrize(
    ("destination", "words"),
    [
        ("drive/sub/x", "lies in the volume drive"),
        ("link/x", "lies in the volume drive"),
        (".", "holds the volume drive"),
        ("other", "not a mirror of drive"),
        ("other/x", "lies in the volume other"),
        ("away", "offline"),
        ("absent/x", "no folder"),
    ],
)
def test_a_wrong_destination_is_refused(own, destination, words):
    own.catalog.load(put(own.folder / "other", {"x1": "1"}), put(own.folder / "away", {"y": "2"}))
    (own.folder / "away/y").unlink()
    (own.folder / "link").symlink_to("drive")
    jobs = own.catalog.jobs()
    with pytest.raises(InputError, match=words):
        replicated(own, own.folder / destination)
    assert own.catalog.jobs() == jobs


def test_links_come_as_links_only_within_the_volume(own):
    put(own.folder, {"outside": "far"})
    for name, to in ("0near", "sub/deep/b"), ("0whole", own.drive / "c"), ("0far", "../outside"):
        (own.drive / name).symlink_to(to)
    own.catalog.load(own.drive)
    assert replicated(own) == {"written": 8}
    links = {one.name: str(one.readlink()) for one in own.copy.iterdir() if one.is_symlink()}
    assert links == {"0near": "sub/deep/b", "0whole": "c"}
    assert tree(own.copy) == tree(own.drive)
    assert own.catalog.audit().passed


def test_no_link_in_the_destination_is_written_through(own):
    own.copy.mkdir()
    (outside := own.folder / "outside").mkdir()
    (own.copy / "sub").symlink_to(outside)
    (own.copy / "a").symlink_to(outside / "a")
    assert replicated(own) == {"written": 2, "refused": 3}
    assert list(outside.iterdir()) == []


def test_owners_and_modes_are_kept_and_nothing_is_wider(own):
    if os.geteuid():
        pytest.skip("needs root, to give files to other users")
    for name, mode in ("", 0o750), ("sub", 0o700), ("sub/deep", 0o555), ("c", 0o400):
        os.chown(own.drive / name, ALICE, ALICE)
        (own.drive / name).chmod(mode)
    replicated(own)
    for name in "", "sub", "sub/deep", "c":
        assert access(own.copy / name) == access(own.drive / name)
    (existing := own.folder / "existing").mkdir(0o755)
    replicated(own, existing)
    assert access(existing)[2] == 0o700


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(("above", "wanted"), [(0o700, 0o700), (0o750, 0o750), (0o711, 0o755)])
def test_a_mirror_keeps_out_whoever_the_folders_above_its_original_do(own, exists, above, wanted):
    papers = own.folder / "home/me/papers"
    put(papers, {"diary": "private"})
    for folder, mode in (papers, 0o755), (papers.parent, 0o755), (papers.parents[1], above):
        folder.chmod(mode)
    own.catalog.load(papers)
    if exists:
        own.copy.mkdir()
        own.copy.chmod(0o755)
    own.catalog.replicate(papers, own.copy)
    assert tree(own.copy) == tree(papers)
    assert access(own.copy)[2] == wanted


@pytest.mark.parametrize("state", ["new", "empty", "declared"])
def test_a_mirror_is_private_while_the_folders_above_its_original_cannot_be_seen(own, state):
    papers = put(own.folder / "home/papers", {"diary": "private", "letter": "also private"})
    papers.chmod(0o755)
    papers.parent.chmod(0o700)
    own.catalog.load(papers)
    own.catalog.replicate(papers, own.folder / "first")
    if state != "new":
        own.copy.mkdir()
        own.copy.chmod(0o755)
    if state == "declared":
        own.catalog.load(put(own.copy, {"letter": "also private"}))
        own.filemend("volume", "set", "copy", "--mirror-of", "papers", status=None)
    papers.parent.rename(own.folder / "away")
    job = own.catalog.replicate("papers", own.copy)
    assert tree(own.copy)["diary"] == b"private"
    assert access(own.copy)[2] == 0o700
    assert any("is kept private" in note for note in job.notes)


def test_a_mirror_that_follows_its_original_stays_open_while_that_is_offline(own):
    own.drive.chmod(0o755)
    replicated(own, where=["name=a"])
    replicated(own, own.folder / "whole")
    own.drive.rename(own.folder / "away")
    assert replicated(own) == {"written": 4}
    assert access(own.copy)[2] == 0o755


def test_packages_and_exclusions_come_along(own):
    make_bag(own.drive / "bag")
    make_object(own.drive / "object", {"x": "content"})
    put(own.drive, {"cache.tmp": "left out"})
    own.catalog.undo(own.catalog.jobs()[0].id)
    own.catalog.load(own.drive, exclude=["*.tmp"])
    replicated(own)
    assert tree(own.drive) == tree(own.copy) | {"cache.tmp": b"left out"}
    put(own.copy, {"other.tmp": "left out too"})
    assert own.catalog.audit().passed
    own.catalog.push(own.drive / "bag", digests=["sha1"])
    assert "written" in replicated(own)
    own.filemend("--validate", own.copy / "bag", program="bagit.py")
    assert own.catalog.audit().passed


def test_a_damaged_tag_file_is_not_copied(own):
    make_bag(own.drive / "bag")
    own.catalog.load(own.drive)
    rot(own.drive / "bag/bagit.txt")
    assert replicated(own)["no-good-copy"] == 1
    assert not (own.copy / "bag/bagit.txt").exists()


def test_a_web_archive_that_is_no_file_is_named(own):
    (own.drive / "crawl.warc").write_bytes(capture("http://example.org/", b"a page"))
    own.catalog.load(scan(own.drive / "crawl.warc"))
    assert "crawl.warc: refused" in own.filemend("replicate", "drive", "copy", status=3).stderr


def test_only_what_lacks_a_second_copy_is_copied(own):
    with mounted(own.folder / "memory", "tmpfs") as memory, mounted_disk(own.folder) as disk:
        own.catalog.load(put(memory, {"elsewhere": "third"}))
        assert replicated(own, disk.path, where=["copies=1"]) == {"written": 4}
        assert own.catalog.status(where=["copies=2"]).files >= 4
        assert own.catalog.audit().passed


def test_an_offline_original_is_read_from_another_copy(own):
    replicated(own)
    own.drive.rename(own.folder / "away")
    assert replicated(own, own.folder / "third") == {"written": 5}
    assert tree(own.folder / "third") == tree(own.copy)


def test_too_little_room_is_refused_and_a_disk_that_fills_stops_it(own, monkeypatch):
    put(own.drive, {"large": "x" * 600_000})
    own.catalog.load(own.drive)
    with mounted(own.folder / "small", "tmpfs", "size=1m,mode=755") as small:
        (filler := small / "filler").write_bytes(bytes(600_000))
        with pytest.raises(InputError, match="The copy needs"):
            replicated(own, small / "copy")
        assert list(small.iterdir()) == [filler]
        filler.unlink()
        write = restoring._write

        def fill(*given, **options):
            monkeypatch.setattr(restoring, "_write", write)
            filler.write_bytes(bytes(600_000))
            write(*given, **options)

        monkeypatch.setattr("filemend._fixity.replicate.dispatching._THREADS", 1)
        monkeypatch.setattr(restoring, "_write", fill)
        with pytest.raises(FilemendError, match="No space"):
            replicated(own, small / "copy")
        assert tree(small / "copy").items() < tree(own.drive).items()
        filler.unlink()
        assert own.catalog.resume(own.catalog.jobs()[0].id).counts["written"] == 6
        assert own.catalog.audit().passed


def test_a_disk_that_is_unplugged_gets_no_stand_in(own, monkeypatch):
    with mounted_disk(own.folder) as disk:
        publish = restoring.Destination.publish

        def unplug(target):
            monkeypatch.undo()
            subprocess.run(["umount", "--lazy", disk.path], check=True)
            return publish(target)

        monkeypatch.setattr(restoring.Destination, "publish", unplug)
        with pytest.raises(FilemendError, match="offline"):
            replicated(own, disk.path)
        with pytest.raises(InputError, match="offline"):
            replicated(own, disk.path)
        assert list(disk.path.iterdir()) == []
        assert len(own.catalog.locations(digest("third"))) == 1
        disk.mount()
        assert replicated(own, disk.path) == {"adopted": 5}


def test_a_bucket_gets_types_that_no_browser_runs(filemend, bucket):  # noqa: F811
    drive = put(filemend.folder / "drive", {"page.html": "<!DOCTYPE html><p>x", "none": ""})
    (drive / "paper.pdf").write_bytes(pdf("paper"))
    make_bag(drive / "bag")
    filemend("init")
    filemend("load", drive)
    filemend("replicate", "drive", f"{bucket.url}/safe")
    filemend("replicate", "drive", f"{bucket.url}/site", "--allow-scriptable")
    types = bucket.types()
    assert types["safe/paper.pdf"] == "application/pdf"
    assert types["safe/page.html"] == "application/octet-stream"
    assert types["site/page.html"] == "text/html"
    assert "safe/bag/bagit.txt" in types
    filemend("audit")
    put(drive, {"page.html": "<!DOCTYPE html><p>newer"})
    filemend("audit", drive, "--accept", "edited")
    assert filemend.json("replicate", "drive", "safe")["counts"]["written"] == 1
    assert sum(name.endswith(SET_ASIDE) for name in bucket.types()) == 1
    filemend("audit")


def test_a_user_gets_and_updates_read_only_folders():
    if os.geteuid():
        pytest.skip("needs root, to act as another user")
    with TemporaryDirectory() as name:
        drive = put((folder := Path(name)) / "drive", FILES)
        (drive / "sub").chmod(0o555)
        for more in {}, {"sub/later": "more"}:
            Command(folder)("load", put(drive, more))
            for path in folder, *folder.rglob("*"):
                os.chown(path, ALICE, ALICE)
            run_as(ALICE, folder, "replicate", "drive", "copy")
            assert tree(folder / "copy") == tree(drive)
            assert access(folder / "copy/sub") == (ALICE, ALICE, 0o555)


def test_a_destination_that_the_user_cannot_close_is_refused():
    if os.geteuid():
        pytest.skip("needs root, to act as another user")
    with TemporaryDirectory() as name:
        drive = put((folder := Path(name)) / "drive", FILES)
        drive.chmod(0o700)
        Command(folder)("load", drive)
        for path in folder, *folder.rglob("*"):
            os.chown(path, ALICE, ALICE)
        (folder / "open").mkdir()
        (folder / "open").chmod(0o777)
        assert (
            "only its owner" in run_as(ALICE, folder, "replicate", "drive", "open", status=1).stderr
        )
        assert tree(folder / "open") == {}


def test_an_interruption_leaves_no_unfinished_file(own, monkeypatch):
    def interrupt(target):
        raise KeyboardInterrupt

    monkeypatch.setattr(restoring.Destination, "publish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        replicated(own)
    assert tree(own.copy) == {}
    monkeypatch.undo()
    assert own.catalog.resume(own.catalog.jobs()[0].id).counts["written"] == 5


def test_awkward_names_and_holes_are_kept(own):
    names = "caf\u00e9", "the\u0301", "\udcff\n", "n" * 255
    put(own.drive, {f"{name}/{name}": name.encode(errors="replace").hex() for name in names})
    with (own.drive / "sparse").open("wb") as file:
        file.truncate(20_000_000)
    own.catalog.load(own.drive)
    assert replicated(own) == {"written": 10}
    assert tree(own.copy) == tree(own.drive)
    assert (own.copy / "sparse").stat().st_blocks < 100
    assert replicated(own) == {}
    assert own.catalog.audit().passed


def test_a_bag_is_copied_whole_if_one_of_its_files_is_chosen(own):
    make_bag(own.drive / "bag", {"wanted": "1", "other": "2"})
    own.catalog.load(own.drive)
    replicated(own, where=["name=wanted"])
    assert tree(own.copy) == {f"bag/{name}": held for name, held in tree(own.drive / "bag").items()}
    assert own.catalog.audit().passed


def test_a_folder_is_made_from_a_bucket_and_is_private(filemend, bucket):  # noqa: F811
    bodies = {key: bucket.put(f"in/{key}") for key in ("one", "sub/two")}
    filemend("load", f"{bucket.url}/in")
    filemend("replicate", "in", "copy")
    assert tree(filemend.folder / "copy") == bodies
    assert access(filemend.folder / "copy/one")[2] == 0o600
    filemend("audit")


def test_a_lost_file_that_is_outdated_anyway_is_just_written(own):
    replicated(own)
    put(own.drive, {"c": "newer and longer"})
    (own.copy / "c").unlink()
    own.catalog.audit(accept=["edited"])
    assert replicated(own) == {"written": 1}
    assert own.catalog.audit().passed


def test_no_size_is_told_that_leaves_out_a_payload(filemend):
    make_bag(filemend.folder / "bags/one", {"large": "x" * 50_000})
    filemend("load", "bags")
    assert "To copy: 5 files, 50." in filemend("replicate", "bags", "copy", "--dry-run").stdout
    assert "Copied 5 files.\n" in filemend("replicate", "bags", "copy").stdout
