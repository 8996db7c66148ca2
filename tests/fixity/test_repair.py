"""`repair` puts right bytes in place, and loses or exposes nothing on the way."""

import errno
import gzip
import os
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from filemend import NotFoundError, UsageError, scan
from filemend._fixity.writing import restoring, sources
from filemend._fixity.writing.descriptors import OpenFolder
from filemend._model.repair import SET_ASIDE
from filemend._store.backends import open_store
from tests.support.archives import capture
from tests.support.catalogs import digest, entry
from tests.support.disks import mounted_disk
from tests.support.folders import put, rot, tree
from tests.support.packages import PAYLOAD, make_bag
from tests.support.packages import digest as digest_by

FILES = {"a": "first", "sub/deep/b": "second", "c": "third"}


def two_drives(sample):
    drive, copy = (put(sample.folder / name, FILES) for name in ("drive", "copy"))
    sample.catalog.load(drive, copy)
    return SimpleNamespace(
        drive=drive, copy=copy, catalog=sample.catalog, sample=sample, folder=sample.folder
    )


@pytest.fixture
def own(sqlite_sample):
    return two_drives(sqlite_sample)


def repaired(own, *paths, **options):
    repairs = own.catalog.repair(*paths, **options)
    return {os.path.relpath(one.location.path, own.folder): one.outcome for one in repairs}


def meanwhile(monkeypatch, action):
    """Acts once the new file is written, just before it gets its name."""
    publish = restoring.Destination._publish
    monkeypatch.setattr(
        restoring.Destination, "_publish", lambda *given: (action(), publish(*given))[1]
    )


def test_corrupt_and_missing_files_come_back_and_the_audit_passes(sample):
    own = two_drives(sample)
    (own.drive / "a").chmod(0o440)
    modes = [(own.drive / name).stat().st_mode for name in ("a", "sub", "sub/deep/b")]
    times = [(own.drive / name).stat().st_mtime_ns // 1000 for name in FILES]
    damaged = rot(own.drive / "a")
    shutil.rmtree(own.drive / "sub")
    own.catalog.audit()
    before = tree(own.drive)
    assert "Would restore 2 files." in sample.filemend("repair", "--dry-run").stdout
    assert (tree(own.drive), len(own.catalog.audits())) == (before, 1)

    assert sample.filemend.json("repair")["counts"] == {"total": 2, "restored": 2}
    assert tree(own.drive) == tree(own.copy) | {f".a.1{SET_ASIDE}": damaged}
    assert [(own.drive / name).stat().st_mtime_ns // 1000 for name in FILES] == times
    assert [(own.drive / name).stat().st_mode for name in ("a", "sub", "sub/deep/b")] == modes
    assert {(one.audit, one.result) for one in own.catalog.checks(digest("first"))[:2]} == {
        (2, "intact")
    }
    assert [one["kind"] for one in sample.filemend.json("audits")] == ["repair", "audit"]
    assert "restored, from" in sample.filemend("audits", 2).stdout
    assert "Nothing to repair" in sample.filemend("repair").stdout
    assert own.catalog.audit().counts == {"total": 6, "intact": 6}


def test_a_file_with_no_good_copy_is_named_and_left_as_it_is(own):
    rot(own.drive / "a")
    own.catalog.audit()
    rot(own.copy / "a")
    before = tree(own.drive), tree(own.copy)
    output = own.sample.filemend("repair", status=3).stdout
    assert f"no-good-copy  {own.drive / 'a'}" in output
    assert f"{own.copy / 'a'}: its bytes are wrong" in output
    assert (tree(own.drive), tree(own.copy)) == before
    assert [one.result for one in own.catalog.locations(digest("first"))] == ["corrupt"] * 2


def test_a_link_to_the_damaged_inode_is_no_copy_and_is_restored_after_an_audit(own):
    os.link(own.copy / "a", own.copy / "twin")
    own.catalog.load(own.copy)
    rot(own.copy / "a")
    own.catalog.audit(own.copy / "a")
    rot(own.drive / "a")
    own.catalog.load(put(own.folder / "spare", {"other": "first"}))
    unaudited = ["copy/twin", "drive/a"]
    assert repaired(own) == {"copy/a": "restored"} | dict.fromkeys(unaudited, "refused")
    assert repaired(own) == dict.fromkeys(unaudited, "refused")
    own.catalog.audit()
    assert repaired(own) == dict.fromkeys(unaudited, "restored")
    assert own.catalog.audit().passed


def test_a_bad_duplicate_is_tried_once_for_all_that_are_lost(own, monkeypatch):
    names = [f"{number}/same" for number in range(30)]
    own.catalog.load(put(own.drive, dict.fromkeys(names, "same")))
    for name in names[:15]:
        (own.drive / name).unlink()
    own.catalog.audit()
    for name in names[15:-1]:
        (own.drive / name).unlink()
    tried, opened = [], sources.opened_copy
    monkeypatch.setattr(sources, "opened_copy", lambda *one: (tried.append(one), opened(*one))[1])
    assert repaired(own) == {f"drive/{name}": "restored" for name in names[:15]}
    assert len(tried) < len(names)


def test_a_link_to_a_damaged_file_comes_right_with_it_also_in_a_dry_run(own):
    (own.drive / "link").symlink_to("a")
    own.catalog.load(own.drive)
    rot(own.drive / "a")
    own.catalog.audit()
    outcomes = {"drive/a": "restored", "drive/link": "intact"}
    assert repaired(own, dry_run=True) == outcomes
    assert repaired(own) == outcomes
    assert own.catalog.audits()[0].bytes == 3 * len(FILES["a"])


@pytest.mark.parametrize(
    ("links", "files"),
    [
        ({"alias": "sub", "to": "alias/deep/b"}, ["to"]),
        ({"alias": "sub", "z": "alias/deep/b", "to": "z"}, ["z"]),
        ({"to": "../outside/b"}, ["to"]),
        ({"z": "sub/deep/b", "to": "z"}, []),
    ],
    ids=["by a folder's link", "in a row by one", "to what has gone", "in a row"],
)
def test_a_lost_link_that_would_lead_nowhere_comes_back_as_a_private_file(own, links, files):
    outside = put(own.folder / "outside", {"b": FILES["sub/deep/b"]})
    for name, text in links.items():
        (own.drive / name).symlink_to(text)
    own.catalog.load(own.drive)
    for lost in *(own.drive / name for name in links), own.drive / "sub/deep/b", outside / "b":
        lost.unlink()
    own.catalog.audit()
    names = links.keys() - {"alias"}
    outcomes = {f"drive/{name}": "restored" for name in (*names, "sub/deep/b")}
    assert repaired(own, dry_run=True) == outcomes
    assert repaired(own) == outcomes
    assert {(own.drive / name).read_text() for name in names} == {FILES["sub/deep/b"]}
    assert [name for name in names if not (own.drive / name).is_symlink()] == files
    assert not any((own.drive / name).stat().st_mode & 0o077 for name in files)
    assert own.catalog.audit().passed


def test_a_lost_link_stays_one_while_its_target_waits_for_a_repair(own):
    (own.drive / "link").symlink_to("c")
    own.catalog.load(own.drive)
    for name in "link", "c":
        (own.drive / name).unlink()
    own.catalog.audit()
    own.catalog.repair(own.drive / "link")
    assert repaired(own) == {"drive/c": "restored", "drive/link": "intact"}
    assert str((own.drive / "link").readlink()) == "c"


def test_rot_that_has_only_been_touched_since_its_audit_is_restored(own):
    rot(own.drive / "a")
    own.catalog.audit()
    os.utime(own.drive / "a", (1_900_000_000, 1_900_000_000))
    assert repaired(own) == {"drive/a": "restored"}
    assert own.catalog.audit().passed


def test_what_was_edited_or_put_back_since_the_audit_is_not_touched(own):
    rot(own.drive / "a"), rot(own.drive / "c")
    (own.drive / "sub/deep/b").unlink()
    put(own.copy, {"c": "edited before"})
    own.catalog.audit()
    put(own.drive, {"a": "my work", "sub/deep/b": "my new file", "c": "third"})
    before = tree(own.drive), tree(own.copy)
    edited = dict.fromkeys(["drive/a", "drive/sub/deep/b", "copy/c"], "edited")
    assert repaired(own) == edited | {"drive/c": "intact"}
    assert (tree(own.drive), tree(own.copy)) == before


@pytest.mark.parametrize("damage", [rot, os.unlink])
def test_a_file_that_is_saved_during_the_repair_stays(own, monkeypatch, damage):
    damage(own.drive / "a")
    own.catalog.audit()
    meanwhile(monkeypatch, lambda: put(own.drive, {"a": "my work"}))
    assert repaired(own) == {"drive/a": "refused"}
    assert tree(own.drive) == tree(own.copy) | {"a": b"my work"}


def test_a_copy_that_changes_as_it_is_read_is_not_used(own, monkeypatch):
    damaged = rot(own.drive / "a")
    own.catalog.audit()
    restore = restoring.Destination.restore
    monkeypatch.setattr(
        restoring.Destination,
        "restore",
        lambda *given: (put(own.copy, {"a": "FIRST"}), restore(*given)),
    )
    assert repaired(own) == {"drive/a": "no-good-copy"}
    assert (tree(own.drive).keys(), tree(own.drive)["a"]) == (FILES.keys(), damaged)
    assert {one.result for one in own.catalog.locations(digest("first"))} == {"corrupt", "edited"}


def overwrite(path, text):
    """Leaves the modification time as it was."""
    status = path.stat()
    path.write_text(text)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_write_during_the_repair_is_noticed_although_the_time_is_put_back(own, monkeypatch):
    rot(own.drive / "a")
    own.catalog.audit()
    meanwhile(monkeypatch, lambda: overwrite(own.drive / "a", "FIRST"))
    assert repaired(own) == {"drive/a": "refused"}
    assert (own.drive / "a").read_text() == "FIRST"


@pytest.fixture
def old_manifest(sqlite_sample):
    """It lists a draft that has been revised since, and a file that has been discarded."""
    folder, old = sqlite_sample.folder, {"thesis": "draft", "notes": "discarded"}
    drive, backup = put(folder / "drive", {"thesis": "final"}), put(folder / "backup", old)
    os.utime(drive / "thesis", (1.7e9, 1.7e9))
    manifest = folder / "manifest.sha1"
    manifest.write_text("".join(f"{digest(text)}  {drive / name}\n" for name, text in old.items()))
    for source in manifest, drive, backup:
        sqlite_sample.catalog.load(source)
    sqlite_sample.catalog.audit()
    return SimpleNamespace(drive=drive, folder=folder, catalog=sqlite_sample.catalog)


def test_a_path_never_seen_with_the_catalogs_bytes_is_restored_only_by_name(old_manifest):
    own, drive = old_manifest, old_manifest.drive
    assert "never seen" in next(one.reason for one in own.catalog.findings(1) if one.cause)
    for paths in (), (drive,):
        assert repaired(own, *paths) == {"drive/thesis": "refused", "drive/notes": "refused"}
    reasons = " ".join(one.reason for one in own.catalog.repair(dry_run=True))
    assert all(hint in reasons for hint in ("very path", "--accept corrupt", "--accept missing"))
    assert tree(drive) == {"thesis": b"final"}
    outcomes = repaired(own, drive, drive / "notes")
    assert outcomes == {"drive/thesis": "refused", "drive/notes": "restored"}
    assert repaired(own, drive / "thesis") == {"drive/thesis": "restored"}
    assert (drive / "thesis").read_text() == "draft"


@pytest.mark.parametrize("reader", ["audit", "load", "backfill"])
def test_a_listed_path_is_restored_once_it_has_been_read(sample, reader):
    drive, copy = (put(sample.folder / name, {"a": "first"}) for name in ("drive", "copy"))
    manifest = sample.folder / "manifest.sha1"
    manifest.write_text("".join(f"{digest('first')}  {top / 'a'}\n" for top in (copy, drive)))
    sample.catalog.load(manifest)
    getattr(sample.catalog, reader)(copy, drive)
    rot(drive / "a")
    sample.catalog.audit(drive)
    assert [one.outcome for one in sample.catalog.repair(drive, copy)] == ["restored"]


@pytest.mark.parametrize("is_quickly_audited", [False, True])
def test_bytes_that_changed_since_the_audit_stay_although_the_time_is_the_same(
    sample, is_quickly_audited
):
    own = two_drives(sample)
    rot(own.drive / "a")
    own.catalog.audit()
    overwrite(own.drive / "a", "my work")
    if is_quickly_audited:
        own.catalog.audit(quick=True)
    assert repaired(own) == repaired(own, own.drive / "a") == {"drive/a": "refused"}
    assert (own.drive / "a").read_text() == "my work"
    own.catalog.audit()
    assert repaired(own) == {"drive/a": "restored"}


def test_damage_stays_repairable_after_a_repair_that_found_no_copy(own):
    rot(own.drive / "a")
    own.catalog.audit()
    (own.copy / "a").unlink()
    assert repaired(own) == {"drive/a": "no-good-copy"}
    put(own.copy, FILES)
    assert repaired(own) == {"drive/a": "restored"}


def test_a_check_that_did_not_record_what_it_found_is_to_be_repeated(own):
    rot(own.drive / "a")
    own.catalog.audit()
    with closing(open_store(own.sample.location)) as store, store.db.writing():
        store.db.run("UPDATE location SET found = NULL")
    (repair,) = own.catalog.repair()
    assert (repair.outcome, "audit it again" in repair.reason) == ("refused", True)


@pytest.mark.parametrize("damage", [rot, os.unlink])
def test_payload_that_was_written_after_the_audit_stays(own, damage):
    own.catalog.load(make_bag(own.folder / "bag", {"a": "first"}))
    damage(payload := own.folder / "bag/data/a")
    own.catalog.audit()
    payload.write_text("my work")
    assert repaired(own) == repaired(own) == {"bag/data/a": "refused"}
    assert payload.read_text() == "my work"


def test_payload_is_not_restored_against_its_manifest(own):
    bag = make_bag(own.drive / "bag", {"a": "first"})
    own.catalog.load(own.drive)
    shutil.rmtree(bag)
    (make_bag(bag, {"a": "revised", "b": "other"}) / "data/a").unlink()
    own.catalog.audit()
    tag_files = "bag-info.txt", "manifest-md5.txt", "tagmanifest-md5.txt"
    edited = {f"drive/bag/{name}": "edited" for name in tag_files}
    assert repaired(own) == {"drive/bag/data/a": "refused", **edited}


def test_payload_that_its_manifest_fails_is_not_called_intact(own):
    bag = make_bag(own.folder / "bag", algorithms=["md5", "sha384"])
    manifest, right = bag / "manifest-sha384.txt", digest_by("sha384", PAYLOAD["a.txt"])
    manifest.write_text(manifest.read_text().replace(right, "0" * 96))
    for tag_manifest in bag.glob("tagmanifest-*"):
        tag_manifest.unlink()
    own.catalog.load(bag)
    own.catalog.audit()
    assert repaired(own) == {"bag/data/a.txt": "refused"}
    assert own.catalog.report().results["corrupt"] == 1


def test_a_copy_is_read_from_its_medium(sqlite_sample):
    catalog, files = sqlite_sample.catalog, {"a": "what only the cache has right"}
    with mounted_disk(sqlite_sample.folder) as disk:
        drive, copy = put(sqlite_sample.folder / "drive", files), put(disk.path / "copy", files)
        catalog.load(drive, copy)
        rot(drive / "a")
        catalog.audit()
        (copy / "a").read_bytes()
        disk.damage(files["a"].encode())
        assert (copy / "a").read_text() == files["a"]
        assert [one.outcome for one in catalog.repair(drive)] == ["no-good-copy"]


@pytest.mark.parametrize("damage", [rot, os.unlink])
def test_holes_survive(own, damage):
    for folder in own.drive, own.copy:
        with (folder / "sparse").open("wb") as stream:
            stream.seek(3_000_000)
            stream.write(b"data")
            stream.truncate(8_000_000)
    own.catalog.load(own.drive, own.copy)
    damage(own.drive / "sparse")
    own.catalog.audit()
    assert repaired(own) == {"drive/sparse": "restored"}
    assert (own.drive / "sparse").stat().st_blocks == (own.copy / "sparse").stat().st_blocks < 100
    assert own.catalog.audit().passed


def test_a_full_disk_leaves_the_damaged_file_and_nothing_else(own, monkeypatch):
    def full(path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    rot(own.drive / "a")
    own.catalog.audit()
    before = tree(own.drive)
    monkeypatch.setattr(restoring, "sync", full)
    (repair,) = own.catalog.repair()
    assert (repair.outcome, tree(own.drive)) == ("failed", before)
    assert "space" in repair.reason


def test_a_disk_without_hard_links_is_repaired_too(own, monkeypatch):
    def refuse(*given, **options):
        raise OSError(errno.EPERM, "no links")

    damaged = rot(own.drive / "a")
    (own.drive / "c").unlink()
    own.catalog.audit()
    monkeypatch.setattr(os, "link", refuse)
    own.catalog.repair()
    assert tree(own.drive) == tree(own.copy) | {f".a.1{SET_ASIDE}": damaged}


@pytest.mark.parametrize("is_last_moment", [False, True])
def test_a_link_does_not_lead_a_write_out_of_the_folder(own, monkeypatch, is_last_moment):
    outside = put(own.folder / "outside", {"deep/other": "x"})
    target = own.drive / "sub/deep/b"
    target.unlink()
    own.catalog.audit()

    def swap():
        (own.drive / "sub").rename(own.drive / "old")
        (own.drive / "sub").symlink_to(outside)

    if is_last_moment:
        opened = OpenFolder.opened
        monkeypatch.setattr(OpenFolder, "opened", lambda *given: (swap(), opened(*given))[1])
    else:
        swap()
    assert repaired(own, target) == {"drive/sub/deep/b": "failed" if is_last_moment else "refused"}
    assert tree(outside) == {"deep/other": b"x"}


def test_a_link_in_the_place_of_the_file_is_left_alone(own):
    (own.drive / "a").unlink()
    own.catalog.audit()
    (own.drive / "a").symlink_to(own.folder / "elsewhere")
    assert repaired(own) == {"drive/a": "refused"}
    assert not (own.folder / "elsewhere").exists()


def test_urls_give_no_right_to_read_or_write_outside_the_loaded_folders(own):
    outside = put(own.folder / "outside", {"private": "private"})
    leak, plant = own.drive / "leak", outside / "plant"
    own.sample.load(entry(1, leak.as_uri(), (outside / "private").as_uri(), sha1=digest("private")))
    urls = (path.as_uri() for path in (own.drive / "a", own.copy / "a", plant))
    own.catalog.set(f"urls={' '.join(urls)}", where=["name=a"])
    own.catalog.audit(own.drive, outside)
    assert repaired(own) == {"drive/leak": "refused"}
    assert repaired(own, leak) == {"drive/leak": "no-good-copy"}
    assert "Left out 1 damaged location outside" in own.sample.notices
    assert not leak.exists()
    assert not plant.exists()
    with pytest.raises(NotFoundError):
        own.catalog.repair(own.folder / "mistyped")


def test_a_url_cannot_have_another_file_overwritten(own):
    urls = (own.copy / "a").as_uri(), (own.drive / "c").as_uri()
    own.catalog.set(f"urls={' '.join(urls)}", where=["name=a"])
    own.catalog.audit()
    assert repaired(own) == {"drive/c": "refused", "copy/c": "differs"}
    assert (own.drive / "c").read_text() == "third"


def test_an_emptied_folder_is_filled_only_on_request(own):
    shutil.rmtree(own.drive)
    own.drive.mkdir()
    own.catalog.audit()
    assert repaired(own) == {"drive": "offline"}
    own.drive.rmdir()
    assert repaired(own, "drive", into_empty=True) == {"drive": "offline"}
    own.drive.mkdir()
    with pytest.raises(UsageError, match="name"):
        repaired(own, into_empty=True)
    assert set(repaired(own, "drive", into_empty=True).values()) == {"restored"}
    assert tree(own.drive) == tree(own.copy)


@pytest.mark.parametrize("is_decoded", [False, True])
def test_a_record_of_a_web_archive_is_a_copy(sqlite_sample, is_decoded):
    catalog, drive = sqlite_sample.catalog, put(sqlite_sample.folder / "drive", {"other": "x"})
    sent = gzip.compress(b"the page" * 100)
    body = gzip.decompress(sent) if is_decoded else sent
    head = f"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: {len(sent)}\r\n\r\n"
    block = head.encode() + sent
    record = "WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: http://a.example/\r\n"
    record += f"Content-Length: {len(block)}\r\n\r\n"
    first = capture("http://b.example/", b"another")
    (drive / "crawl.warc").write_bytes(first + record.encode() + block + b"\r\n\r\n")
    (drive / "page").write_bytes(body)
    catalog.load(drive)
    catalog.load(scan(drive / "crawl.warc"))
    (drive / "page").unlink()
    catalog.audit()
    (repair,) = catalog.repair()
    assert (repair.source.offset, (drive / "page").read_bytes()) == (len(first), body)
