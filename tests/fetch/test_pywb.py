"""The Wayback client against a real pywb."""

import gzip
import json

import brotli
import pytest

from filemend import InputError
from tests.support.crawl import STAMP, Crawl
from tests.support.finders import LOGIN_PAGE, expand, find, paper, sha1, wanted, wayback_finder
from tests.support.pywb import running_pywb
from tests.support.samples import ident

SITE = "http://journal.test"
LATER = "20190101000000"
ENCODED = {"gzip": gzip.compress(paper("gzip")), "br": brotli.compress(paper("br"))}
FRAMED = b"%x\r\n%s\r\n0\r\n\r\n" % (len(paper("chunked")), paper("chunked"))
CUT = paper("cut")[:30]


@pytest.fixture(scope="module")
def pywb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pywb")
    crawl = Crawl(folder / "crawl.warc.gz")
    crawl.add(f"{SITE}/a.pdf", LOGIN_PAGE)
    crawl.add(f"{SITE}/a.pdf", paper("a"), stamp=LATER)
    crawl.add(f"{SITE}/a.pdf", paper("a"), stamp="20200101000000", revisit=True)
    for name, body in ENCODED.items():
        crawl.add(f"{SITE}/{name}", body, headers=[("Content-Encoding", name)])
    crawl.add(f"{SITE}/chunked", FRAMED, headers=[("Transfer-Encoding", "chunked")])
    crawl.add(f"{SITE}/cut", CUT, headers=[("Content-Length", "9999")])
    crawl.add(f"{SITE}/moved", b"", status="301 Moved", headers=[("Location", "/gzip")])
    crawl.add(f"{SITE}/busy", LOGIN_PAGE, status="429 Too Many Requests")
    crawl.add(f"{SITE}/x.js", b"var x;")
    with running_pywb(folder, "papers", [crawl.path]) as url:
        yield url


@pytest.fixture
def finder(pywb):
    return wayback_finder(pywb)


@pytest.mark.parametrize("by", ["sha1", "md5"])
def test_the_right_capture_is_found_when_the_files_own_is_another(pywb, finder, by):
    found = find(
        finder, wanted(paper("a"), f"https://wayback.test/web/{STAMP}/{SITE}/a.pdf", by=by)
    )
    assert (found.sha1, found.mimetype) == (sha1(paper("a")), "application/pdf")
    assert found.place.source == f"{pywb}/{LATER}id_/{SITE}/a.pdf"


def test_the_evidence_has_the_true_time_of_an_inexact_stamp(pywb, finder):
    found = find(finder, wanted(paper("a"), f"{pywb}/20181231/{SITE}/a.pdf"))
    assert (found.place.source, found.place.timestamp) == (
        f"{pywb}/20181231id_/{SITE}/a.pdf",
        LATER,
    )


@pytest.mark.parametrize("name", ENCODED)
def test_an_encoded_capture_matches_in_either_form(finder, name):
    for body in (ENCODED[name], paper(name)):
        assert find(finder, wanted(body, f"{SITE}/{name}")).sha1 == sha1(paper(name))


def test_a_chunked_capture_matches_only_without_its_framing(finder):
    assert find(finder, wanted(paper("chunked"), f"{SITE}/chunked")).sha1 == sha1(paper("chunked"))
    assert find(finder, wanted(FRAMED, f"{SITE}/chunked")).outcome == "other-captures"


def test_a_silently_truncated_capture_counts_only_under_its_own_digest(pywb):
    finder = wayback_finder(pywb, timeout=0.7)
    found = find(finder, wanted(CUT, f"{SITE}/cut"))
    assert (found.size, found.flaw) == (len(CUT), "truncated")
    assert find(finder, wanted(paper("cut"), f"{SITE}/cut")).outcome == "other-captures"


def test_an_archived_redirect_is_followed(pywb, finder):
    found = find(finder, wanted(paper("gzip"), f"{pywb}/{STAMP}/{SITE}/moved"))
    assert found.place.url == f"{SITE}/gzip"


@pytest.mark.parametrize(
    ("path", "outcome"),
    [
        ("/busy", "other-captures"),
        ("/never", "no-capture"),
        ("/x.js?x=1", "no-capture"),
        ("/*", "no-capture"),
    ],
)
def test_a_miss_has_its_outcome(finder, path, outcome):
    assert find(finder, wanted(paper("z"), SITE + path)).outcome == outcome


def test_an_archived_429_is_not_the_services_own(pywb, finder):
    assert (
        find(finder, wanted(paper("z"), f"{pywb}/{STAMP}/{SITE}/busy")).outcome == "other-captures"
    )


@pytest.mark.parametrize(("path", "message"), [("/paper", "not a collection"), ("", "no CDX API")])
def test_a_mistyped_or_missing_collection_is_an_error(pywb, path, message):
    finder = wayback_finder(pywb.removesuffix("/papers") + path)
    with pytest.raises(InputError, match=message):
        find(finder, wanted(paper("a"), f"{SITE}/a.pdf"))


def test_a_stamp_is_expanded_to_a_revisit(finder):
    short = f"https://wayback.test/web/20200/{SITE}/a.pdf"
    whole = short.replace("20200", "20200101000000")
    assert expand(finder, wanted(paper("a"), short)) == {short: whole}


def test_a_miss_while_an_index_is_away_does_not_hide_the_capture_from_later_runs(
    filemend, tmp_path
):
    crawl = Crawl(tmp_path / "crawl.warc.gz")
    crawl.add(f"{SITE}/2", paper(2))
    urls = ([{"url": f"{SITE}/{n}", "rel": "web"}] for n in range(3))
    rows = (
        {"ident": ident(n), "state": "active", "sha1": sha1(paper(n)), "urls": own}
        for n, own in enumerate(urls)
    )
    filemend("load", "-", stdin="\n".join(map(json.dumps, rows)))
    with running_pywb(tmp_path, "papers", [crawl.path]) as url:
        command = "backfill", "--wayback", url, "--request-rate", 100
        index = tmp_path / "collections/papers/indexes/index.cdxj"
        away = index.rename(tmp_path / "away")
        index.symlink_to(tmp_path / "unmounted")
        assert "If its index was down, run again" in filemend(*command).stderr
        away.replace(index)
        runs = [filemend.json(*command, "--limit", 1)["counts"] for _ in range(3)]
    assert sorted(outcome for one in runs for outcome in one.keys() - {"total"}) == [
        "no-capture",
        "no-capture",
        "update",
    ]
