"""The names of digest algorithms, wherever a listing states them.

A digest's length does not tell its algorithm: SHA3-256 and BLAKE3 are as long as SHA-256.
"""

import re

from filemend._formats.chunks import Malformed
from filemend._formats.value_parsers import quote_value
from filemend._model.digests import (
    ALGORITHM_BY_LENGTH,
    ALGORITHM_NAMES,
    ALGORITHMS,
    HEX_DIGITS,
    Algorithm,
)

# The patterns of the names whose digests have so many hex digits. Under 0, it varies.
_NAMES = {
    32: "md-?5 md-?[24] ed2k xxh3?-?128 xxh3 murmur-?(?:hash)?3",
    40: "sha-?1 sha-?0 aich btih has-?160 quickxor(?:hash)?",
    64: "sha-?(?:2-?)?256 sha-?512[-/t]?256 blake-?(?:2sp?|3|256) sm3 k12 kangarootwelve",
    128: "whirlpool",
    0: "sha-?(?:2-?)?(?:224|384|512) sha-?3 shake-?(?:128|256) keccak blake-?2(?:bp?|sp?)? md-?6 "
    "ripe-?md rmd-?160 xxhash gost-?(?:94|12|2012) streebog snefru edon-?r haval "
    "(?:tiger|skein|gost)(?=-?[125][0-9]{2}) b[23](?=-?sum) hmac-?(?:md5|sha-?1|sha-?256)",
}
_BITS = "128|160|192|224|256|384|512"
_NAME = f"(?:{'|'.join(' '.join(_NAMES.values()).split())})(?:[- ]?(?:{_BITS}))?"
_SUMS = "(?:check)?sums?|hash(?:es)?|digests?|deep|hex"
# Not as a part of a file's name, such as blake3-1.5.tar.gz.
_IN_TEXT = re.compile(rf"(?<![\w/])({_NAME})(?:-?(?:{_SUMS}))?(?![-./]?\w)", re.IGNORECASE)
# A file's name tells only where it ends in the algorithm, apart from words such as `sums`, and a
# date or the mark of a copy.
_IN_FILE_NAME = re.compile(
    rf"(?:(?:^|[-. ])({_NAME})|\.(b[23]|gost))(?:[-. ]?(?:{_SUMS}|manifest))?"
    r"(?:[-. (]++(?:txt|csv|tsv|xlsx|ods|lst|list|log|asc|copy|old|new|bak|[0-9][0-9t:z]*+)\)?)*"
    r"(?:\.(?:gz|zst|bz2|xz))?$",
    re.IGNORECASE,
)
# What a heading may hold beside the names, as in `# Algorithm: SHA3-256` or `[MD5 checksums]`.
_AROUND_NAMES = re.compile(rf"(?:[\W_]|{_SUMS}|algorithms?)*+", re.IGNORECASE)
_COMMON_WORD = re.compile("k12|sm3|md-?[246]|whirlpool|aich|haval", re.IGNORECASE)
_KEPT: dict[str, Algorithm] = {name.replace("_", ""): name for name in ALGORITHMS}
_KEPT |= {f"sha2{name[3:]}": name for name in ALGORITHMS if re.fullmatch("sha[0-9]{3}", name)}

# The name that is said to stand over digests of each length, in hex digits.
Labels = dict[int, str]


def labels_in(text: str) -> Labels:
    """What a column's name says."""
    return _by_length(_IN_TEXT.findall(text.replace("_", "-")))


def labels_of_heading(text: str) -> Labels:
    """What a comment, a title or a sheet's name says, if it is nothing but a label."""
    text = re.sub("[/#;]", " ", text.replace("_", "-"))
    return labels_in(text) if _AROUND_NAMES.fullmatch(_IN_TEXT.sub(" ", text)) else {}


def labels_of_file(path: str) -> Labels:
    found = _IN_FILE_NAME.search(path.rpartition("/")[2].replace("_", "-"))
    return _by_length([found[1] or found[2]] if found else [])


def is_algorithm_name(text: str) -> bool:
    """But for the names that a column of rooms, people or firms may hold too."""
    is_name = re.fullmatch(_NAME, text.replace("_", "-"), re.IGNORECASE)
    return bool(is_name) and not _COMMON_WORD.fullmatch(text)


def kept_algorithm(label: str) -> Algorithm | None:
    return _KEPT.get("".join(filter(str.isalnum, label.lower())))


def require_kept(label: str, where: str) -> Algorithm:
    """The algorithm that a label names. Raises Malformed for any that a catalog does not keep."""
    if algorithm := kept_algorithm(label):
        return algorithm
    name = {"b2": "BLAKE2", "b3": "BLAKE3"}.get(label.lower(), label)
    raise Malformed(f"by {where}, the digest is {quote_value(name)}, not an {ALGORITHM_NAMES}")


def _by_length(names: list[str]) -> Labels:
    """Of several names for one length, one that a catalog does not keep counts, or the first."""
    labels: Labels = {}
    for name in names:
        for length in (lengths := _lengths(name)):
            # An algorithm of any length is seldom cut as short as MD5 or SHA-1.
            is_rival = len(lengths) == 1 or length >= HEX_DIGITS["sha256"]
            if length not in labels or (is_rival and kept_algorithm(labels[length])):
                labels[length] = name
    return labels


def _lengths(name: str) -> list[int]:
    """Those lengths of the digests that a catalog keeps which this algorithm's may have too."""
    lengths = [
        length
        for length, patterns in _NAMES.items()
        if length and re.fullmatch(patterns.replace(" ", "|"), name, re.IGNORECASE)
    ]
    # SHAKE's number is its strength.
    if bits := re.fullmatch(f"(?!shake).*({_BITS})", name, re.IGNORECASE):
        lengths = [int(bits[1]) // 4]
    return [length for length in ALGORITHM_BY_LENGTH if length in lengths or not lengths]
