"""Listing and finding the files of a drive, and what a file's page knows."""

import json

from benchmarks import workload
from filemend import Observation
from tests.support.samples import pdf
from tests.support.site_world import ident

CONTENTS = {
    "minutes/Réunion 1998.pdf": pdf(1),
    "backup/copy.pdf": pdf(1),
    "minutes/=cmd|calc.txt": b"A formula.\n",
    "scans/large.bin": bytes(20_000),
}


def names(page, within="#files"):
    return sorted(page.texts(f"{within} th a"))


def test_a_files_page_has_its_name_its_checks_and_its_optional_values(world, visitor):
    drive = world.drive(CONTENTS)
    world.catalog.audit(drive / "backup")
    page = visitor.get("/search", q="copy.pdf")
    assert page.text("h1") in ("copy.pdf", "Réunion 1998.pdf")
    checked, unchecked = sorted(page.texts("#locations tbody tr"))
    assert checked.startswith(f"{drive}/backup/copy.pdf intact 20")
    assert unchecked.endswith(" not checked yet")

    world.catalog.load([Observation(sha1="1" * 40, sha512="ab" * 64, puid="fmt/18")])
    assert f"sha512 {'ab' * 64} PRONOM id fmt/18" in visitor.get("/search", q="AB" * 64).text()


def test_a_files_page_shows_what_waits_and_the_rows_that_were_refused(world, visitor):
    world.load(range(3))
    other = json.loads(workload.row_line(0)) | {"size_bytes": 5}
    refusing = world.mend([0], json.dumps(other) + "\n")
    waiting = world.mend([1], submit=True)

    page = visitor.get(f"/file/{ident(0)}")
    rows = sorted(page.texts("#rejects tbody tr"))
    assert [f"job {refusing}" in row for row in rows] == [True, True]
    assert "line 1 rows for one file disagree on its size" in rows[0]
    assert f".json, line 2 (file {ident(0)} )" in rows[0]
    assert not page.texts("#waiting")
    assert f"job {waiting}" in visitor.get(f"/file/{ident(1)}").text("#waiting")
    assert not visitor.get(f"/file/{ident(2)}").texts("#waiting, #rejects, #unsearched")


def test_the_rejects_that_are_kept_are_the_first_of_the_input(world, visitor):
    world.load(range(1))
    job = world.mend(range(1, 70_000))
    assert [reject.line for reject in world.catalog.rejects(job)] == list(range(1, 1001))
    second = visitor.get(f"/job/{job}/rejects").follow("a[rel=next]")
    assert second.text(".place").endswith("line 51")


def test_more_edits_than_rows_are_explained(world, visitor):
    world.load(range(1), {"ident": "a" * 26, "sha1": workload.sha1_of(0)})
    assert "counts files" in visitor.get(f"/job/{world.mend([0])}").text("#rows-and-edits")


def test_a_files_page_says_where_its_type_came_from_and_when_it_was_captured(world, visitor):
    capture = "20170922010835/http://example.org/a.pdf"
    record = {"ident": ident(0), "sha1": "1" * 40, "mimetype": "text/csv", "captures": [capture]}
    world.load([], record)
    assert visitor.get(f"/file/{ident(0)}").text("#type-source") == "(only claimed)"
    world.edit(0, mimetype="text/html", captures=())
    world.edit(0, size=7, type_source=None)
    page = visitor.get(f"/file/{ident(0)}")
    assert page.text("#type-source") == "(set by an editor)"
    assert page.text("#captures dl") == "2017-09-22 01:08:35 UTC http://example.org/a.pdf"
