"""Scans archives and documents that were damaged at random.

For a long campaign: `python -m tests.support.mutated_archives COUNT [FIRST_SEED]`.
"""

import faulthandler
import random
import sys
import tempfile
import zipfile
import zlib
from collections import Counter
from functools import cache
from pathlib import Path

import brotli

from filemend._sources.damage import Damage
from tests.support import archives as make
from tests.support.scanning import intact, observe_at, scan

_SECONDS_TO_A_HANG = 60
_BODIES = [make.pdf(n, 50 * 3**n) for n in range(5)] + [make.LOGIN_PAGE]
_TOKENS = (b"\r\n", b"\r\n\r\n", b"WARC/1.0\r\n", b"\x1f\x8b\x08", b"-1", b"9" * 25, b"\0" * 9)


def run_campaign(count, folder, first_seed=0):
    """Counts the outcomes. Raises, naming the seed, on a traceback or a wrong digest."""
    outcomes = Counter()
    for seed in range(first_seed, first_seed + count):
        faulthandler.dump_traceback_later(_SECONDS_TO_A_HANG, exit=True, file=sys.__stderr__)
        try:
            outcomes[_try(seed, folder)] += 1
        except BaseException as error:
            error.add_note(f"With the seed {seed}.")
            raise
        finally:
            faulthandler.cancel_dump_traceback_later()
    return outcomes


def _try(seed, folder):
    chance = random.Random(seed)
    name, original, is_checked = chance.choice(_originals())
    data = original
    changes = chance.choice((1, 1, 1, 2, 5))
    # A declared digest shows one change, but a second may remove the declaration.
    is_checked = is_checked or (changes == 1 and name.endswith(".bin"))
    for _ in range(changes):
        data = _mutate(data, chance)
    path = folder / name
    path.write_bytes(data)
    found = scan(path)

    assert all(damage.source == str(path) and damage.cause for damage in found.damages)
    for seen in found.observations:
        if seen.place.offset is None:
            assert seen.sha1 == make.sha1(data)
        elif seen.sha1 is None:
            # A revisit, which may have lost its digest, gives no values.
            assert (seen.md5, seen.sha256, seen.size, seen.mimetype) == (None,) * 4 or seen.flaw
        elif is_checked and not seen.flaw:
            assert _is_true(seen), seen
    record = observe_at(str(path), chance.choice((0, chance.randrange(len(original)))))
    assert (record.source if isinstance(record, Damage) else record.place.source) == str(path)
    return "damage named" if found.damages else "read" if intact(found) else "nothing intact"


def _is_true(seen):
    """Whether it is a body as it was stored, or decoded. A lost header leaves it undecoded."""
    return seen.sha1 in {make.sha1(body) for body in _BODIES + [body for body, _ in _stored()]}


def _mutate(data, chance):
    at = chance.randrange(len(data) + 1)
    length = chance.choice((1, 1, 2, 4, 30, 500))
    other = chance.randrange(len(data) + 1)
    flipped = bytes(byte ^ 1 << chance.randrange(8) for byte in data[at : at + 1])
    return chance.choice(
        (
            data[:at],
            data[:at] + flipped + data[at + 1 :],
            data[:at] + chance.randbytes(length) + data[at + length :],
            data[:at] + data[at + length :],
            data[:at] + data[other : other + length] + data[at:],
            data[:at] + chance.choice(_TOKENS) + data[at:],
            data[:at] + data,
        )
    )


@cache
def _stored():
    return [
        (_BODIES[0], {}),
        (make.chunked(_BODIES[1]), {"Transfer-Encoding": "chunked"}),
        (make.gzipped(_BODIES[2]), {"Content-Encoding": "gzip"}),
        (brotli.compress(_BODIES[3]), {"Content-Encoding": "br"}),
        (zlib.compress(_BODIES[4]), {"Content-Encoding": "deflate"}),
        (_BODIES[5], {"Content-Length": len(_BODIES[5])}),
    ]


@cache
def _originals():
    """Each with its name, and whether a checksum on every record lets a reader see any change."""
    urls = [f"http://a.org/{n}" for n in range(len(_BODIES))]
    warc = [make.capture(url, *stored) for url, stored in zip(urls, _stored(), strict=True)]
    warc.insert(2, make.revisit(urls[0], _BODIES[0]))
    arc = [make.arc_description()] + [
        make.arc_record(url, make.http_response(*stored))
        for url, stored in zip(urls, _stored(), strict=True)
    ]
    packed = {"a.warc.gz": make.pack(warc)[0]}
    office = {"[Content_Types].xml": b"<Types/>", "word/document.xml": b"<w/>", "mimetype": b"x"}
    return [
        *(
            (f"{how}.bin", make.pack(warc, how)[0], how in ("gzip", "zstd"))
            for how in make.PACKINGS
        ),
        ("named.warc.gz", make.pack(warc)[0], True),
        ("named.warc.zst", make.pack(warc, "zstd-dictionary")[0], True),
        ("plain.arc", make.pack(arc, "plain")[0], False),
        ("packed.arc.gz", make.pack(arc)[0], True),
        ("stored.wacz", make.wacz(packed), True),
        ("deflated.wacz", make.wacz(packed, zipfile.ZIP_DEFLATED), True),
        ("office.docx", make.zipped(office, zipfile.ZIP_DEFLATED), False),
        ("paper.pdf", _BODIES[0], False),
        ("page.html", make.LOGIN_PAGE, False),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        count, *first_seed = map(int, sys.argv[1:])
        print(dict(run_campaign(count, Path(scratch), *first_seed)))
