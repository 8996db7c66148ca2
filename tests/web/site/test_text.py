"""What editors and inputs say stays text, however long or odd it is."""

import pytest

from filemend._web.site.filters import bar_width, percent, rounded
from tests.support.site_world import MARKUP, fill_with_markup, ident


def test_markup_in_every_field_is_shown_and_not_obeyed(world, admin):
    for address in fill_with_markup(world):
        page = admin.get(address)
        assert not page.soup.select(".injected, img, script, [onerror], [style]"), address
        assert "<img class=injected" in page.text(), address
    for address, status in (f"/search?q={MARKUP}", 200), ("/editor/<img class=injected>", 404):
        page = admin.get(address, status=status)
        assert not page.soup.select("img")
        assert "<img class=injected" in page.text()


def test_only_http_https_and_ftp_urls_become_links(world, visitor):
    linked = ["http://a.example/1", "HTTPS://a.example/2", "ftp://a.example/3"]
    others = ["javascript:alert(1)//http://", "data:text/html,x", "file:///x", "//a.example", "/x"]
    urls = [{"url": url, "rel": "web"} for url in linked + others]
    world.load([], {"ident": ident(0), "sha1": "1" * 40, "urls": urls})
    page = visitor.get(f"/file/{ident(0)}")
    assert page.texts("#urls dd") == linked + others
    assert page.links("#urls a") == linked


def test_a_huge_file_makes_a_small_page_that_says_what_it_left_out(world, visitor):
    urls = [{"url": f"http://a.example/{number}", "rel": "web"} for number in range(20_000)]
    world.load([], {"ident": ident(0), "sha1": "1" * 40, "urls": urls, "extra": {"a": "x" * 10**6}})
    page = visitor.get(f"/file/{ident(0)}")
    assert len(page.response.content) < 60_000
    assert "The first 200 of 20,000" in page.text("#urls")
    assert "and 19,990 more" in page.text("#history")


def test_an_empty_catalog_says_what_to_run_first(visitor):
    assert "filemend load" in visitor.get("/").text()
    assert "Nothing waits" in visitor.get("/review").text()
    assert "no jobs" in visitor.get("/jobs").text()
    assert "no audits" in visitor.get("/audits").text()
    assert "There are none" in visitor.get("/risks").text()
    assert visitor.current("/findings").text("h1") == "No open findings"
    assert "filemend load" in visitor.get("/volumes").text()
    assert "No file" in visitor.get("/files").text()
    assert "no entries" in visitor.get("/changelog").text()


def test_rounding_never_hides_the_last_gap_or_the_first_file():
    assert [percent(part, 10**6) for part in (0, 1, 999_999, 10**6)] == [
        *("0%", "<0.1%", "99.9%", "100%")
    ]
    assert 0 == bar_width(0, 10**6) < bar_width(1, 10**6) < bar_width(999_999, 10**6) < 100


@pytest.mark.parametrize(
    ("count", "label"), [(999, "999"), (9_960, "10k"), (999_999, "1.0M"), (18_100_000, "18M")]
)
def test_a_column_label_fits_in_four_characters(count, label):
    assert rounded(count) == label
