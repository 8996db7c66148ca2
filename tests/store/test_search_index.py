"""Finding files by a URL or by words, from the index."""

import random
from contextlib import closing

import pytest

from filemend import Catalog
from filemend._model.errors import NotFoundError
from filemend._model.search_terms import words_in
from filemend._query.conditions import parse_selection
from filemend._store.backends import open_store
from filemend._store.sql import key_blocks, lookup_index
from filemend._store.sql.lookup_index import Lookup, keys_from
from tests.support.samples import dumped, ident, pdf


def linked(number, *urls):
    return dumped(number) | {"urls": [{"url": url, "rel": "web"} for url in urls]}


@pytest.fixture
def catalog(location):
    with Catalog(location, create=True) as catalog:
        yield catalog


def selected(catalog, *where):
    return sorted(file.ident for file in catalog.files(where=where))


def test_files_are_found_by_every_url_and_name_that_they_have_now(catalog, tmp_path):
    catalog.load([linked(1, "http://a.org/Annual_Report-1998.pdf"), linked(2, "http://a.org/r")])
    (drive := tmp_path / "drive").mkdir()
    (drive / "Réunion report2001.pdf").write_bytes(pdf(7))
    catalog.load(drive)
    local = catalog.get(drive / "Réunion report2001.pdf")
    assert selected(catalog, "word=REPORT") == sorted([ident(1), local.ident])
    assert selected(catalog, "word=2001 reunion") == [local.ident]
    assert selected(catalog, "word=report", "not:word=annual") == [local.ident]
    assert selected(catalog, "word=annual 2001") == selected(catalog, "word=repo") == []
    assert selected(catalog, "url=http://a.org/r") == [ident(2)]
    assert selected(catalog, "url=https://a.org/r") == []
    assert selected(catalog, f"url={local.urls[0].url}") == [local.ident]

    (drive / "Réunion report2001.pdf").rename(drive / "minutes.pdf")
    catalog.audit(accept=["moved"])
    job = catalog.load(
        [linked(2, "http://a.org/r") | {"ident": ident(3)}, linked(4, "ftp://b/minutes")]
    )
    assert selected(catalog, "word=reunion") == []
    assert selected(catalog, "word=minutes") == sorted([local.ident, ident(4)])
    catalog.undo(job.id)
    assert selected(catalog, "word=minutes") == [local.ident]
    assert catalog.verify() == []


def test_get_prefers_the_very_url_to_another_spelling_or_a_capture(catalog):
    capture = "https://web.archive.org/web/20170101000000/http://a.org/b"
    catalog.load([linked(1, "http://a.org/a"), linked(2, "https://a.org/a"), linked(3, capture)])
    for url, numbers in [
        ("https://a.org/a", [2]),
        ("https://a.org/a#top", [1, 2]),
        ("https://a.org/b", [3]),
        (capture, [3]),
    ]:
        assert {file.ident for file in catalog.find(url)} == set(map(ident, numbers)), url
    for url in "http://a.org/A", "http://a.org/", "http://me:secret@a.org/\udcff":
        with pytest.raises(NotFoundError) as refusal:
            catalog.get(url)
        assert "secret" not in str(refusal.value)


def test_a_search_reads_only_the_files_that_the_index_names(catalog, location):
    catalog.load([linked(n, f"http://a.org/{n % 2}/paper-{n}.pdf") for n in range(3000)])
    with closing(open_store(location)) as store:
        read, at = [], store.files._revisions.active
        store.files._revisions.active = lambda ids, **how: read.extend(ids) or at(ids, **how)
        for where in "word=paper 2999 pdf", "url=http://a.org/1/paper-2999.pdf":
            steps = list(store.files.scan(parse_selection([where])))
            assert sum(len(step.positions) for step in steps) == 1
            assert len(steps) <= 3
        assert len(read) == 1


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("IMG_0012.JPG", "img 0012 jpg"),
        ("minutes2017a v2", "minutes2017a v 2"),
        ("Re\u0301union d'été.doc", "reunion d ete doc"),
        ("Straße Αθήνα", "strasse αθηνα"),
        ("年報2020", "年 報 2020"),
        ("3f78a1c2.pdf", "3f78a1c2 pdf"),
        ("bad\udcffbyte", "bad byte"),
    ],
)
def test_the_words_of_a_name(name, words):
    assert words_in(name) == words.split()


@pytest.mark.parametrize("seed", range(3))
def test_keys_are_found_however_they_came_and_wherever_they_wait(
    catalog, location, monkeypatch, seed
):
    for module, name, value in [
        (key_blocks, "_KEYS_IN_A_BLOCK", 4),
        (key_blocks, "_FEW_KEYS", 10),
        (lookup_index, "_FEW_KEYS", 15),
        (lookup_index, "_BLOCKS_IN_A_STEP", 3),
        (lookup_index, "_KEYS_AT_A_TIME", 30),
    ]:
        monkeypatch.setattr(module, name, value)
    chance = random.Random(seed)
    hashes = [0, 1, 2**32 - 1, *(chance.getrandbits(32) for _ in range(5))]
    held = {hash: set() for hash in hashes}
    with closing(open_store(location)) as store:
        lookup = Lookup(store.db)
        for _ in range(12):
            size = chance.choice([1, 12, 200])
            some = chance.choices(hashes, range(1, 9), k=size)
            ids = chance.choices([*range(1, 300), lookup_index.MAX_FILE_ID], k=size)
            with store.writing():
                lookup.add([("word", keys_from(some, ids))], 1)
            for hash, id in zip(some, ids):
                held[hash].add(id)
            if chance.random() < 0.4:
                lookup.settle()
            wanted, after = chance.sample(hashes, chance.randint(1, 3)), chance.randrange(100)
            found = [id for ids, _ in lookup.with_all("word", wanted, after) for id in ids]
            common = set.intersection(*map(held.get, wanted))
            assert found == sorted(id for id in common if id > after)
            asked = keys_from([hashes[3]] * 300, range(300))
            assert lookup.lacking("word", asked) == sorted(set(range(300)) - held[hashes[3]])
        assert list(key_blocks.KeyBlocks(store.db, "word").malformed()) == []
