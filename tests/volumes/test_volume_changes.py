"""`volumes`, and the jobs that rename, move and retire a volume."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import partial
from itertools import count

import pytest
from msgspec.structs import replace

from filemend import Catalog, ConflictError, InputError, JobOptions, NotFoundError, UsageError
from filemend._store.sql.jobs import SqlJobs
from filemend._tasks.undo import preview_undo
from tests.support.buckets import bucket  # noqa: F401 - a fixture
from tests.support.disks import mounted
from tests.support.folders import put, rot
from tests.support.volumes import collection, states, volume

LATER = 1_700_000_000.5


@pytest.fixture
def drive(catalog, tmp_path):
    catalog.load(collection(tmp_path / "drive"))
    return tmp_path / "drive"


def all_paths(catalog, **options):
    return sorted(location.path for _, location in catalog.iter_locations(**options))


def storages(catalog):
    return {one.name: one.storage for one in catalog.volumes()}


@contextmanager
def stopped_at_save(number):
    """Stops a job as a kill would, within the transaction of one of its saves."""
    save, calls = SqlJobs.save, count()

    def saving(self, *arguments):
        with self._db.writing():
            save(self, *arguments)
            if next(calls) >= number:
                raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SqlJobs, "save", saving)
        with pytest.raises(KeyboardInterrupt):
            yield


def test_the_commands_take_a_volume_through_its_life(on_each_back_end, tmp_path):
    filemend = on_each_back_end
    drive = collection(tmp_path / "drive")
    filemend("load", "drive")
    assert "12 never checked" in filemend("volumes").stdout
    rot(drive / "part0/0.txt")
    filemend("audit", status=3)
    (found,) = filemend.json("volumes")
    size = sum(one.stat().st_size for one in drive.rglob("*.txt"))
    assert [found[key] for key in ("files", "bytes", "findings", "unchecked")] == [12, size, 1, 0]
    assert found["oldest_check"]

    filemend("volume", "set", "./drive", "--name", "papers", "--removable", "--storage", "nas")
    drive.rename(tmp_path / "moved")
    assert "papers is offline: its folder is not there" in filemend("volumes").stdout
    assert "filemend audit" in filemend("volume", "move", "papers", "moved").stdout
    (found,) = filemend.json("volumes")
    keys = "state", "storage", "is_removable", "findings", "unchecked", "oldest_check"
    assert [found[key] for key in keys] == ["online", "nas", True, 1, 12, None]

    assert "12 files with no copy" in filemend("volume", "retire", "papers").stdout
    assert len(filemend.lines("export", "--where", "job=4", "--where", "copies=0")) == 12
    assert filemend.json("volumes") == []
    assert filemend.json("volumes", "--retired")[0]["state"] == "retired"
    filemend("undo", "2..4")
    (found,) = filemend.json("volumes")
    assert [found[key] for key in ("name", "address", "files")] == ["drive", str(drive), 12]
    filemend("verify")


@pytest.mark.parametrize("name", ["", "a/b", "..", " a", "-a", "a and size=1", "a*", "a\n"])
def test_a_name_that_could_be_misread_is_refused(catalog, drive, name):
    with pytest.raises(UsageError, match="Choose a name"):
        catalog.set_volume("drive", name=name)


def test_a_name_is_of_one_volume(catalog, drive, tmp_path):
    catalog.load(collection(tmp_path / "other", "two"))
    with pytest.raises(ConflictError, match="has the name other"):
        catalog.set_volume(drive, name="other")
    with pytest.raises(NotFoundError, match="no volume"):
        catalog.set_volume("absent", removable=True)
    assert len(catalog.jobs()) == 2


def test_volumes_on_one_file_system_never_get_different_storages(catalog, drive, tmp_path):
    catalog.load(collection(tmp_path / "second"))
    unlabelled = volume(catalog, "drive").storage
    job = catalog.set_volume("drive", storage="nas")
    catalog.load(collection(tmp_path / "third"))
    assert set(storages(catalog).values()) == {"nas"}
    undo = catalog.undo(job.id)
    assert set(storages(catalog).values()) == {unlabelled}
    catalog.undo(undo.id)
    assert set(storages(catalog).values()) == {"nas"}
    catalog.set_volume("third", storage="")
    assert set(storages(catalog).values()) == {unlabelled}


def test_an_undo_waits_for_that_of_a_later_change_of_the_same_field(catalog, drive):
    first = catalog.set_volume("drive", name="a")
    second = catalog.set_volume("a", name="b")
    catalog.set_volume("b", removable=True)
    with pytest.raises(ConflictError, match=f"Job {second.id} has changed the name"):
        catalog.undo(first.id)
    assert preview_undo(catalog._store, second.id).notes == ["Volume b: renamed to a."]
    catalog.undo(second.id)
    undo = catalog.undo(first.id)
    assert volume(catalog, "drive").is_removable
    assert catalog.job(first.id).state == "undone"
    catalog.undo(undo.id)
    assert (states(catalog), catalog.job(first.id).state) == ({"a": "online"}, "done")


@pytest.mark.parametrize("options", [JobOptions(submit=True), JobOptions(limit=1)])
def test_a_change_is_neither_submitted_nor_limited(catalog, drive, options):
    with pytest.raises(UsageError, match="whole"):
        catalog.retire_volume("drive", options=options)
    job = catalog.retire_volume("drive")
    with pytest.raises(UsageError, match="whole"):
        catalog.undo(job.id, options=options)
    with pytest.raises(ConflictError, match="Undo all of job"):
        catalog.undo(catalog.changes(job.id)[0].editgroup.ident)
    assert len(catalog.jobs()) == 2


def test_a_move_to_a_copy_with_new_times_makes_all_due_and_drops_the_label(
    catalog, drive, tmp_path
):
    catalog.set_volume("drive", storage="old disk")
    catalog.audit()
    before = catalog.volumes(), all_paths(catalog)
    with mounted(tmp_path / "nas", "tmpfs") as nas:
        collection(nas, time=LATER)
        catalog.move_volume("drive", nas, options=JobOptions(dry_run=True))
        assert catalog.volumes() == before[0]
        job = catalog.move_volume("drive", nas)
        found = volume(catalog, "drive")
        assert (job.edits, found.state, found.unchecked) == (0, "online", 12)
        assert found.storage == f"tmpfs {nas}"
        assert all_paths(catalog) == sorted(map(str, nas.rglob("*.txt")))
    catalog.undo(job.id)
    assert (catalog.volumes(), all_paths(catalog)) == before


def test_a_move_takes_the_same_path_on_a_new_disk(catalog, drive):
    shutil.rmtree(drive)
    with mounted(drive, "tmpfs"):
        collection(drive, time=LATER)
        assert states(catalog) == {"drive": "offline"}
        catalog.move_volume(drive, drive)
        assert states(catalog) == {"drive": "online"}


@pytest.mark.parametrize("path", ["absent", "empty", "other", "above", "above/copy/part0/0.txt"])
def test_a_move_refuses_what_is_not_the_collection(catalog, drive, tmp_path, path):
    (tmp_path / "empty").mkdir()
    put(tmp_path / "other", {"a.txt": "a"})
    shutil.copytree(drive, tmp_path / "above/copy")
    with pytest.raises(InputError):
        catalog.move_volume("drive", tmp_path / path)
    assert len(catalog.jobs()) == 1


@pytest.mark.parametrize(
    ("loaded", "path"),
    [("a/copy", "a/copy"), ("a", "a/copy"), ("a/copy/part0", "a/copy"), ("a", "link")],
)
def test_a_move_refuses_paths_that_another_volume_has(catalog, drive, tmp_path, loaded, path):
    (tmp_path / "link").symlink_to(collection(tmp_path / "a/copy"))
    catalog.load(tmp_path / loaded)
    with pytest.raises(ConflictError, match="listed twice"):
        catalog.move_volume("drive", tmp_path / path)


def test_a_move_refuses_paths_that_a_listing_has_given(catalog, drive, tmp_path):
    copy = collection(tmp_path / "copy")
    catalog.load([{"sha1": "1" * 40, "size": 5, "path": str(copy / "part0/0.txt")}])
    with pytest.raises(ConflictError, match="A listing has given"):
        catalog.move_volume("drive", copy)


def test_a_move_is_not_undone_onto_a_folder_that_was_loaded_since(catalog, drive, tmp_path):
    job = catalog.move_volume("drive", collection(tmp_path / "copy"))
    catalog.load(drive)
    with pytest.raises(ConflictError, match="listed twice"):
        catalog.undo(job.id)


def test_a_volume_within_moves_with_it_and_outlasts_its_retirement(catalog, tmp_path):
    drive, copy = collection(tmp_path / "drive"), collection(tmp_path / "copy")
    with mounted(drive / "inner", "tmpfs") as inner:
        collection(inner, "two")
        catalog.load(drive)
    collection(copy / "inner", "two", time=LATER)
    catalog.move_volume("drive", copy)
    assert states(catalog) == {"drive": "online", "inner": "online"}
    assert all_paths(catalog) == sorted(map(str, copy.rglob("*.txt")))
    assert any("inner" in note for note in catalog.retire_volume("drive").notes)
    assert states(catalog) == {"drive": "retired", "inner": "online"}
    assert catalog.audit().counts["intact"] == 12


def test_an_unfinished_load_keeps_its_volume_as_it_is(catalog, tmp_path):
    drive = collection(tmp_path / "drive")
    with stopped_at_save(2):
        catalog.load(drive)
    with pytest.raises(ConflictError, match="Job 1 has read"):
        catalog.set_volume("drive", name="a")
    with pytest.raises(ConflictError, match="Job 1 has read"):
        catalog.move_volume("drive", collection(tmp_path / "copy"))
    catalog.resume(1)
    assert catalog.set_volume("drive", name="a").state == "done"


def test_retiring_names_the_files_without_a_copy_and_the_disk_loads_again(catalog, drive, tmp_path):
    catalog.load(collection(tmp_path / "copy", count=10))
    rejects = tmp_path / "lost.json"
    trial = catalog.retire_volume("drive", options=JobOptions(dry_run=True, rejects=str(rejects)))
    assert len(rejects.read_text().splitlines()) == 2
    assert f"  {drive}/part2/11.txt" in trial.notes
    assert volume(catalog, "drive").files == 12
    assert catalog.retire_volume("drive").counts["no-copy-left"] == 2
    assert all_paths(catalog) == sorted(map(str, (tmp_path / "copy").rglob("*.txt")))
    assert not any(str(drive) in one.url for file in catalog.files() for one in file.urls)
    with pytest.raises(ConflictError, match="retired already"):
        catalog.retire_volume("drive")
    catalog.load(drive)
    assert states(catalog) == {"copy": "online", "drive": "online"}
    assert volume(catalog, "drive").files == 12


@pytest.mark.parametrize("save", range(5))
def test_a_retirement_and_its_undo_are_resumed_from_any_point(catalog, drive, save):
    before = catalog.volumes()
    for job, change in (2, lambda: catalog.retire_volume("drive")), (3, lambda: catalog.undo(2)):
        with stopped_at_save(save):
            change()
        is_retired = states(catalog) == {"drive": "retired"}
        assert not (is_retired and catalog.job(2).state == "undone")
        assert catalog.resume(job).counts["volume-changed"] == 1
        assert states(catalog) == {"drive": "retired" if job == 2 else "online"}
    assert catalog.volumes() == before


def test_the_iterators_give_all_locations_and_checks_while_the_loop_writes(location, tmp_path):
    with Catalog(location, create=True) as catalog:
        catalog.load(collection(tmp_path / "a"), collection(tmp_path / "b", count=3))
        catalog.audit()
        catalog.audit()
        found = list(catalog.iter_locations())
        assert len(found) == 15
        assert all(catalog.get(one.path).ident == ident for ident, one in found)
        assert len(list(catalog.iter_checks())) == 30
        checks = catalog.iter_checks(where=["volume=b"])
        first = next(checks)
        catalog.set_volume("a", removable=True)
        assert [check.location.volume for _, check in (first, *checks)] == ["b"] * 6


def test_a_volume_moves_to_a_bucket_prefix_and_back(filemend, bucket, tmp_path):  # noqa: F811
    drive = collection(tmp_path / "drive")
    filemend("load", drive)
    filemend("volume", "move", "drive", f"{bucket.url}/papers", status=1)
    for file in drive.rglob("*.txt"):
        bucket.put(f"papers/{file.relative_to(drive)}", file.read_bytes())
    filemend("volume", "move", "drive", f"{bucket.url}/papers/")
    (found,) = filemend.json("volumes")
    assert (found["address"], found["storage"]) == (f"{bucket.url}/papers", bucket.url)
    assert filemend.json("audit")["counts"]["intact"] == 12
    filemend("volume", "move", f"{bucket.url}/papers", drive)
    assert filemend.json("audit")["counts"]["intact"] == 12


def test_addresses_need_not_be_utf_8(filemend, tmp_path):
    old, new = (collection(tmp_path / os.fsdecode(name)) for name in (b"a\xe9", b"b\xe9"))
    filemend("load", old)
    filemend("volume", "move", old, new)
    assert [one["state"] for one in filemend.json("volumes")] == ["online"]
    assert "12 files with no copy" in filemend("volume", "retire", new).stdout
    filemend("undo", "2..3")
    assert "online" in filemend("volumes").stdout


def test_volumes_are_listed_from_a_read_only_catalog(filemend, tmp_path):
    drive = collection(tmp_path / "drive")
    with mounted(tmp_path / "locked", "tmpfs") as locked:
        filemend.env["FILEMEND_CATALOG"] = str(locked / "catalog.db")
        filemend("load", drive)
        subprocess.run(["mount", "-o", "remount,ro", locked], check=True)
        assert [one["state"] for one in filemend.json("volumes")] == ["online"]
        filemend("volume", "retire", "drive", "--dry-run")
        filemend("volume", "retire", "drive", status=1)


def test_a_label_reaches_the_volumes_that_have_no_identity_yet(catalog, drive, tmp_path):
    catalog.load(collection(tmp_path / "second"))
    for one in catalog._store.volumes.loaded():
        catalog._store.volumes.save(replace(one, identity=None))
    job = catalog.set_volume("drive", storage="nas")
    assert storages(catalog) == {"drive": "nas", "second": "nas"}
    catalog.undo(job.id)
    assert storages(catalog) == {"drive": None, "second": None}


def test_a_renamed_folder_is_not_loaded_as_a_second_volume(catalog, drive):
    renamed = drive.rename(drive.with_name("renamed"))
    for options in JobOptions(dry_run=True), JobOptions():
        with pytest.raises(InputError, match="`filemend volume move drive PATH`"):
            catalog.load(renamed, options=options)
    with pytest.raises(InputError, match="renamed is the volume drive"):
        catalog.load(next(one for one in renamed.iterdir() if one.is_dir()))
    catalog.move_volume("drive", renamed)
    assert not catalog.load(renamed).edits
    assert [one.name for one in catalog.volumes()] == ["drive"]


def test_a_mirror_that_differs_takes_the_place_of_its_original_only_by_name(catalog, drive):
    copy = shutil.copytree(drive, drive.with_name("copy"))
    rot(next(one for one in sorted(copy.rglob("*")) if one.is_file()))
    catalog.load(copy)
    shutil.rmtree(drive)
    with pytest.raises(ConflictError, match="has other bytes at 1 path"):
        catalog.retire_volume("drive")
    assert not catalog.audit("copy", quick=True).passed
    catalog.audit("copy", accept="differs")
    catalog.retire_volume("drive")
    assert catalog.audit().passed


@pytest.mark.parametrize("is_resumed", [False, True])
@pytest.mark.parametrize("kind", ["load", "replicate"])
def test_all_is_not_well_while_a_stopped_job_leaves_a_volume_half_done(
    catalog, drive, kind, is_resumed
):
    put(drive, {"more": "more"} if kind == "load" else {})
    run = (
        partial(catalog.load, drive)
        if kind == "load"
        else partial(catalog.replicate, "drive", drive.with_name("copy"))
    )
    with stopped_at_save(2):
        run()
    if kind == "load":
        catalog.load(drive, options=JobOptions(limit=1))
        catalog.load(put(drive / "other", {"new": "new"}))
    else:
        catalog.replicate("drive", "copy", where=["name=none"])
    assert "unfinished" in [one.kind for one in catalog.health().problems]
    catalog.resume(2) if is_resumed else run()
    assert catalog.health().is_well
