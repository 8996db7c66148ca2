"""Listing and finding the files of a drive, and what a file's page knows."""

import csv
import io
from contextlib import closing
from hashlib import sha1

import pytest

from filemend._catalog.catalog_reader import CatalogReader
from filemend._catalog.file_search import FileCount
from tests.support.samples import dumped, ident, pdf
from tests.support.site_world import World

PNG = b"\x89PNG\r\n\x1a\n" + bytes(100)
CONTENTS = {
    "minutes/Réunion 1998.pdf": pdf(1),
    "backup/copy.pdf": pdf(1),
    "minutes/=cmd|calc.txt": b"A formula.\n",
    "scans/large.bin": bytes(20_000),
}


@pytest.fixture
def world(location, tmp_path):
    with closing(World(location, tmp_path)) as world:
        yield world


def names(page, within="#files"):
    return sorted(page.texts(f"{within} th a"))


def test_the_filters_need_no_conditions_and_combine_with_them(world, visitor):
    drive = world.drive(CONTENTS)
    row = {"sha1hex": sha1(pdf(1)).hexdigest(), "partial": True, "sniffer": None, "urls": []}
    world.catalog.load([row | {"path": "s3://bucket/second"}])
    for filters, expected in [
        ({"text": "RÉUNION"}, ["Réunion 1998.pdf"]),
        ({"folder": drive / "backup"}, ["copy.pdf"]),
        ({"folder": drive / "minutes", "type": "text/*"}, ["=cmd|calc.txt"]),
        ({"from": "10 kB", "to": "1MB"}, ["large.bin"]),
        ({"copies": "1", "unchecked": "30d"}, ["=cmd|calc.txt", "large.bin"]),
        ({"where": ["name=*.pdf", "path~minutes"], "copies": "several"}, ["Réunion 1998.pdf"]),
        ({"result": "corrupt"}, []),
    ]:
        assert names(visitor.get("/files", **filters)) == expected, filters
    refused = visitor.get("/files", status=400, text="kept", to="big")
    assert refused.soup.select_one("input[name=text]")["value"] == "kept"


def test_the_csv_has_the_whole_list_and_no_formula(world, visitor):
    world.drive(CONTENTS)
    world.load(range(5100))

    def rows(**filters):
        reply = visitor.get("/files", **filters).follow("a[href^='/files.csv']").response
        assert reply.content.startswith(b"\xef\xbb\xbf")
        return list(csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig"))))

    assert sorted(row["ident"] for row in rows()) == sorted(f.ident for f in world.catalog.files())
    found = {row["name"]: row["copies"] for row in rows(text="minutes")}
    assert found == {"'=cmd|calc.txt": "1", "Réunion 1998.pdf": "1"}


def test_search_takes_a_name_a_path_a_folder_or_part_of_one(world, visitor):
    drive = world.drive(CONTENTS)
    path = drive / "minutes/Réunion 1998.pdf"
    page = f"/file/{world.catalog.get(path).ident}"
    for text in "re\u0301union 1998.PDF", f"'{path}'", path.as_uri(), "copy.pdf":
        assert visitor.get("/search", q=text).path == page, text
    assert visitor.get("/search", q="union 19").links("#files th a") == [page]
    assert len(names(visitor.get("/search", q=drive / "minutes"), "#exact")) == 2


def test_search_gives_no_total_for_a_name_that_too_many_have(world, visitor):
    world.drive({f"{number}/notes.txt": b"%d" % (number // 2) for number in range(120)})
    assert visitor.get("/search", q="notes.txt").text("#exact h2").startswith("At least")


def test_search_finds_a_deleted_file_and_says_so(world, visitor):
    path = world.drive(CONTENTS) / "scans/large.bin"
    file = world.catalog.get(path)
    world.catalog.undo(1)
    for text in file.sha1, file.md5, "large.bin", path:
        page = visitor.get("/search", q=text)
        assert page.links("#former th a") == [f"/file/{file.ident}"]
        assert page.texts("#former .badge") == ["deleted"]
    assert page.follow("#former th a").text("h1") == "large.bin"


def on_the_web(number, name, **fields):
    return dumped(number) | {"urls": [{"url": f"http://a.org/{name}", "rel": "web"}], **fields}


def test_search_finds_a_deleted_file_by_part_of_its_url(world, visitor):
    world.catalog.load([on_the_web(1, "thesis.pdf")])
    world.catalog.undo(1)
    world.catalog.load([on_the_web(2, "thesis-2.pdf"), on_the_web(3, "other.pdf")])
    page = visitor.get("/search", q="thesis")
    assert page.texts("#named th a") == ["thesis-2.pdf"]
    assert page.texts("#former th a") == ["thesis.pdf"]
    assert page.texts("#former .badge") == ["deleted"]


def test_search_lists_a_file_that_has_the_name_only_in_a_url(world, visitor):
    world.drive(CONTENTS)
    world.catalog.load([on_the_web(1, "large.bin"), on_the_web(2, "large.bin.old")])
    assert names(visitor.get("/search", q="large.bin"), "#exact") == ["large.bin"] * 2


def test_search_leads_to_all_of_very_many_files_with_one_digest(world, visitor):
    world.catalog.load([on_the_web(number, "a", sha1="1" * 40) for number in range(60)])
    pages = visitor.get("/search", q="1" * 40).follow("a[href*='where=']").pages()
    assert sum(len(names(page)) for page in pages) == 60


def test_search_takes_a_digest_or_an_address_as_people_paste_them(world, visitor, server):
    world.drive({"Café": b"menu"})
    file = next(world.catalog.files())
    lookup = f"{server.api}/file/lookup?sha1={file.sha1}"
    for text in f"{file.sha1}.", f"[{file.sha1}]", f"sha1 `{file.sha1}` ok", lookup:
        assert visitor.get("/search", q=text).path == f"/file/{file.ident}", text
    for text in "/job/1", "http://localhost:9/job/1":
        assert visitor.get("/search", q=text).path == "/job/1"
    listed = visitor.get("/search", q=f"127.0.0.1:{server.port}/files?text=Café")
    assert names(listed) == ["Café"]


def test_the_page_its_count_and_its_csv_agree_after_an_undo(world, visitor):
    world.catalog.load([on_the_web(number, f"thesis-{number}.pdf") for number in range(10)])
    world.catalog.undo(1)
    world.catalog.load([on_the_web(number, f"thesis-{number}.pdf") for number in range(10, 70)])
    for filters in {"text": "thesis"}, {"words": "Thesis"}, {"type": "pdf"}, {}:
        pages = list(visitor.get("/files", **filters).pages())
        rows = visitor.get("/files.csv", **filters).response.text.splitlines()[1:]
        assert sum(len(names(page)) for page in pages) == len(rows) == 60, filters
        assert {page.text("#count").split(".")[0].removesuffix(" match") for page in pages} == {
            "60 files"
        }


def test_a_count_that_runs_out_of_time_says_so_and_can_be_finished(world):
    world.load(range(2500))
    with closing((reader := CatalogReader(world.location)).store):
        assert reader.count_files(["url~example"], "", 0) == FileCount(1000, is_exact=False)
        assert reader.count_files(["url~example"], "", 60) == FileCount(2500, is_exact=True)
        assert reader.count_files(["missing:md5"], "", 0) == FileCount(2500, is_exact=True)


def test_the_filters_take_types_folders_and_sizes_as_people_type_them(world, visitor):
    world.drive({"Documents/a.pdf": pdf(1), "my documents/b.png": PNG, "c.txt": b"a\n" * 6000})
    for filters, expected in [
        *(({"type": word}, ["a.pdf"]) for word in ("pdf", "PDFs", ".pdf", "*.pdf")),
        *(({"type": word}, ["b.png"]) for word in ("image", "Images", "png", "image/*")),
        ({"type": "plain"}, ["c.txt"]),
        *(({"folder": word}, ["a.pdf"]) for word in ("documents", "Documents/", "'documents'")),
        *(({"from": word}, ["c.txt"]) for word in ("10k", "10 K", "0.01M", "10Ki", "10,000")),
        ({"words": "pdf A"}, ["a.pdf"]),
    ]:
        assert names(visitor.get("/files", **filters)) == expected, filters


def test_an_error_stands_at_its_field(world, visitor):
    world.drive(CONTENTS)
    for filters, field, words in [
        ({"from": "big", "type": "pdf"}, "from", "is not a size"),
        ({"from": "2M", "to": "1k"}, "to", "less than"),
        ({"words": "?!"}, "words", "no letter"),
        ({"volume": "shelf"}, "volume", "no volume shelf"),
        ({"where": ["size>1", "colour=red"]}, "where", "colour=red"),
    ]:
        page = visitor.get("/files", status=400, **filters)
        assert [one["name"] for one in page.soup.select("[aria-invalid]")] == [field]
        assert words in page.text(f"#fault-{field}")
        assert "FIELD=VALUE" not in page.response.text


def test_search_takes_a_digest_in_groups_or_across_lines(world, visitor):
    world.drive({"Café": b"menu"})
    file = next(world.catalog.files())
    pairs = [file.sha256[at : at + 2].upper() for at in range(0, 64, 2)]
    for text in (
        *map(str.join, ": -", [pairs] * 3),
        f"SHA256 Fingerprint={':'.join(pairs)}",
        f"sha-256: {file.sha256[:32]}\r\n {file.sha256[32:]}",
        f"{file.md5[:16]}\xa0{file.md5[16:]}",
    ):
        assert visitor.get("/search", q=text).path == f"/file/{file.ident}", text


def test_search_finds_a_url_as_a_browser_shows_it(world, visitor):
    capture = {"url": "https://web.archive.org/web/20170101000000/http://b.org:80/x", "rel": "web"}
    names = "caf%C3%A9/menu.pdf?v=1", "caf%C3%A9/menu.pdf?v=2", "key.pdf?token=secret"
    world.catalog.load([*map(on_the_web, range(3), names), dumped(3) | {"urls": [capture]}])
    for number, text in [
        (0, "http://a.org/caf%C3%A9/menu.pdf?v=1"),
        (0, "https://A.org/café/menu.pdf?v=1#page=2"),
        (1, "a.org/café/menu.pdf?v=2"),
        (2, "https://a.org/key.pdf"),
        (3, capture["url"]),
        (3, "https://b.org/x"),
    ]:
        assert visitor.get("/search", q=text).path == f"/file/{ident(number)}", text
    world.catalog.undo(1)
    page = visitor.get("/search", q="https://b.org/x")
    assert page.links("#former th a") == [f"/file/{ident(3)}"]
