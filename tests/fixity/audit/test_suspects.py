"""Damage that has changed a file's time, and listings that are wrong."""

import os
import random
import shutil
from time import time_ns

import pytest

from tests.support.catalogs import digest, entry

USUAL = "edited,missing,moved,new"
NOISE = random.Random(2).randbytes(2000)
SECOND = 10**9
TIME = 1_577_872_801 * SECOND + 563_117_837


def pdf(text):
    return f"%PDF-1.4\n1 0 obj\n({text * 300})\nendobj\nstartxref\n9\n%%EOF\n"


def set_time(drive, name, time):
    os.utime(drive.path / name, ns=(time, time))


def kinds(drive, *sources, **options):
    drive.findings(*sources, **options)
    return {os.path.relpath(one.path, drive.path): one.kind for one in drive.found}


@pytest.mark.parametrize("time", [TIME // SECOND, TIME // SECOND + 1, TIME // SECOND - 3601])
def test_rot_under_a_rounded_or_shifted_time_is_corrupt(sqlite_drive, time):
    drive = sqlite_drive
    drive.put({"rots": "rots", "same": "same", "wanders": "wanders"})
    for name in "rots", "same", "wanders":
        set_time(drive, name, TIME)
    drive.catalog.load(drive.path)
    for name in "rots", "same", "wanders":
        set_time(drive, name, time * SECOND)
    assert kinds(drive, quick=True) == {}
    drive.rot("rots")
    drive.rot("wanders")
    (drive.path / "sub").mkdir()
    (drive.path / "wanders").rename(drive.path / "sub/wanders")
    drive.findings()
    assert [one.kind for one in drive.found] == ["corrupt", "moved", "corrupt"]


def test_an_edit_that_its_time_cannot_show_is_neither_repaired_nor_accepted(sqlite_drive):
    drive = sqlite_drive
    drive.put({"a": "draft", "b": "draft"})
    time = (drive.path / "a").stat().st_mtime_ns
    drive.catalog.load(drive.path)
    drive.put({"a": "draft, and more"})
    set_time(drive, "a", time // SECOND * SECOND)
    assert kinds(drive, accept=USUAL) == {"a": "suspect"}
    drive.catalog.repair()
    assert (drive.path / "a").read_text() == "draft, and more"


def test_rot_that_is_copied_with_a_new_time_is_still_corrupt(sqlite_drive):
    drive = sqlite_drive
    drive.load({"a": "text"})
    drive.rot("a")
    drive.findings()
    set_time(drive, "a", TIME)
    for _ in range(2):
        assert (kinds(drive, accept=USUAL), drive.audit.accepted) == ({"a": "corrupt"}, 0)


@pytest.mark.parametrize("quick", [False, True])
def test_damage_with_a_new_time_is_accepted_only_by_name(sqlite_drive, quick):
    drive = sqlite_drive
    drive.load({name: pdf(name) for name in ("cut", "empty", "noise", "revised", "zeros")})
    changes = {"cut": pdf("cut")[:200], "empty": "", "revised": pdf("new"), "zeros": "\0" * 900}
    for name, text in changes.items():
        drive.edit(name, text)
    (drive.path / "noise").write_bytes(NOISE)
    suspects = dict.fromkeys(("cut", "empty", "noise", "zeros"), "suspect")
    assert kinds(drive, accept=USUAL, quick=quick) == suspects | {"revised": "edited"}
    assert (drive.audit.accepted, drive.audit.passed) == (1, False)
    assert kinds(drive, accept="suspect") == suspects
    assert drive.audit.passed


@pytest.mark.parametrize("name", ["x.pdf.locked", "x.crypt", "locked-x.pdf", "8F3A.locky"])
def test_a_file_that_is_encrypted_under_another_name_is_suspect(sqlite_drive, name):
    drive = sqlite_drive
    drive.load({"x.pdf": pdf("x"), "draft.txt": "draft", "kept": "kept"})
    (drive.path / "x.pdf").unlink()
    (drive.path / "draft.txt").unlink()
    (drive.path / name).write_bytes(NOISE[: len(pdf("x")) + 16])
    (drive.path / "key").write_bytes(NOISE)
    found = kinds(drive, accept=USUAL)
    assert found == {"x.pdf": "suspect", name: "suspect", "draft.txt": "missing", "key": "new"}
    assert [one.result for one in drive.catalog.locations(digest(pdf("x")))] == ["missing"]


def test_a_wrong_size_in_a_listing_is_no_damage_and_can_be_put_right(drive):
    drive.put({"a": "seven b"})
    (listing := drive.path.parent / "list.csv").write_text(
        f"path,size,sha1\n{drive.path}/a,1,{digest('seven b')}\n"
    )
    drive.catalog.load(listing)
    assert kinds(drive) == kinds(drive, quick=True) == {"a": "wrong-size"}
    drive.findings(accept="wrong-size")
    assert (drive.audit.passed, drive.catalog.get(digest("seven b")).size) == (True, 7)
    job = drive.audit.job
    assert kinds(drive) == {}
    drive.catalog.undo(job.id)
    assert drive.catalog.get(digest("seven b")).size == 1


def test_a_location_without_a_digest_is_no_pass_and_stays_due(sqlite_drive):
    drive = sqlite_drive
    drive.load({"a": "a"})
    shutil.copy(drive.path / "a", drive.path / "b")
    drive.sample.load(entry(1, (drive.path / "b").as_uri(), sha1=None))
    for _ in range(2):
        drive.findings(older_than="1d")
        assert (drive.audit.counts.get("unverified"), drive.audit.passed) == (1, False)


def test_an_encrypted_file_is_suspect_although_its_old_path_is_not_due(sqlite_drive):
    drive = sqlite_drive
    drive.load({"x.pdf": pdf("x"), "kept": "kept"})
    drive.findings()
    (drive.path / "x.pdf").unlink()
    (drive.path / "x.pdf.id-7.locked").write_bytes(NOISE)
    assert kinds(drive, accept=USUAL, older_than="30d") == {"x.pdf.id-7.locked": "suspect"}


@pytest.mark.parametrize("name", ["x.pdf.locked", "x.locked"])
def test_a_slice_too_sees_that_a_missing_file_was_encrypted(sqlite_drive, name):
    drive = sqlite_drive
    drive.load({"a.pdf": pdf("a"), "x.pdf": pdf("x"), "kept": "kept"})
    drive.catalog.audit(drive.path / "kept")
    (drive.path / "a.pdf").unlink()
    (drive.path / "x.pdf").unlink()
    (drive.path / name).write_bytes(NOISE[: len(pdf("x")) + 16])
    assert kinds(drive, budget=2, accept=USUAL) == {"a.pdf": "missing", "x.pdf": "suspect"}
    assert not drive.audit.passed


def test_what_ransomware_has_left_is_suspect_beside_the_restored_file(sqlite_drive):
    drive = sqlite_drive
    drive.load({"x.pdf": pdf("x")})
    (drive.path / "x.pdf.locked").write_bytes(NOISE[: len(pdf("x")) + 16])
    (drive.path / "x.pdf.sig").write_bytes(NOISE[:100])
    assert kinds(drive, accept=USUAL) == {"x.pdf.locked": "suspect", "x.pdf.sig": "new"}


def test_an_edit_that_was_found_before_a_move_is_not_damage_after_it(sqlite_drive):
    drive = sqlite_drive
    drive.load({name: name for name in "abcde"})
    drive.edit("a", "my work")
    drive.edit("b", "my work too")
    assert kinds(drive) == {"a": "edited", "b": "edited"}
    drive.path = shutil.copytree(drive.path, drive.path.with_name("nas"))
    drive.rot("b")
    drive.catalog.move_volume("drive", drive.path)
    assert kinds(drive) == kinds(drive) == {"a": "edited", "b": "corrupt"}


def test_a_loss_that_a_quick_audit_has_seen_stays_open(sqlite_drive):
    drive = sqlite_drive
    drive.load({name: name for name in "abcde"})
    drive.edit("a", "")
    drive.edit("b", "b")
    (drive.path / "c").unlink()
    assert kinds(drive, quick=True) == {"a": "suspect", "b": "edited", "c": "missing"}
    assert "2 findings are open" in drive.catalog.health().verdict


def test_what_is_written_between_a_move_and_its_first_check_is_not_repaired_unasked(sqlite_drive):
    drive = sqlite_drive
    drive.load({"edited": "draft", "spoiled": "text", **{str(n): str(n) for n in range(5)}})
    drive.catalog.replicate("drive", drive.path.parent / "mirror")
    drive.path = shutil.copytree(drive.path, drive.path.parent / "nas")
    drive.put({"spoiled": "texd"})
    drive.catalog.move_volume("drive", drive.path)
    drive.put({"edited": "draft, and more"})
    set_time(drive, "edited", time_ns())
    assert kinds(drive, accept=USUAL) == {"edited": "suspect", "spoiled": "corrupt"}
    drive.catalog.repair()
    texts = [(drive.path / name).read_text() for name in ("edited", "spoiled")]
    assert texts == ["draft, and more", "text"]
