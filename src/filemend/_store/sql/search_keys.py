"""The look-up keys by which files are found from a URL or a word, and locations from a name."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from operator import contains

from filemend._model.file import Url
from filemend._model.search_terms import loose_url, name_in, words_in
from filemend._model.table import picker, rows_where
from filemend._store.sql.lookup_index import keys_of


def url_keys(urls: Sequence[Sequence[Url]], ids: Iterable[int]) -> dict[str, bytes]:
    """By kind, given the URLs that go with each id."""
    texts = [url.url for some in urls for url in some]
    owners = list(chain.from_iterable(map(repeat, ids, map(len, urls))))
    loose = list(map(loose_url, texts))
    named = dict.fromkeys(zip(map(name_in, texts), owners))
    # A capture is found by its original's URL too.
    captures = picker(rows_where(map(contains, loose, repeat("://"))))
    originals = [url.rpartition("://")[2] for url in captures(loose)]
    return {
        "url": keys_of(loose, owners) + keys_of(originals, captures(owners)),
        "word": word_keys([name for name, _ in named], [id for _, id in named]),
    }


def word_keys(names: Iterable[str], ids: Sequence[int]) -> bytes:
    import numpy

    words = list(map(words_in, names))
    owners = numpy.array(ids, int).repeat(numpy.fromiter(map(len, words), int, len(ids)))
    return keys_of(chain.from_iterable(words), owners)
