"""The figures that a server works out in the background, so that no page waits for them."""

import threading
import time
from contextlib import closing

from filemend._catalog.catalog_pool import CatalogPool
from filemend._catalog.recounts import Recount
from filemend._volumes import survey


def test_a_volume_that_does_not_answer_leaves_the_last_verdict_with_its_time(world, monkeypatch):
    world.drive({"a": b"a"})
    revived, recognise = threading.Event(), survey.recognise
    with closing(CatalogPool(world.location)) as pool:
        while not ((first := pool.health()) and first.is_current):
            time.sleep(0.1)
        monkeypatch.setattr(survey, "recognise", lambda *of: revived.wait() and recognise(*of))
        try:
            stale = pool.health()
        finally:
            revived.set()
        assert (first.as_of, stale.as_of, stale.value) == (None, first.time, first.value)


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
