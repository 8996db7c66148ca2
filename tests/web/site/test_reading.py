"""The pages that need no account, on one catalog that no test changes."""

from base64 import b32encode
from contextlib import closing

import pytest

from benchmarks import workload
from tests.support.server import Server
from tests.support.site_world import World, ident

TWIN = "a" * 26


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def world(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reading")
    location = str(folder / "catalog.db")
    if request.param == "postgres":
        location = request.getfixturevalue("postgres").new_database()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder / ".state"))
        with closing(World(location, folder)) as world:
            world.load(range(200), {"ident": TWIN, "sha1": workload.sha1_of(199), "size": 0})
            unknown = map(workload.row_line, range(1000, 1060))
            world.mend(range(120), *unknown, '{"sha1hex": \n', batch_size=2, description="Mend.")
            for size in range(30):
                world.edit(150, extra={"pages": size})
            world.merge(160, into=161)
            yield world


@pytest.fixture(scope="module")
def server(world):
    with Server(world.location) as server:
        yield server


def test_the_overview_counts_the_gaps_and_charts_them_job_by_job(visitor):
    page = visitor.get("/")
    assert page.text("#completeness h2") == "60.0% of the catalog is complete"
    assert "md5 60.0% 80" in page.texts("#fields tr")
    assert "sha1 100% 0" in page.texts("#fields tr")
    assert page.texts(".trend .count") == ["201", "81", "80"]
    assert page.links(".trend a") == ["/job/1", "/job/2", "/changelog"]
    assert page.texts("#types tr") == ["application/pdf 196 98.0%", "text/html 3 1.5%"]


def test_search_takes_an_ident_or_any_digest_in_hex_or_base32(visitor):
    sha1, md5, sha256, _, _ = workload.values_of(7)
    base32 = b32encode(bytes.fromhex(sha1)).decode()
    for key in ident(7), f" {sha1.upper()} ", md5, sha256, base32, f"sha1:{base32}":
        assert visitor.get("/search", q=key).path == f"/file/{ident(7)}"


def test_search_finds_jobs_editors_and_editgroups_too(visitor, world):
    editgroup = world.editgroups(2)[0]
    assert visitor.get("/search", q="job 2").path == "/job/2"
    assert visitor.get("/search", q="Curator").path == "/editor/curator"
    assert visitor.get("/search", q=editgroup).path == f"/editgroup/{editgroup}"


def test_search_lists_the_files_that_share_a_digest(visitor):
    page = visitor.get("/search", q=workload.sha1_of(199))
    assert page.links("#exact th a") == [f"/file/{TWIN}", f"/file/{ident(199)}"]


def test_search_takes_what_people_paste(visitor, server):
    sha1, md5, *_ = workload.values_of(7)
    for text in (
        *(f"SHA1: {sha1}", f"{sha1}  paper.pdf", f"{md5} *a b.pdf", f"SHA1 (a.pdf) = {sha1}"),
        *(f'"{sha1}"', f"\u201c{ident(7)}\u201d", f"file_{ident(7)}"),
        *(f"{server.url}/file/{ident(7)}#history", f"{server.api}/file/{ident(7)}"),
        b32encode(bytes.fromhex(md5)).decode().rstrip("="),
    ):
        assert visitor.get("/search", q=text).path == f"/file/{ident(7)}", text
    for text in "Job 2", "job #2", "2", f"{server.url}/job/2?field=md5":
        assert visitor.get("/search", q=text).path == "/job/2", text


def test_search_takes_a_url_or_part_of_one(visitor, world):
    url = world.file(123).urls[0].url
    assert visitor.get("/search", q=url).path == f"/file/{ident(123)}"
    assert visitor.get("/search", q=url[12:].upper()).links("main th a") == [f"/file/{ident(123)}"]


@pytest.mark.parametrize("text", ["0" * 40, "two words\0", "job 99", "http://a.example/job/2"])
def test_no_match_is_an_empty_result_with_a_hint(visitor, text):
    page = visitor.get("/search", q=text)
    assert page.text("#files p") == "Nothing was found."
    assert "its path, URL" in page.text("#hint")


def test_each_figure_of_the_overview_leads_to_just_its_files(visitor):
    figures = visitor.get("/").soup.select(":is(.figures, .bars) a[href^='/files']")
    assert len(figures) >= 7
    for figure in figures:
        pages = visitor.get(figure["href"]).pages()
        files = [link for page in pages for link in page.links("#files th a")]
        assert len(files) == len(set(files)) == int(figure.text), figure["href"]


def test_previous_retraces_the_pages_and_each_says_which_it_is(visitor):
    pages = list(visitor.get("/job/2").pages())
    assert [page.text(".position") for page in pages[-2:]] == ["Page 4", "Page 5, the last"]
    back = pages[-1]
    for page in reversed(pages[:-1]):
        back = back.follow("a[rel=prev]")
        assert back.texts("#edits .edit, .position") == page.texts("#edits .edit, .position")
    assert not back.links("a[rel=prev]")
    assert pages[2].follow("#edits .choices a:last-child").texts(".position") in ([], ["Page 1"])


def test_a_file_marks_its_gaps_and_a_size_of_zero(visitor):
    assert visitor.get(f"/file/{ident(190)}").texts("#values dd .badge") == ["missing"] * 3
    assert "size missing stored as 0" in visitor.get(f"/file/{TWIN}").text("#values")


def test_history_shows_each_field_with_its_editor_job_and_evidence(visitor):
    newest, oldest = visitor.get(f"/file/{ident(7)}").texts("#history .edit")
    assert newest.startswith("Mend. backfill-bot · job 2 · editgroup")
    assert "mimetype was application/pdf → now text/html" in newest
    assert newest.endswith(".json · line 8")
    assert "created" in oldest


def test_a_dropped_url_is_the_only_one_in_its_diff(visitor):
    (removed,) = visitor.get(f"/file/{ident(5)}").texts("#history del")
    assert "/web/2017/" in removed


def test_a_long_history_comes_in_pages(visitor):
    pages = list(visitor.get(f"/file/{ident(150)}").pages())
    assert [len(page.texts("#history .edit")) for page in pages] == [25, 6]
    extras = [text for page in pages for text in page.texts("#history ins") if "pages" in text]
    assert extras == [f'now {{"pages": {size}}}' for size in reversed(range(30))]


def test_a_redirect_and_its_target_lead_to_each_other(visitor):
    target = visitor.get(f"/file/{ident(160)}").follow(".notice a")
    assert target.path == f"/file/{ident(161)}"
    assert f"/file/{ident(160)}" in target.links("#values a")


def test_a_job_shows_its_outcomes_corrections_and_rejects(visitor):
    page = visitor.get("/job/2")
    outcomes = ["update 120 66.3%", "skip-no-match 60 33.1%", "invalid 1 0.6%"]
    assert page.texts("#outcomes tr") == outcomes
    assert page.texts("#corrections tbody tr") == ["application/pdf text/html 3"]
    assert "skip-no-match : No active file has its digest." in page.texts(".legend li")
    assert "line 181" in page.text("#rejects tbody tr")
    assert not page.soup.select("meta[http-equiv=refresh]")


@pytest.mark.parametrize(
    ("field", "numbers"),
    [("", range(120)), ("md5", range(120)), ("urls", range(0, 120, 5)), ("extra", [])],
)
def test_paging_through_a_job_gives_each_edit_of_a_field_once(visitor, field, numbers):
    pages = visitor.get("/job/2", field=field).pages()
    files = [link for page in pages for link in page.links("#edits header > a")]
    assert sorted(files) == sorted(f"/file/{ident(number)}" for number in numbers)


def test_rejects_come_in_pages_and_by_outcome(visitor):
    pages = visitor.get("/job/2/rejects", outcome="skip-no-match").pages()
    assert [page.texts("tbody .badge") for page in pages] == [
        ["skip-no-match"] * 50,
        ["skip-no-match"] * 10,
    ]


def test_the_changelog_lists_every_entry_newest_first(visitor, world):
    pages = visitor.get("/changelog").pages()
    indexes = [int(text) for page in pages for text in page.texts("tbody td:first-child")]
    assert indexes == list(range(world.catalog.status().changelog, 0, -1))


def test_a_job_and_an_editor_list_all_their_editgroups(visitor, world):
    def listed(path, within):
        pages = visitor.get(path).pages()
        return [link[-26:] for page in pages for link in page.links(f"{within} tbody th a")]

    assert listed("/job/2/editgroups", "main") == world.editgroups(2)
    both = world.editgroups(1) + world.editgroups(2)
    assert listed("/editor/backfill-bot", "#editgroups") == both[::-1]


def test_an_editgroup_links_to_its_editor_job_and_changelog_entry(visitor, world):
    path = f"/editgroup/{world.editgroups(2)[3]}"
    page = visitor.get(path)
    assert {"/editor/backfill-bot", "/job/2"} <= set(page.links())
    assert page.text("#edits h2") == "2 edits"
    assert page.follow("main a[href^='/changelog']").links("tbody th a")[0] == path


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/nowhere", 404, "no page"),
        ("/static/nothing.css", 404, "no page"),
        ("/file/nonsense", 404, "neither an ident"),
        (f"/file/{ident(999)}", 404, "No file"),
        ("/job/99", 404, "no job 99"),
        (f"/job/{'9' * 19}/rejects", 404, "no job"),
        ("/job/x/editgroups", 404, "no job"),
        ("/editgroup/%00", 404, "no editgroup"),
        (f"/editgroup/{TWIN}", 404, "no editgroup"),
        ("/editor/no%00body", 404, "no editor"),
        ("/files?where=colour=red", 400, "none of the fields"),
        ("/files?where=keys:list.txt", 400, "cannot be read here"),
        ("/files.csv?from=lots", 400, "is not a size"),
        ("/files?folder=%00", 400, "NUL"),
        ("/risks?risk=fire", 400, "No risk"),
        ("/findings?kind=fire", 400, "No open finding"),
        ("/findings?volume=%00", 404, "no volume"),
        ("/volume/drive", 404, "no volume"),
        ("/folder/7", 404, "no such folder"),
        ("/locations?checked=soon", 400, "No age"),
        ("/locations?after=1.2", 400, "must be a key"),
        ("/audit/1", 404, "no audit 1"),
        ("/audit/x", 404, "no audit"),
        ("/job/2?field=colour", 400, "No field is named"),
        ("/job/2?after=7", 400, "must be a UUID"),
        ("/changelog?before=-1", 400, "must be a number"),
        (f"/jobs?before={'9' * 30}", 400, "must be a number"),
        ("/review?editgroups=x", 400, "must be an ident"),
        ("/job/2/undo", 403, "not signed in"),
        ("/job/2/accept", 405, "buttons"),
    ],
)
def test_what_cannot_be_shown_gets_a_page_that_says_why(visitor, address, status, words):
    page = visitor.get(address, status=status)
    assert words in page.text()
    assert "default-src 'none'" in page.response.headers["content-security-policy"]


@pytest.mark.parametrize(
    "address",
    [
        f"/jobs?before={'9' * 15}",
        f"/review?jobs={'9' * 15}&editgroups={TWIN}",
        "/job/2/rejects?outcome=%00",
        f"/findings?after=-1.{'9' * 18}",
        f"/locations?after=0.{'9' * 18}.-1.0.0",
        f"/loose?after=1.{'9' * 18}",
        "/volumes?after=7",
        "/job/2/rejects?after=7&after_page=x__%00",
        f"/files?after={'9' * 15}&text=%00%ff",
        f"/file/{ident(7)}?before=00000000-0000-0000-0000-000000000000",
    ],
)
def test_a_key_that_names_nothing_is_no_error(visitor, address):
    assert visitor.get(address).text("h1")
