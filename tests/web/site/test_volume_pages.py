"""Volumes, their folders, and the locations behind their figures."""

import os
import re
from unicodedata import normalize

from filemend import Observation
from tests.support.folders import put, rot
from tests.support.server import reading

DAY = 86_400_000_000


def rows(page, selector):
    return [text for one in page.pages() for text in one.texts(f"{selector} th a")]


def walk(visitor, page, above=""):
    """The path of every location, by the links alone."""
    for one in page.pages():
        for link in one.soup.select(".folder a"):
            yield from walk(visitor, visitor.get(link["href"]), above + link.text)
        yield from (above + link.text for link in one.soup.select(".location th a"))


def test_each_volume_shows_its_state_its_storage_and_how_far_it_is_behind(world, visitor, tmp_path):
    name = "Bob's #1 & 50% café"
    drive = world.drive({"a": b"one", "b": b"two"})
    world.catalog.replicate("drive", tmp_path / "copy")
    world.catalog.set_volume("copy", name=name, storage="the safe")
    put(drive, {"c": "three"})
    world.catalog.audit(accept=["new"])
    world.catalog.load(shelved := put(tmp_path / "shelved", {"d": "four"}))
    shelved.rename(tmp_path / "away")
    world.catalog.load(put(tmp_path / "old", {"e": "five"}))
    world.catalog.retire_volume("old")

    page = visitor.current("/volumes")
    states = dict(zip(page.texts("#volumes th > a"), page.texts("#volumes .badge"), strict=True))
    assert states == {name: "online", "drive": "online", "shelved": "offline", "old": "retired"}
    mirror = page.follow("#volumes th > a")
    assert "the safe" in mirror.text("#facts")
    assert mirror.text("#facts pre") == "filemend replicate drive 'Bob'\"'\"'s #1 & 50% café'"
    assert mirror.follow("#mirror a:last-child").texts("#paths a") == [f"{tmp_path}/copy/c"]
    assert len(mirror.follow("#totals a").texts("#files th a")) == 2
    assert "its folder is not there" in visitor.current("/volume/shelved").text("#offline")
    assert "retired" in visitor.get("/volume/old").text(".notice")


def test_each_figure_of_a_volume_leads_to_just_what_it_counts(world, visitor, tmp_path):
    drive = world.drive({f"{at % 2}/{at}": b"%d" % at for at in range(130)})
    world.catalog.load(put(tmp_path / "other", {"0": "0", "alone": "alone"}))
    world.catalog.load([Observation(id=f"only an id {at}", sha1=f"{at:040}") for at in (1, 2)])
    rot(drive / "0/0")
    world.catalog.audit(drive)
    with reading(world.location) as reader, reader.store.writing():
        for remainder, days in enumerate((40, 100, 400)):
            sql = f"UPDATE location SET checked = checked - {days * DAY} WHERE checked > 0"
            reader.store.db.run(f"{sql} AND id % 7 = {remainder}")
    world.catalog.move_volume("other", (tmp_path / "other").rename(tmp_path / "moved"))

    assert len(visitor.get("/").soup.select("#checked rect")) == 5
    for address in "/", "/volume/drive", "/volume/other", "/loose":
        page = visitor.get(address)
        for figure in page.soup.select(":is(.figures, #checked td) a"):
            is_of_locations = figure["href"].startswith("/locations")
            found = rows(visitor.get(figure["href"]), ".location" if is_of_locations else "#files")
            assert len(found) == int(figure.text), (address, figure["href"])
            assert not is_of_locations or len(set(found)) == len(found)
    assert visitor.get("/volume/other").text("#checked title").endswith("Never: 2.")
    assert visitor.current("/volume/drive").texts("#findings a") == ["1 corrupt"]


def test_browsing_reaches_every_location_once_whatever_its_name(world, visitor):
    names = ["top", "a/1", "a b/2", "a.b/c/3", "a/b/c/4", "a0/5", "<i>%2F?#/&", "e\u0301/6", "é/7"]
    names += [*(f"wide/{at}/x" for at in range(55)), *(f"wide/{at}.txt" for at in range(210))]
    odd = os.fsdecode(b"caf\xe9/\xff")
    drive = world.drive({name: os.fsencode(name) for name in [*names, odd, "emptied/gone"]})
    (drive / "emptied/gone").unlink()
    world.catalog.audit(drive / "emptied", accept=["missing"])
    found = [normalize("NFC", path) for path in walk(visitor, visitor.get("/volume/drive"))]
    assert sorted(found) == sorted([*(normalize("NFC", name) for name in names), r"caf\xe9/\xff"])


def test_loose_paths_and_urls_are_browsed_too(world, visitor):
    paths = "/srv/a/1", "/srv/a b/2", "/var/3", "s3://one/x//y/4", "s3://two/5"
    world.catalog.load([{"path": path, "sha1": f"{at + 1:040}"} for at, path in enumerate(paths)])
    loose = visitor.get("/volumes").follow("#volumes th > a")
    assert sorted(walk(visitor, loose)) == sorted(paths)
    bucket = loose.follow(".folder:last-child a").follow(".folder:last-child a")
    assert rows(bucket, ".location") == ["5"]
    assert rows(bucket.follow(".way a:last-of-type"), ".folder") == ["one/x//y /", "two /"]


def test_browsing_shows_no_part_of_a_password_that_an_older_release_stored(world, visitor):
    world.catalog.load([{"path": "/stand-in/a.warc", "sha1": "1" * 40}])
    with reading(world.location) as reader, reader.store.writing():
        url = b"https://me:first/second@files.example/crawl"
        reader.store.db.run("UPDATE folder SET sort_key = :url", url=url)
    assert list(walk(visitor, visitor.get("/loose"))) == ["https://files.example/crawl/a.warc"]
    for depth in range(1, 7):
        assert not re.search("first|second", visitor.get("/folder/1", depth=depth).response.text)
