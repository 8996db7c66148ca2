"""The figures that a server works out in the background, so that no page waits for them."""

import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import uvicorn

from filemend._catalog.recounts import Recount
from filemend._volumes import survey
from filemend._web.access import Access
from filemend._web.server import create_app, listen, url_of
from tests.support.site_visitor import Visitor


@contextmanager
def served_here(location):
    """In the test's own process, where a volume can be made to hang."""
    with listen("127.0.0.1", 0) as listener:
        config = uvicorn.Config(create_app(location, Access()), log_config=None)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        url = url_of(listener)
        thread.start()
        try:
            yield Visitor(SimpleNamespace(url=url))
        finally:
            server.should_exit = True
            thread.join()


def test_no_page_waits_for_a_volume_and_an_earlier_verdict_says_its_time(world, monkeypatch):
    world.drive({"a": b"a"})
    monkeypatch.setattr("filemend._catalog.catalog_pool._SECONDS_FOR_A_SMALL_COUNT", 0.5)
    answering, recognise = threading.Event(), survey.recognise
    monkeypatch.setattr(survey, "recognise", lambda *of: answering.wait() and recognise(*of))
    with served_here(world.location) as visitor:
        try:
            assert visitor.get("/").text("h1") == "The verdict is not known yet"
            assert visitor.get("/volume/drive").text("#state") == "not known yet"
            answering.set()
            assert visitor.current("/").soup.select("#verdict.good")
            answering.clear()
            page = visitor.get("/")
        finally:
            answering.set()
    assert page.text("#verdict").startswith("As of 20")
    assert page.text("h1").startswith("Well:")
    assert not page.soup.select("#verdict.good")


def test_a_count_that_fails_leaves_no_earlier_figure(caplog):
    figures = iter([1, 0])
    recount = Recount("the share", lambda: 1 / next(figures))
    assert recount.latest(60).value == 1
    assert recount.latest(60) is None
    assert "Cannot count the share" in caplog.text


def test_visitors_share_a_slow_count_and_none_starts_another_at_once():
    ended, counts = threading.Event(), []
    recount = Recount("it", lambda: counts.append(ended.wait()) or len(counts), rest=600)
    assert [recount.latest(0.01) for _ in range(3)] == [None] * 3
    ended.set()
    while not (counted := recount.latest(0.01)):
        time.sleep(0.01)
    assert (counted.value, recount.latest(60).as_of, len(counts)) == (1, counted.time, 1)
