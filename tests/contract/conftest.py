"""A catalog with some files in it, on each back end in turn."""

import random
from contextlib import ExitStack
from itertools import count

import pytest

from filemend import Catalog
from tests.support.command import Command
from tests.support.proxy import LOSE_REPLY, Proxy
from tests.support.samples import body, dumped, ident, row, write_jsonl
from tests.support.server import Server
from tests.support.stale_fatcat import StaleFatcat

BACK_ENDS = "sqlite", "postgres", "http", "lossy", "stale"
EDITOR = "backfill-bot"

_FILES_OF_A_TEST = 1000
_SHARE_OF_REPLIES_LOST = 0.15


class Site:
    """One catalog, which tests share because servers are slow to start."""

    def __init__(self, folder, location, token, load):
        self.folder, self.location, self.token, self.load = folder, location, token, load
        self.numbers = count(0, _FILES_OF_A_TEST)


class Share:
    """One test's part of a catalog: files that no other test touches, numbered from 0."""

    def __init__(self, site, folder):
        self._site, self._folder, self._first = site, folder, next(site.numbers)
        self._names = count()
        self.command = Command(
            folder,
            FILEMEND_CATALOG=site.location,
            FATCAT_API_AUTH_TOKEN=site.token or "",
            XDG_STATE_HOME=str(site.folder / "state"),
        )

    def open(self, **options):
        return Catalog(self._site.location, token=self._site.token, **options)

    def load(self, files, **changes):
        self._site.load([dumped(self._first + number, **changes) for number in range(files)])

    def ident(self, number):
        return ident(self._first + number)

    def body(self, number):
        return body(self._first + number)

    def row(self, number, **changes):
        return row(self._first + number, **changes)

    def listing(self, rows):
        return write_jsonl(self._folder / f"rows-{next(self._names)}.jsonl", rows)

    def rows(self, numbers, **changes):
        return self.listing(self.row(number, **changes) for number in numbers)


@pytest.fixture(scope="module", params=BACK_ENDS)
def site(request, tmp_path_factory):
    folder, kind = tmp_path_factory.mktemp(request.param), request.param
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv(
            "XDG_STATE_HOME", str(folder / "state")
        )
        if kind == "stale":
            fatcat = stack.enter_context(StaleFatcat())
            yield Site(folder, fatcat.api, fatcat.add_editor(EDITOR, admin=True), fatcat.load)
            return
        location, token = str(folder / "catalog.db"), None
        if kind == "postgres":
            location = request.getfixturevalue("postgres").new_database()
        own = stack.enter_context(Catalog(location, create=True))
        if kind in ("http", "lossy"):
            own.add_editor(EDITOR, bot=True, admin=True)
            token = own.issue_token(EDITOR)
            location = stack.enter_context(Server(location)).api
        if kind == "lossy":
            location = stack.enter_context(Proxy(location, rule=_losing_replies())).api
        yield Site(folder, location, token, lambda dump: own.load(write_jsonl(folder / "d", dump)))
        assert own.verify() == []


@pytest.fixture
def share(site, tmp_path):
    return Share(site, tmp_path)


@pytest.fixture
def catalog(share):
    with share.open() as opened:
        yield opened


def _losing_replies():
    """Loses replies at random, but never two running to one request, so that pauses stay short."""
    dice, just_lost = random.Random(1), set()

    def rule(request):
        if request[:2] not in just_lost and dice.random() < _SHARE_OF_REPLIES_LOST:
            just_lost.add(request[:2])
            return LOSE_REPLY
        just_lost.discard(request[:2])
        return None

    return rule
