"""Backfill from sources that are read whole."""

import gzip
import hashlib
import json
import os

import pytest

from filemend import Catalog, Progress
from filemend._sources.scan import scanning
from tests.support.crawl import Crawl
from tests.support.finders import LOGIN_PAGE, paper, sha1
from tests.support.server import Server

URL = "http://journal.test/a.pdf"
GZIP = [("Content-Encoding", "gzip")]


def write_papers(folder, count):
    folder.mkdir()
    for number in range(count):
        (folder / f"{number:04}.pdf").write_bytes(paper(number))
    return [(paper(number),) for number in range(count)]


def test_gaps_are_filled_types_corrected_and_all_is_undone(sample_on_each_back_end):
    sample = sample_on_each_back_end
    crawl = Crawl(sample.folder / "crawl.warc.gz")
    crawl.add(URL, paper("not in the catalog"))
    login = crawl.add(URL, LOGIN_PAGE)
    crawl.add(URL, LOGIN_PAGE)
    crawl.add(URL, paper("only revisited"), revisit=True)
    sample.load(
        *write_papers(sample.folder / "papers", 1), (LOGIN_PAGE,), (paper("only revisited"),)
    )
    before = sample.filemend.lines("export")

    job = sample.backfill("crawl.warc.gz", "papers")
    assert job["counts"] == {
        "total": 4,
        "update": 2,
        "skip-no-match": 1,
        "skip-existing-complete": 1,
    }
    assert (job["files"], job["incomplete"]) == (3, 1)
    page = sample.get(sha1(LOGIN_PAGE))
    assert (page.size, page.mimetype) == (len(LOGIN_PAGE), "text/html")
    assert page.sha256 == hashlib.sha256(LOGIN_PAGE).hexdigest()
    evidence = sample.evidence(page.ident)
    assert evidence.pop("sniffer")
    assert "%PDF-" in evidence.pop("refuted")
    assert evidence == {"archive": str(crawl.path), "offset": login["V"], "form": "decoded"}
    assert sample.evidence(sha1(paper(0)))["path"] == str(sample.folder / "papers/0000.pdf")

    again = sample.filemend("backfill", "crawl.warc.gz", "papers").stdout
    assert again.startswith("Changed nothing.\n")
    assert "1 of 3 files still lacks a size, a digest or a type" in again
    sample.filemend("undo", job["job"])
    assert sample.filemend.lines("export") == before


def test_each_file_takes_the_form_whose_digest_it_holds(sample):
    crawl, stored = Crawl(sample.folder / "crawl.warc"), gzip.compress(LOGIN_PAGE)
    packed = gzip.compress(paper("packed"))
    crawl.add(URL, stored, headers=GZIP)
    crawl.add(URL, packed, headers=GZIP)
    idents = sample.load(
        (stored,),
        {"md5": hashlib.md5(LOGIN_PAGE).hexdigest()},
        sample.row(packed, mimetype="application/x-gzip"),
    )
    sample.backfill("crawl.warc")
    assert [(file.sha1, file.size, file.mimetype) for file in map(sample.get, idents)] == [
        (sha1(stored), len(stored), "text/html"),
        (sha1(LOGIN_PAGE), len(LOGIN_PAGE), "text/html"),
        (sha1(packed), len(packed), "application/x-gzip"),
    ]
    assert [sample.evidence(ident)["form"] for ident in idents] == ["stored", "decoded", "stored"]


def test_damage_is_named_and_the_rest_is_applied(sample):
    crawl = Crawl(sample.folder / "crawl.warc.gz")
    rows = [crawl.add(URL, paper(number)) for number in range(3)]
    crawl.damage(rows[1])
    idents = sample.load(*[(paper(number),) for number in range(3)])
    result = sample.filemend("backfill", "crawl.warc.gz", "--json", "--rejects", "out", status=3)
    assert f"crawl.warc.gz, offset {rows[1]['V']}" in result.stderr
    assert json.loads(result.stdout)["counts"] == {"total": 3, "update": 2, "damaged": 1}
    assert [bool(sample.get(ident).size) for ident in idents] == [True, False, True]
    assert json.loads((sample.folder / "out").read_text())["reject"]["outcome"] == "damaged"


def test_a_file_that_holds_another_size_is_a_conflict(sample):
    write_papers(sample.folder / "papers", 1)
    [ident] = sample.load(sample.row(paper(0), size=5))
    assert sample.counts("papers", status=3) == {"conflict": 1}
    assert sample.get(ident).md5 is None


def test_as_files_takes_an_archive_for_the_file(sample):
    crawl = Crawl(sample.folder / "crawl.warc.gz")
    crawl.add(URL, paper(0))
    whole, inner = sample.load((crawl.path.read_bytes(),), (paper(0),))
    sample.backfill("crawl.warc.gz", "--as-files")
    assert (sample.get(whole).size, sample.get(inner).size) == (crawl.path.stat().st_size, None)


def test_a_limit_takes_the_next_files_that_can_be_mended(sample):
    sample.load(*write_papers(sample.folder / "papers", 6)[1:])
    assert sample.counts("papers", "--limit", 3, "--dry-run")["update"] == 3
    assert [sample.counts("papers", "--limit", 3)["update"] for _ in range(2)] == [3, 2]


def test_where_leaves_other_files_alone_even_with_the_same_digest(sample):
    write_papers(sample.folder / "papers", 2)
    idents = sample.load((paper(0), URL), (paper(0),), (paper(1),))
    assert sample.counts("papers", "--where", "url~journal.test") == {
        "update": 1,
        "skip-no-match": 1,
    }
    assert [bool(sample.get(ident).size) for ident in idents] == [True, False, False]
    (sample.folder / "keys").write_text(idents[1])
    sample.backfill("papers", "--where", "keys:keys")
    assert [bool(sample.get(ident).size) for ident in idents] == [True, True, False]


def test_the_catalogs_own_files_are_not_read_and_odd_names_are(sample):
    sample.load((paper(0),))
    (sample.folder / "dump.json").unlink()
    name = os.fsdecode(b"caf\xe9.pdf")
    (sample.folder / name).write_bytes(paper(0))
    assert sample.counts(".") == {"update": 1}
    assert sample.counts(name) == {"skip-existing-complete": 1}


def test_an_archive_may_come_through_a_pipe(sample):
    crawl = Crawl(sample.folder / "crawl.warc.gz")
    crawl.add(URL, paper(0))
    sample.load((paper(0),))
    assert sample.counts("-", stdin=crawl.path.read_bytes()) == {"update": 1}


def test_a_fatcat_api_is_backfilled_from_sources_but_cannot_list_its_open_files(sample):
    idents = sample.load(*write_papers(sample.folder / "papers", 3)[1:])
    sample.filemend("editor", "add", "backfill-bot", "--bot", "--admin")
    token = sample.filemend("editor", "token", "backfill-bot").stdout.strip()
    sample.filemend.env["FATCAT_API_AUTH_TOKEN"] = token
    with Server(sample.location) as server:
        assert sample.counts("papers", "--catalog", server.api) == {"update": 2, "skip-no-match": 1}
        refused = sample.filemend("backfill", "--live", "--catalog", server.api, status=2)
    assert "A Fatcat API cannot support" in refused.stderr
    assert [sample.get(ident).size for ident in idents] == [len(paper(1)), len(paper(2))]


def test_a_resumed_job_does_not_read_finished_files_again(sample):
    count = scanning.BatchLimits().files
    sample.load(*write_papers(sample.folder / "papers", count + 5))

    def interrupt(event):
        if isinstance(event, Progress) and event.phase == "reading sources":
            raise KeyboardInterrupt

    with Catalog(sample.location, watch=interrupt) as catalog, pytest.raises(KeyboardInterrupt):
        catalog.backfill(sample.folder / "papers")
    for path in sorted((sample.folder / "papers").iterdir())[:count]:
        path.write_bytes(b"read again")
    job = sample.filemend.json("resume", sample.jobs()[0].id)
    assert job["counts"] == {"total": count + 5, "update": count + 5}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "where the bytes are"),
        ("typo", 1, "typo"),
        ("--index dump.json", 2, "needs the folder"),
        ("--index typo.cdx .", 1, "typo.cdx"),
        ("--index dump.json .", 1, "not a CDX"),
        (". --retry all", 2, "--retry applies"),
        ("--wayback archive", 2, "http or https URL"),
        ("--live --allow-network inside", 2, "inside"),
        ("--live --request-rate 0", 2, "above 0"),
        ("--live --request-rate fast=9", 2, "no kind of request"),
        ("--wayback http://me:secret@archive.test", 2, "plain http or https URL"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_job(sample, arguments, status, message):
    sample.load((paper(0),))
    stderr = sample.filemend("backfill", *arguments.split(), status=status).stderr
    assert message in stderr
    assert "secret" not in stderr
    assert len(sample.jobs()) == 1
