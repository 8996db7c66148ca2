"""Whether the new bytes of a file look like damage, and not like an edit. It reads both ends."""

import re
from collections import Counter
from contextlib import suppress
from math import sqrt

from filemend._model.observation import Observation
from filemend._rules.media_types import TEXT, MediaType, media_type
from filemend._rules.type_correction import UNKNOWN, plain_type
from filemend._sources.blobs import Blob
from filemend._sources.damage import ChangedError
from filemend._sources.sniff.format_ends import lacks_its_end, seems_cut
from filemend._sources.sniff.sample import SNIFFER, TAIL_BYTES, Sample, SniffedType
from filemend._sources.sniff.sniffer import sniff
from filemend._sources.sniff.text_formats import as_text
from filemend._sources.storage.addresses import open_blob

_FEWEST_BYTES_OF_NOISE, _MOST_BYTES_OF_NOISE = 16, 4096
# libmagic finds short signatures in noise too. Those of these types are too long for that.
_COMPRESSED = {f"application/x-{name}" for name in ("lz4", "lzma", "lzip", "lzop", "lrzip")}
# A program may save a file in another format of its kind, and keep the name.
_KINDS = re.compile(r"(image/)|(audio/|video/)|(.*(?:msword|ms-excel|powerpoint|document\.|/rtf))")


def sign_of_damage(blob: Blob, old_type: str | None, old_size: int | None) -> str | None:
    """A clause that says what is wrong, given what the file was."""
    if old_size == 0:
        return None
    if not blob.size:
        return "it is now empty"
    sample, old_type = Sample.of(blob), plain_type(old_type) or UNKNOWN
    if _is_zeroed(sample):
        return "it now holds only zeros"
    found = sniff(sample)
    held, seen = media_type(old_type), media_type(found.mimetype)
    has_kept_a_format = seen.key == held.key != UNKNOWN and not seen.is_unknown
    if _is_noise(sample, found) and not has_kept_a_format:
        return "it now holds random bytes, as if it were encrypted"
    if _has_lost_its_format(held, seen):
        return f"it is no longer {old_type}"
    has_grown = old_size is not None and blob.size > old_size
    is_cut = found.truncated or lacks_its_end(blob, sample)
    return (
        "its end is gone"
        if is_cut or (not has_grown and seems_cut(blob, sample, old_type))
        else None
    )


def is_garbled(blob: Blob) -> bool:
    """Whether it holds nothing that any program could open, as far as that shows."""
    sample = Sample.of(blob)
    return bool(blob.size) and (_is_zeroed(sample) or _is_noise(sample, sniff(sample)))


def is_garbled_at(address: str) -> bool:
    """False if it cannot be looked into."""
    with suppress(OSError, ChangedError), open_blob(address) as blob:
        return is_garbled(blob)
    return False


def may_be_garbled(seen: Observation) -> bool:
    """False if what was read of it already shows a format."""
    sniffer = seen.place.sniffer if seen.place else None
    return bool(seen.size) and not _is_known(sniffer, seen.mimetype)


def _is_known(sniffer: str | None, mimetype: str | None) -> bool:
    return mimetype in _COMPRESSED or (sniffer == SNIFFER and mimetype not in (None, UNKNOWN))


def _is_zeroed(sample: Sample) -> bool:
    return not (sample.head.strip(b"\0") or sample.tail(TAIL_BYTES).strip(b"\0"))


def _is_noise(sample: Sample, found: SniffedType) -> bool:
    """Compressed data is as even, but has a signature."""
    start = sample.head[:_MOST_BYTES_OF_NOISE]
    is_known = _is_known(found.sniffer, found.mimetype)
    if is_known or len(start) < _FEWEST_BYTES_OF_NOISE or as_text(start) is not None:
        return False
    equal_pairs = sum(count * (count - 1) for count in Counter(start).values()) / 2
    by_chance = len(start) * (len(start) - 1) / 2 / 256
    # A short header may come first.
    return equal_pairs <= 1.1 * by_chance + 6 * sqrt(by_chance) + 3


def _has_lost_its_format(held: MediaType, seen: MediaType) -> bool:
    """Any text may become any other. A format without a signature cannot be told."""
    kinds = [(match := _KINDS.match(one.key)) and match.lastindex for one in (held, seen)]
    if held.is_unknown or (kinds[0] and kinds[0] == kinds[1]):
        return False
    if held.lineage & seen.lineage or held.families & seen.families:
        return False
    if held.is_text:
        return not seen.may_be_text or seen.key == UNKNOWN
    return held.mark is not None and not seen.lineage & (held.also | held.undecided) - {TEXT}
