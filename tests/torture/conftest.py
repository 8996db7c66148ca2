import random
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.torture.scale import SEED
from tests.torture.victim import shrink
from tests.torture.workload import Site, Workload


@pytest.fixture
def chance(request):
    return random.Random(f"{SEED} {request.node.name}")


@pytest.fixture
def did(request):
    """`did(heading, what, count)` adds to the account that ends the run."""
    deeds = []
    request.node.user_properties.append(("torture", deeds))
    return lambda heading, what, count=1: deeds.append((heading, what, count))


@pytest.fixture(scope="session")
def workload(tmp_path_factory):
    return Workload(tmp_path_factory.mktemp("workload"), files=600)


@pytest.fixture
def small_steps(monkeypatch):
    shrink(monkeypatch)


@pytest.fixture(params=["sqlite", "postgres"])
def back_end(request, tmp_path_factory):
    """`back_end.site(catalog)` is a new folder, with a copy of that catalog on this back end."""
    server = request.getfixturevalue("postgres") if request.param == "postgres" else None
    sites = []

    def site(catalog=None):
        sites.append(Site(tmp_path_factory.mktemp("site"), server, catalog))
        return sites[-1]

    yield SimpleNamespace(name=request.param, server=server, site=site)
    for one in sites:
        one.discard()


def pytest_terminal_summary(terminalreporter):
    account = {}
    for outcome in "passed", "failed":
        for report in terminalreporter.stats.get(outcome, ()):
            for heading, what, count in dict(report.user_properties).get("torture", ()):
                account.setdefault(heading, Counter())[what] += count
    if account:
        terminalreporter.section(f"what the fault campaign did, with the seed {SEED}")
    for heading, counts in sorted(account.items()):
        terminalreporter.line(f"{counts.total():>9,} {heading}")
        for what, count in sorted(counts.items()):
            terminalreporter.line(f"{count:>15,} {what}")
