import gzip

import brotli
import pytest

from filemend import InputError, UsageError
from filemend._fetch.finder import Miss
from filemend._fetch.wayback import WaybackService
from tests.support.finders import (
    LOGIN_PAGE,
    expand,
    find,
    paper,
    sha1,
    wanted,
    wayback_finder,
)
from tests.support.wayback import Answer, redirect

PAPER = paper("one")
URL = "http://journal.test/a.pdf"
STAMP, LATER = "20170922010835", "20190101000000"


@pytest.fixture
def finder(wayback):
    return wayback_finder(wayback.url)


def test_the_files_own_url_is_replayed_raw_without_asking_the_index(wayback, finder):
    found = find(finder, wanted(PAPER, wayback.add(URL, STAMP, PAPER)))
    assert (found.sha1, found.size, found.mimetype) == (sha1(PAPER), len(PAPER), "application/pdf")
    assert found.place.source == f"{wayback.url}/web/{STAMP}id_/{URL}"
    assert (found.place.url, found.place.timestamp) == (URL, STAMP)
    assert len(wayback.log) == 1
    assert wayback.log[0].headers["User-Agent"].startswith("filemend/")


@pytest.mark.parametrize("suffix", ["/", "/web", "/web/"])
def test_the_service_may_be_named_with_its_replay_path(wayback, suffix):
    wayback.add(URL, STAMP, PAPER)
    assert find(wayback_finder(wayback.url + suffix), wanted(PAPER, URL)).sha1 == sha1(PAPER)


def test_a_wayback_url_of_another_host_is_replayed_at_the_service(wayback, finder, site):
    wayback.add(URL, STAMP, PAPER)
    assert find(finder, wanted(PAPER, f"{site.url}/web/{STAMP}im_/{URL}")).sha1 == sha1(PAPER)
    assert site.log == []


@pytest.mark.parametrize("stamp", ["2017", "201709220108", "None", "20170101000000"])
def test_an_inexact_stamp_leads_to_the_capture(wayback, finder, stamp):
    wayback.add("https://www.journal.test/a.pdf", STAMP, PAPER)
    found = find(finder, wanted(PAPER, f"{wayback.url}/web/{stamp}/{URL}"))
    assert (found.place.url, found.place.timestamp) == ("https://www.journal.test/a.pdf", STAMP)


def test_the_capture_with_the_digest_is_found_when_the_files_own_is_another(wayback, finder):
    own = wayback.add(URL, STAMP, LOGIN_PAGE)
    wayback.add(URL, "20180101000000", paper("a later version"))
    wayback.add(URL, LATER, PAPER)
    assert find(finder, wanted(PAPER, own)).place.timestamp == LATER
    assert len(wayback.replays) == 2


def test_the_next_listed_capture_is_tried_when_one_replays_as_something_else(wayback, finder):
    wayback.add(URL, STAMP, LOGIN_PAGE, digest=sha1(PAPER))
    wayback.add(URL, LATER, PAPER, is_revisit=True)
    assert find(finder, wanted(PAPER, URL)).place.timestamp == LATER


@pytest.mark.parametrize(("name", "encode"), [("gzip", gzip.compress), ("br", brotli.compress)])
def test_an_encoded_capture_matches_in_either_form(wayback, finder, name, encode):
    stored = encode(PAPER)
    wayback.add(URL, STAMP, stored, headers=[("Content-Encoding", name)])
    for body in (stored, PAPER):
        found = find(finder, wanted(body, URL))
        assert (found.sha1, found.mimetype) == (sha1(PAPER), "application/pdf")
        assert [(form.name, form.sha1) for form in found.forms] == [("stored", sha1(stored))]


def test_a_file_that_is_itself_gzip_is_not_unpacked(wayback, finder):
    tarball = gzip.compress(PAPER)
    found = find(finder, wanted(tarball, wayback.add(URL, STAMP, tarball)))
    assert (found.sha1, found.mimetype) == (sha1(tarball), "application/gzip")


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_a_file_with_no_sha1_is_looked_for_in_each_distinct_capture(wayback, finder, algorithm):
    for year in range(2001, 2011):
        wayback.add(URL, f"{year}0101000000", paper(year // 2))
    wayback.add(URL, LATER, PAPER)
    assert find(finder, wanted(PAPER, URL, by=algorithm)).sha1 == sha1(PAPER)
    assert len(wayback.replays) == 7


def test_only_a_few_captures_with_other_digests_are_fetched(wayback, finder):
    for year in range(2001, 2020):
        wayback.add(URL, f"{year}0101000000", paper(year))
    assert find(finder, wanted(PAPER, URL)).outcome == "other-captures"
    assert len(wayback.replays) == 3


def test_a_url_that_was_never_archived_has_no_capture(wayback, finder):
    assert find(finder, wanted(PAPER, f"{wayback.url}/web/{STAMP}/{URL}")).outcome == "no-capture"
    assert find(finder, wanted(PAPER)) == Miss("no-capture", "the file has no URL to look up")


def test_an_excluded_url_is_blocked_although_its_page_says_200(wayback, finder):
    own = wayback.add(URL, STAMP, PAPER)
    wayback.excluded.add(URL)
    assert find(finder, wanted(PAPER, URL)).outcome == "blocked"
    wayback.cdx_answer = Answer(b"")
    assert find(finder, wanted(PAPER, own)).outcome == "blocked"


def test_a_page_of_the_service_is_never_taken_for_the_file(wayback, finder):
    wayback.serve(f"/web/{STAMP}id_/{URL}", LOGIN_PAGE, headers=[("X-Archive-Src", "a.warc.gz")])
    miss = find(finder, wanted(LOGIN_PAGE, f"{wayback.url}/web/{STAMP}/{URL}"))
    assert miss.outcome == "passing-error"


@pytest.mark.parametrize("status", [403, 404, 429, 503])
def test_an_archived_error_is_a_capture_and_is_not_retried(wayback, finder, status):
    own = wayback.add(URL, STAMP, LOGIN_PAGE, status, [("Retry-After", "3000")])
    assert find(finder, wanted(PAPER, own)).outcome == "other-captures"
    assert len(wayback.replays) == 1
    assert find(finder, wanted(LOGIN_PAGE, own)).mimetype == "text/html"


@pytest.mark.parametrize(
    "location",
    [
        "{site}/web/{stamp}id_/http://journal.test/b.pdf",
        "/web/{stamp}id_/http://journal.test/b.pdf",
        "//127.0.0.1/web/{stamp}id_/http://journal.test/b.pdf",
        "/web/{stamp}/http://journal.test/b.pdf",
        "http://journal.test/b.pdf",
        "/b.pdf",
        "b.pdf",
    ],
)
def test_an_archived_redirect_is_followed_inside_the_service(wayback, finder, site, location):
    headers = [("Location", location.format(site=site.url, stamp=STAMP))]
    own = wayback.add(URL, STAMP, b"", 301, headers)
    wayback.add("http://journal.test/b.pdf", LATER, PAPER)
    assert find(finder, wanted(PAPER, own)).place.url == "http://journal.test/b.pdf"
    assert site.log == []


def test_a_redirect_of_the_service_to_somewhere_else_is_not_followed(wayback, finder, site):
    wayback.serve(f"/web/{STAMP}id_/{URL}", redirect(site.serve("/a.pdf", PAPER)))
    assert isinstance(find(finder, wanted(PAPER, f"{wayback.url}/web/{STAMP}/{URL}")), Miss)
    assert site.log == []


def test_redirects_in_a_loop_end(wayback, finder):
    other = "http://journal.test/sign-in"
    own = wayback.add(URL, STAMP, b"", 303, [("Location", f"/web/{STAMP}id_/{other}")])
    wayback.add(other, LATER, b"", 302, [("Location", f"/web/{LATER}id_/{URL}")])
    miss = find(finder, wanted(PAPER, own))
    assert (miss.outcome, miss.reason[-24:]) == ("other-captures", "the redirects do not end")
    assert len(wayback.replays) == 4


def test_a_capture_may_have_hundreds_of_headers(wayback, finder):
    headers = [(f"X-Archive-Orig-{number}", "x") for number in range(500)]
    assert find(finder, wanted(PAPER, wayback.add(URL, STAMP, PAPER, 200, headers))).size


@pytest.mark.parametrize("original", ["../../save/x", "http://a.test/%2e%2e/%2e%2e/../../../save"])
def test_an_original_cannot_climb_out_of_the_replay(wayback, finder, original):
    find(finder, wanted(PAPER, f"{wayback.url}/web/{STAMP}/{original}"))
    assert all(".." not in seen.path and "%2E" not in seen.path for seen in wayback.replays)


def test_the_index_is_asked_for_exactly_the_url_once_for_all_its_twins(wayback, finder):
    url = "journal.test/é a?x=1&y=*"
    find(finder, wanted(PAPER, f"http://{url}", f"https://{url}", "file:///tmp/a.pdf"))
    [query] = wayback.queries
    assert (query["url"], query["matchType"]) == (f"http://{url}", "exact")
    assert "filter" not in query


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (Answer(b""), "no-capture"),
        (Answer(b"[]\n"), "no-capture"),
        (Answer(b'[["urlkey","timestamp","original"]]'), "no-capture"),
        (Answer(b"", 503), "passing-error"),
        (Answer(b"<html><p>Temporarily offline</p></html>"), "passing-error"),
        (Answer(b"test)/ 2017", headers=[("Content-Length", 900)]), "passing-error"),
        (Answer(b"org.archive.wayback.exception.RobotAccessControlException: no"), "blocked"),
    ],
)
def test_only_a_sound_empty_listing_means_no_capture(wayback, finder, answer, outcome):
    wayback.cdx_answer = answer
    assert find(finder, wanted(PAPER, URL)).outcome == outcome


def test_dirty_rows_do_not_hide_the_right_one(wayback, finder):
    wayback.add(URL, STAMP, PAPER)
    rows = [
        f"test,journal)/a.pdf 20000012170449 {URL} unk - error -",
        f"test,journal)/a.pdf 20010101000000 mailto:a@journal.test unk 301 {'A' * 32} 324",
        "half a row",
        *[wayback.mementos[0].row().removesuffix("1001") + "-"] * 2,
    ]
    wayback.cdx_answer = Answer("\n".join(rows).encode())
    assert find(finder, wanted(PAPER, URL)).sha1 == sha1(PAPER)
    assert len(wayback.replays) == 1


def test_a_long_listing_is_narrowed_to_the_digest_or_else_paged(wayback, finder):
    for number in range(2500):
        wayback.add(URL, f"2001010100{number // 60:02}{number % 60:02}", LOGIN_PAGE)
    wayback.add(URL, LATER, PAPER)
    assert find(finder, wanted(PAPER, URL)).place.timestamp == LATER
    assert [query.get("filter", "")[:7] for query in wayback.queries] == ["", "digest:"]
    assert find(finder, wanted(PAPER, URL, by="md5")).place.timestamp == LATER
    assert [query.get("resumeKey") for query in wayback.queries[2:]] == [None, "%3A1000", "%3A2000"]


def test_a_server_with_no_cdx_api_is_an_error_and_not_a_lack_of_captures(site):
    with pytest.raises(InputError, match="no CDX API"):
        find(wayback_finder(site.url), wanted(PAPER, URL))


@pytest.mark.parametrize("url", ["archive.test", "ftp://archive.test", "http://a:b@archive.test"])
def test_a_service_is_named_by_a_plain_web_url(url):
    with pytest.raises(UsageError, match="plain http or https URL"):
        WaybackService(url)


@pytest.mark.parametrize(
    ("short", "whole"),
    [("201709220108", STAMP), ("20190", LATER), ("2019", LATER), ("2005", STAMP), ("None", STAMP)],
)
def test_a_short_stamp_is_expanded_to_a_capture_with_the_digest(wayback, finder, short, whole):
    wayback.add(URL, "20170922010801", LOGIN_PAGE)
    wayback.add(URL.replace("http", "https"), STAMP, PAPER)
    wayback.add(URL, LATER, PAPER, is_revisit=True)
    url = f"{wayback.url}/web/{short}/{URL}"
    assert expand(finder, wanted(PAPER, url)) == {url: f"{wayback.url}/web/{whole}/{URL}"}
    assert wayback.replays == []


@pytest.mark.parametrize(
    ("url", "stamp", "body", "outcome"),
    [
        (URL, LATER, PAPER, "no-capture"),
        (URL, STAMP, LOGIN_PAGE, "other-captures"),
        ("http://www.journal.test/A.pdf", STAMP, PAPER, "no-capture"),
    ],
)
def test_a_stamp_is_not_expanded_to_another_time_body_or_url(
    wayback, finder, url, stamp, body, outcome
):
    wayback.add(url, stamp, body)
    [miss] = expand(finder, wanted(PAPER, f"{wayback.url}/web/201709220108/{URL}")).values()
    assert miss.outcome == outcome


def test_a_short_stamp_with_a_sibling_needs_no_request(wayback, finder):
    file = wanted(PAPER, f"{wayback.url}/web/2017/{URL}", wayback.add(URL, STAMP, PAPER))
    assert expand(finder, file) == {}
    assert wayback.log == []


def test_a_pywb_that_cannot_reach_its_index_server_has_a_transient_error(wayback, finder):
    wayback.upsets.append(Answer(b"Error: HTTPConnectionPool: Max retries exceeded", status=400))
    assert find(finder, wanted(PAPER, URL)).outcome == "passing-error"
