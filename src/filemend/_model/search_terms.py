"""What a file is searched by: its URLs, loosely, and the words of its names.

Catalogs store hashes of these, so a change here needs a new format that makes them again.
"""

import re
import unicodedata
from urllib.parse import unquote

from filemend._model.credentials import without_user
from filemend._model.location import Location

_LETTER, _RUN_ENDS = r"[^\W\d_]", r"(?![^\W_])"
# `minutes2017` is two words. A longer mix of letters and digits, such as a digest, is one.
_WORD = re.compile(rf"{_LETTER}++(?=\d*+{_RUN_ENDS})|\d++(?={_LETTER}*+{_RUN_ENDS})|[^\W_]++")
_ACCENT = re.compile("[\u0300-\u036f]")
# Chinese and Japanese put no spaces between words.
_WORD_BY_ITSELF = re.compile("[\u3041-\u30ff\u3400-\u9fff]")


def words_in(name: str) -> list[str]:
    """Its runs of letters and of digits, in lower case and without accents."""
    if not name.isascii():
        name = _ACCENT.sub("", unicodedata.normalize("NFKD", name.casefold()))
        name = _WORD_BY_ITSELF.sub(r" \g<0> ", name)
    return _WORD.findall(name.lower())


def name_at(location: Location) -> str:
    """Empty for a record, which has none."""
    return (location.path or "").rpartition("/")[2] if location.offset is None else ""


def name_in(url: str) -> str:
    """The last part of its path."""
    if "@" in url:
        url = without_user(url)
    path = url.partition("#")[0].partition("?")[0]
    return (unquote(path) if "%" in path else path).rstrip("/").rpartition("/")[2]


def loose_url(url: str) -> str:
    """What is equal for all spellings of a URL, and for few other URLs."""
    if "@" in url:
        url = without_user(url)
    rest = url.partition("#")[0].partition("://")[2] or url
    rest = (unquote(rest) if "%" in rest else rest).lower()
    if ":80/" in rest or ":443/" in rest:
        rest = rest.replace(":80/", "/").replace(":443/", "/")
    return rest.rstrip("/")
