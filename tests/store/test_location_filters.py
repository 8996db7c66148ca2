"""Filters on locations give what looking at each would, and by an index."""

import unicodedata
from itertools import product
from random import Random

import pytest
from msgspec.structs import replace

from filemend import Audit, Catalog, Observation
from filemend._model.location import LocationFilter, is_under
from filemend._model.selection import LocationCondition
from filemend._rules.location_urls import url_of
from filemend._store.sql.locations import _files_in
from tests.support.bare_volumes import create, move
from tests.support.catalogs import digest

ADDRESSES = "/m/a", "/m/twin", "/m/a/in", "/m/a-b", "/m/cafe\u0301", "s3://bucket/p", "/m/old"
NAMES = "x", "X", "in", "in-2", "caf\xe9", "cafe\u0301", "odd\udcff"
TIMES = "2020-01-01T00:00:00.000000Z", "2024-01-01T00:00:00.000000Z"


@pytest.fixture
def store(location):
    random = Random(1)
    with Catalog(location, create=True) as catalog:
        store = catalog._store
        addresses = *ADDRESSES, *(f"/many/{number}" for number in range(500))
        volumes = create(catalog, *addresses)
        homes = [*addresses, "/m/loose", ""]
        rows = [Observation(sha1=digest("id"), id="7")]
        rows.append(Observation(sha1=digest("rare"), urls=(url_of("/m/a/rare"),)))
        for number, address in enumerate(homes + (homes[:7] + homes[-2:]) * 40):
            path = "/".join([address, *random.choices(NAMES, k=random.randint(1, 3))])
            rows.append(Observation(sha1=digest(number), urls=(url_of(path),)))
        catalog.load(rows)
        move(catalog, "twin", "/m/a")
        results = "intact", "intact", "unverified", "corrupt", "missing", "unfetched"
        for moved in volumes[6:8], []:
            checks = [
                replace(one, checked=random.choice(TIMES), result=random.choice(results))
                for one in everything(store)
                if one.path and random.random() < 0.4
            ]
            store.audits.record(store.audits.create(Audit(counts={})), checks)
            for one in moved:
                move(catalog, one.name, f"/m/new{one.id}")
        yield store


def everything(store):
    held = store.locations.of_files(list(range(1, store.files.last_position() + 1)))
    return [one for some in held.values() for one in some]


def meets(one, where):
    name = unicodedata.normalize("NFC", (one.path or "").rpartition("/")[2]).casefold()
    return (
        (where.under is None or (one.path and is_under(one.path, where.under)))
        and where.volume in (None, one.volume_id)
        and where.name in (None, name)
        and where.result in (None, one.result)
        and not (where.is_at_risk and one.result in (None, "intact", "unfetched"))
        and (where.checked_before is None or (one.checked or "") < where.checked_before)
    )


def test_each_filter_gives_what_looking_at_every_location_gives(store):
    random, held = Random(2), everything(store)
    folders = (
        "/",
        "/m",
        "/m/a",
        "/m/a/",
        "/m/a/in",
        "/m/caf\xe9",
        "/m/new7",
        "/m/old",
        "s3://bucket",
    )
    files = [one.path for one in random.sample(held[-300:], 6) if one.path]
    unders = [None] * 4 + [*folders, "/many/4", "/m/loose", "/m/a/caf\xe9", *files]
    for _ in range(150):
        where = LocationFilter(
            under=random.choice(unders),
            volume=random.choice([None] * 6 + [0, 1, 2, 3, 7]),
            name=random.choice([None] * 6 + ["x", "caf\xe9"]),
            is_at_risk=random.random() < 0.2,
            result=random.choice([None] * 8 + ["intact", "unverified", "corrupt", "unfetched"]),
            checked_before=random.choice([None, None, TIMES[1]]),
        )
        wanted = [one for one in held if meets(one, where)]
        assert store.locations.count(where) == len(wanted), where
        order = random.choice(["path", "id", "file", "age"])
        found = [one for step in store.locations.select(where, order=order) for one in step]
        numbers = [sorted(one.number for one in some if one.path) for some in (found, wanted)]
        assert numbers[0] == numbers[1], (where, order)


@pytest.mark.parametrize(("kind", "value"), [("under", "/m"), ("under", "/"), ("volume", "1")])
def test_listing_the_files_of_a_large_place_gives_up_at_the_limit(store, kind, value):
    assert len(store.locations.files_meeting(LocationCondition(kind, value), 11)) == 11


def test_no_filter_reads_the_whole_table(store):
    filters = [
        LocationFilter(under="/m/a/x"),
        LocationFilter(under="/m"),
        LocationFilter(volume=7),
        LocationFilter(volume=7, checked_before=TIMES[1]),
        LocationFilter(name="rare"),
        LocationFilter(id="7"),
        LocationFilter(is_at_risk=True),
        LocationFilter(result="corrupt", volume=1),
    ]
    explain = "EXPLAIN QUERY PLAN" if store.is_embedded else "EXPLAIN"
    for where, order in product(filters, (None, "path")):
        for one in store.locations._ranges(where, order):
            rows = store.db.rows(f"{explain} {_files_in(one)}", limit=10, **one.values)
            plan = "\n".join(row[-1] for row in rows) + "\n"
            whole = "SCAN location\n", "SCAN folder", "Seq Scan"
            whole += () if "Index Cond: (id = named.value)" in plan else ("location_pkey",)
            assert not any(text in plan for text in whole), (where, plan)
