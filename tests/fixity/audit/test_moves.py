"""Which absent location an unlisted file is, when there are several copies or spellings."""

import os
import shutil
from unicodedata import normalize

import pytest

from filemend import scan
from tests.support.archives import pdf
from tests.support.crawl import Crawl

COMPOSED, DECOMPOSED = (normalize(form, "café") for form in ("NFC", "NFD"))


@pytest.fixture
def copies(drive):
    """The folders `a` and `b`, each loaded by itself."""
    files = {"x": "one", "k": "kept", COMPOSED: "coffee", f"{COMPOSED}s/menu": "tea"}
    drive.put({f"{top}/{name}": text for top in "ab" for name, text in files.items()})
    drive.catalog.load(drive.path / "a", drive.path / "b")
    return drive


def move(drive, old, new):
    (drive.path / new).parent.mkdir(parents=True, exist_ok=True)
    (drive.path / old).rename(drive.path / new)


def moves(drive):
    return {
        os.path.relpath(one.old_path, drive.path): os.path.relpath(one.path, drive.path)
        for one in drive.found
        if one.verdict == "moved"
    }


def in_slices(drive):
    return {one for _ in range(8) for one in drive.findings(None, budget=1)}


@pytest.mark.parametrize(("lost", "other"), ["ab", "ba"])
@pytest.mark.parametrize("name", ["sub/x", "renamed"])
def test_a_move_in_one_copy_does_not_hide_a_loss_in_the_other(copies, lost, other, name):
    (copies.path / lost / "x").unlink()
    move(copies, f"{other}/x", f"{other}/{name}")
    both = {("missing", f"{lost}/x"), ("moved", f"{other}/{name}")}
    assert copies.findings(copies.path / lost) == [("missing", f"{lost}/x")]
    assert in_slices(copies) == both
    assert set(copies.findings(None)) == both
    assert moves(copies) == {f"{other}/x": f"{other}/{name}"}


def test_of_identical_files_in_one_folder_the_nearest_has_moved(drive):
    drive.load(dict.fromkeys(["a/x", "b/x"], "same"))
    (drive.path / "a/x").unlink()
    move(drive, "b/x", "b/sub/x")
    drive.findings()
    assert moves(drive) == {"b/x": "b/sub/x"}


def test_a_whole_folder_of_namesakes_keeps_its_order(drive):
    drive.load({f"old/{number}/x": "same" for number in range(3)})
    move(drive, "old", "new")
    drive.findings()
    assert moves(drive) == {f"old/{number}/x": f"new/{number}/x" for number in range(3)}


def test_a_file_that_has_moved_and_is_corrupt_is_no_copy(copies):
    move(copies, "a/x", "a/y")
    copies.rot("a/y")
    copies.findings(None)
    assert copies.catalog.report().results["corrupt"] == 1
    (repair,) = copies.catalog.repair()
    assert (repair.outcome, "--accept moved" in repair.reason) == ("refused", True)
    assert not (copies.path / "a/x").exists()


def test_a_respelled_name_in_one_copy_does_not_hide_a_loss_in_the_other(copies):
    move(copies, f"b/{COMPOSED}", f"b/{DECOMPOSED}")
    (copies.path / "a" / COMPOSED).unlink()
    assert copies.findings(copies.path / "a") == [("missing", f"a/{COMPOSED}")]


def test_a_slice_knows_an_edited_file_under_its_other_spelling(copies):
    move(copies, f"a/{COMPOSED}", f"a/{DECOMPOSED}")
    copies.edit(f"a/{DECOMPOSED}", "more coffee")
    assert in_slices(copies) == {("changed", f"a/{DECOMPOSED}")}
    assert [one.outcome for one in copies.catalog.repair()] == ["edited"]


@pytest.mark.parametrize("respelled", ["a", "b"])
def test_repair_reads_and_writes_names_as_the_disk_spells_them(copies, respelled):
    for ending in "", "s":
        move(copies, f"{respelled}/{COMPOSED}{ending}", f"{respelled}/{DECOMPOSED}{ending}")
    name = DECOMPOSED if respelled == "a" else COMPOSED
    copies.rot(f"a/{name}")
    (copies.path / f"a/{name}s/menu").unlink()
    copies.findings(None)
    assert [one.outcome for one in copies.catalog.repair()] == ["restored"] * 2
    assert copies.findings(None) == []


def test_loading_again_adds_no_location_for_another_spelling(copies):
    move(copies, f"a/{COMPOSED}", f"a/{DECOMPOSED}")
    assert copies.catalog.load(copies.path / "a").counts == {"total": 4, "exists": 4}


@pytest.mark.parametrize("new", ["renamed.warc.gz", "sub/w.warc.gz"])
@pytest.mark.parametrize("budget", [None, 1])
def test_the_records_of_an_archive_move_with_it(sqlite_drive, new, budget):
    drive = sqlite_drive
    Crawl(drive.path / "w.warc.gz").add("http://a.org/", pdf(1))
    drive.load({"k": "kept"})
    drive.catalog.load(scan(drive.path / "w.warc.gz"))
    move(drive, "w.warc.gz", new)
    found = [one for _ in range(3) for one in drive.findings(None, budget=budget)]
    assert set(found) == {("moved", new)}
    drive.findings(None, accept=["moved"])
    assert (drive.findings(None), drive.audit.counts["intact"]) == ([], 3)


def test_the_records_of_a_lost_archive_have_not_moved_to_its_listed_copy(sqlite_drive):
    drive = sqlite_drive
    Crawl(drive.path / "a/w.warc.gz").add("http://a.org/", pdf(1))
    shutil.copytree(drive.path / "a", drive.path / "b")
    drive.catalog.load(drive.path)
    drive.catalog.load(scan(drive.path / "a"))
    (drive.path / "a/w.warc.gz").unlink()
    assert drive.findings() == [("missing", "a/w.warc.gz")] * 2


def test_a_quick_audit_names_a_moved_file_once(drive):
    drive.load({"a": "text", "kept": "kept"})
    (drive.path / "a").rename(drive.path / "b")
    for _ in range(2):
        assert drive.findings(quick=True) == [("moved", "b")]
        assert not [one for one in drive.audit.notes if "Still" in one]
    drive.findings(accept="moved", from_audit=1)
    assert drive.audit.job.description == "Accept what audit 1 found: moved."
