"""Every job keeps a file's locations in step with the rest of it."""

import os
from datetime import UTC, datetime

import pytest

from filemend import Catalog, JobOptions, Location, UsageError
from filemend._model.claim import Claim
from filemend._model.location import LocationFilter, Root
from tests.support.api import serving
from tests.support.archives import pdf
from tests.support.catalogs import digest, entry, ident, outcomes
from tests.support.crawl import Crawl
from tests.support.folders import paths, put


def test_a_folder_is_loaded_file_by_file_and_a_rerun_changes_nothing(sample):
    odd = "odd\n\udcff %41.txt"
    drive = put(sample.folder / "drive", {"a": "x", f"sub/{odd}": "x", "b.tmp": "y", "tmp/c": "z"})
    Crawl(drive / "crawl.warc.gz").add("http://a.org/", pdf(1))
    (drive / "broken").symlink_to("nowhere")
    os.utime(drive / "a", (0, 1e9))
    result = sample.filemend("load", "drive", "--exclude", "*.tmp", "--exclude", "tmp/")
    assert "broken: skipped, as it is a broken link" in result.stderr
    assert outcomes(sample.catalog.job(1)) == {"insert": 2, "exists": 1}
    first, second = sample.catalog.locations(digest("x"))
    assert (first.path, second.path) == (str(drive / "a"), str(drive / "sub" / odd))
    assert datetime.fromisoformat(first.modified) == datetime.fromtimestamp(1e9, UTC)
    assert sample.catalog._store.volumes.roots() == [
        Root(str(drive), exclude=("*.tmp", "tmp/"), volume=1)
    ]
    (added,) = sample.filemend.json("history", digest("x"))
    assert added["added_locations"][1]["path"].endswith(r"odd\n\xff %41.txt")
    assert sample.catalog.load(drive, exclude=["*.tmp", "tmp"]).edits == 0
    sample.catalog.undo(1)
    sample.catalog.undo(2)
    assert sample.catalog._store.volumes.roots() == []


def test_copies_and_their_urls_have_no_cap(sqlite_sample):
    catalog = sqlite_sample.catalog
    drive = put(sqlite_sample.folder / "drive", dict.fromkeys(map(str, range(1002)), "x"))
    assert outcomes(catalog.load(drive)) == {"insert": 1, "exists": 1001}
    put(drive, {"more": "x"})
    job = catalog.load(drive)
    assert outcomes(job) == {"update": 1, "exists": 1002}
    assert job.changes == {"urls": 1, "locations": 1}
    assert len(catalog.get(digest("x")).urls) == 1003
    assert len(catalog.locations(digest("x"))) == 1003
    catalog.undo(job.id)
    assert len(catalog.locations(digest("x"))) == 1002


def test_locations_wait_for_review_and_follow_undo(sample):
    catalog, drive = sample.catalog, put(sample.folder / "drive", {"a": "x"})
    dry = catalog.load(drive, options=JobOptions(dry_run=True))
    assert dry.forecast.examples[0]["added_locations"][0].path == str(drive / "a")
    catalog.load(drive)
    file = catalog.get(digest("x")).ident
    put(drive, {"b": "x"})
    job = catalog.load(drive, options=JobOptions(submit=True))
    assert paths(catalog, file, drive) == ["a"]
    catalog.accept(job.id)
    assert paths(catalog, file, drive) == ["a", "b"]
    assert outcomes(catalog.undo(1)) == {"kept": 1}
    catalog.undo(job.id)
    assert paths(catalog, file, drive) == ["a"]
    held, editgroup = catalog.locations(file), catalog.history(file)[-1].editgroup.ident
    deletion = catalog.undo(editgroup)
    assert catalog.locations(file) == []
    catalog.undo(deletion.id)
    assert catalog.locations(file) == held


def test_a_local_or_s3_url_is_a_location(sample):
    sample.load(entry(1, "file:///a%20b", "https://a.org/", "s3://bucket/c%3F"))
    a, c, d = (Location(path=path, has_url=True) for path in ("/a b", "s3://bucket/c?", "/d"))
    assert sample.catalog.locations(ident(1)) == [a, c]
    job = sample.catalog.set("urls=file://localhost/a%20b file:///d", all=True)
    assert sample.catalog.locations(ident(1)) == [a, d]
    (change,) = sample.catalog.changes(job.id, field="locations")
    assert change.removed_locations == (c,)


def test_a_merge_moves_locations_to_the_survivor_and_its_undo_moves_them_back(sample):
    catalog = sample.catalog
    sample.load(entry(2, "file:///b", "file:///both", sha1=digest(1)))
    sample.load(entry(1, "file:///a", "file:///both"))
    before = [catalog.locations(ident(number)) for number in (1, 2)]
    job = catalog.clean_duplicates()
    assert (paths(catalog, ident(1)), paths(catalog, ident(2))) == (["a", "b", "both"], [])
    catalog.undo(job.id)
    assert [catalog.locations(ident(number)) for number in (1, 2)] == before


@pytest.mark.parametrize("edits_survivor", [False, True])
def test_a_merge_through_the_api_moves_them_too(location, edits_survivor):
    with serving(location) as served:
        catalog, admin = served.catalog, served.admin
        catalog.load([entry(1, "file:///a"), entry(2, "file:///b")])
        editgroup = admin.open()
        admin.put(editgroup, ident(2), {"redirect": ident(1)})
        if edits_survivor:
            admin.put(editgroup, ident(1), {"urls": [{"url": "file:///a", "rel": "file"}]})
        admin.call("POST", f"/editgroup/{editgroup}/accept")
        assert (paths(catalog, ident(1)), catalog.verify()) == (["a", "b"], [])
        catalog.undo(editgroup)
        assert [paths(catalog, ident(number)) for number in (1, 2)] == [["a"], ["b"]]
        assert catalog.verify() == []


def test_a_backfill_adds_every_place_where_it_read_a_file_that_it_mends(sample):
    sample.load(entry(7))
    drive = put(sample.folder / "drive", {"a": "7", "b": "7"})
    crawl = Crawl(drive / "crawl.warc.gz")
    crawl.add("http://a.org/", b"7")
    job = sample.catalog.backfill(drive)
    assert outcomes(job) == {"update": 1, "skip-existing-complete": 2}
    found = sample.catalog.locations(ident(7))
    assert [one.offset for one in found] == [None, None, int(crawl.rows[0]["V"])]
    assert all(one.modified for one in found)
    assert sample.catalog.backfill(drive).edits == 0
    sample.catalog.undo(job.id)
    assert sample.catalog.locations(ident(7)) == []


def test_an_owners_id_is_a_location_with_or_without_a_path(sample):
    catalog, row = sample.catalog, {"sha1hex": digest(1), "sniffer": None, "partial": True}
    catalog.load([row | {"urls": [], "path": "/a"}])
    rows = [row | {"urls": [], "id": "1", "path": "/a"}, row | {"urls": [], "id": "2\0"}]
    assert outcomes(catalog.load(rows)) == {"update": 2}
    claimed = Location(id="2\0", claim=Claim(sha1=digest(1)))
    assert catalog.locations(digest(1)) == [Location(path="/a", id="1"), claimed]
    assert catalog.load(rows, [row | {"urls": [], "path": "/a"}]).edits == 0
    assert selected(catalog, id="1") == ["/a"]


def selected(catalog, order="path", **conditions):
    steps = catalog._store.locations.select(LocationFilter(**conditions), order=order)
    return [one.path for step in steps for one in step]


def test_locations_are_found_by_folder_and_by_name(sample):
    long = "/a/" + "é" * 3000
    names = ["/a", "/a b/c", "/a/C", f"{long}/1", f"{long}x/2", "/a0"]
    sample.load(entry(1, *(f"file://{name}" for name in names)))
    assert selected(sample.catalog, under="/a") == ["/a", "/a/C", f"{long}/1", f"{long}x/2"]
    assert selected(sample.catalog, under=long) == [f"{long}/1"]
    assert selected(sample.catalog, name="c") == ["/a/C", "/a b/c"]
    due = selected(sample.catalog, "age", under="/", checked_before="2000-01-01T00:00:00Z")
    assert sorted(due) == sorted(names)


def test_exclude_needs_a_folder(tmp_path):
    with Catalog(tmp_path / "c.db", create=True) as catalog, pytest.raises(UsageError):
        catalog.load([entry(1)], exclude=["*"])


def test_duplicates_share_out_their_copies_instead_of_each_taking_all(sample):
    drive = put(sample.folder / "drive", dict.fromkeys("abc", "x"))
    linked = {"urls": [{"url": (drive / "b").as_uri(), "rel": "file"}]}
    sample.catalog.load(
        [{"ident": ident(n), "sha1": digest("x"), **(linked if n == 2 else {})} for n in (1, 2, 3)]
    )
    sample.catalog.backfill(drive)
    held = [[one.path for one in sample.catalog.locations(ident(n))] for n in (1, 2, 3)]
    assert sorted(path for some in held for path in some) == [str(drive / name) for name in "abc"]
    assert str(drive / "b") in held[1]


def test_what_a_load_left_out_stays_out_until_a_load_says_otherwise(sqlite_sample):
    catalog = sqlite_sample.catalog
    files = {"a": "a", "b.tmp": "b", "sub/c.tmp": "c", "sub/private/d": "d"}
    drive = put(sqlite_sample.folder / "drive", files)
    catalog.load(drive, exclude=["*.tmp", "sub/private"])
    assert catalog.load(drive).edits == catalog.load(drive / "sub").edits == 0
    assert "Leaving out *.tmp, private, as the last load did." in sqlite_sample.notices
    assert catalog.audit().passed
    assert catalog.load(drive, exclude=["private"]).edits == 2
    assert catalog.load(drive, exclude=[""]).edits == 1
    assert catalog.load(drive).counts == {"total": 4, "exists": 4}
