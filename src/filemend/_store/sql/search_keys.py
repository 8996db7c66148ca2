"""The look-up keys by which files are found from a URL or a word, and locations from a name."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat

from filemend._model.file import Url
from filemend._model.search_terms import loose_url, name_in, words_in
from filemend._store.sql.lookup_index import keys_of


def url_keys(urls: Sequence[Sequence[Url]], ids: Iterable[int]) -> dict[str, bytes]:
    """By kind, given the URLs that go with each id."""
    texts = [url.url for some in urls for url in some]
    owners = _repeated(ids, urls)
    loose = list(map(loose_url, texts))
    # A capture is found by its original's URL too.
    originals = [url.rpartition("://")[2] for url in loose]
    named = dict.fromkeys(zip(map(name_in, texts), owners))
    return {
        "url": keys_of(loose + originals, owners * 2),
        "word": word_keys([name for name, _ in named], [id for _, id in named]),
    }


def word_keys(names: Iterable[str], ids: Iterable[int]) -> bytes:
    words = list(map(words_in, names))
    return keys_of(chain.from_iterable(words), _repeated(ids, words))


def _repeated(ids: Iterable[int], groups: Sequence[Sequence[object]]) -> list[int]:
    return list(chain.from_iterable(map(repeat, ids, map(len, groups))))
