"""The benchmarks' catalog and rows, shaped like the Internet Archive's backfill.

Each file has a SHA-1, a claimed type, one release id and two URLs; one in five has a redundant
third. The rows are gzipped, in an order unrelated to the catalog's. All is a function of the
file's number, so a smaller workload is part of a larger one.
"""

import hashlib
import json
import math
from functools import cache
from pathlib import Path

from isal import igzip

_LETTERS = b"abcdefghijklmnopqrstuvwxyz234567" * 8
_STRIDE = 2_654_435_761


def sha1_of(number: int) -> str:
    return hashlib.sha1(b"%d" % number).hexdigest()


def ident_of(kind: str, number: int) -> str:
    noise = hashlib.sha256(f"{kind} {number}".encode()).digest()
    return noise[:25].translate(_LETTERS).decode() + "a"


def values_of(number: int) -> tuple[str, str, str, int, str]:
    """The SHA-1, MD5, SHA-256, size and type. One "PDF" in fifty is really a page."""
    body = b"%d" % number
    sha256 = hashlib.sha256(body).hexdigest()
    size = 20_000 + int(sha256[:6], 16) % 3_000_000
    mimetype = "text/html" if number % 50 == 7 else "application/pdf"
    return sha1_of(number), hashlib.md5(body).hexdigest(), sha256, size, mimetype


def dump_line(number: int, known: tuple[str, ...] = ("sha1",)) -> str:
    sha1 = sha1_of(number)
    held = f'"sha1":"{sha1}"'
    if known != ("sha1",):
        values = dict(zip(("sha1", "md5", "sha256", "size"), values_of(number)))
        held = ",".join(f'"{name}":{json.dumps(values[name])}' for name in known)
    original = f"http://journal{number % 9973}.example.org/article/download/{number}/{sha1[:8]}.pdf"
    replayed = '{"url":"https://web.archive.org/web/%s/%s","rel":"webarchive"}'
    listed = f'{{"url":"{original}","rel":"web"}},{replayed % (_stamp(number % 840), original)}'
    if number % 5 == 0:
        listed += f",{replayed % (2017, original)}"
    noise = hashlib.md5(b"revision %d" % number).hexdigest()
    revision = f"{noise[:8]}-{noise[8:12]}-{noise[12:16]}-{noise[16:20]}-{noise[20:]}"
    return (
        f'{{"release_ids":["{ident_of("release", number)}"],"mimetype":"application/pdf",'
        f'"urls":[{listed}],{held},"revision":"{revision}",'
        f'"ident":"{ident_of("file", number)}","state":"active"}}\n'
    )


def row_line(number: int) -> str:
    sha1, md5, sha256, size, mimetype = values_of(number)
    return (
        f'{{"sha1hex":"{sha1}","md5hex":"{md5}","sha256hex":"{sha256}",'
        f'"size_bytes":{size},"mimetype":"{mimetype}"}}\n'
    )


def scan_line(number: int) -> str:
    """The row as `scan` writes it for a file in a folder."""
    path = f"/archive/{number // 1000}/{number}.pdf"
    return (
        f'{row_line(number)[:-2]},"path":"{path}","inode":{number + 1},'
        f'"modified":"2020-01-01T00:00:00.{number % 999_983:06}Z",'
        f'"urls":[{{"url":"file://{path}","rel":"file"}}],"sniffer":"filemend"}}\n'
    )


def csv_line(number: int) -> str:
    return ",".join(map(str, values_of(number))) + "\n"


def dump(folder: Path, count: int, *known: str) -> Path:
    """Its files have a SHA-1, or else those of sha1, md5 and size that are named."""
    lines = (dump_line(number, known or ("sha1",)) for number in range(count))
    return _written(folder / f"{'-'.join(['dump', *known])}-{count}.json.gz", lines)


def rows(folder: Path, count: int) -> Path:
    return _written(folder / f"rows-{count}.json.gz", map(row_line, _shuffled(count)))


def sparse_rows(folder: Path, count: int) -> Path:
    """For every sixth of that many files."""
    lines = (row_line(6 * number) for number in _shuffled(count // 6))
    return _written(folder / f"sparse-{count}.json.gz", lines)


def scan_rows(folder: Path, count: int) -> Path:
    return _written(folder / f"scan-{count}.json.gz", map(scan_line, range(count)))


def csv_rows(folder: Path, count: int) -> Path:
    lines = map(csv_line, _shuffled(count))
    return _written(folder / f"rows-{count}.csv.gz", lines, "sha1,md5,sha256,size,mimetype\n")


@cache
def _stamp(number: int) -> str:
    return f"2017{number % 12 + 1:02}{number % 28 + 1:02}{number % 24:02}{number % 60:02}00"


def _shuffled(count: int):
    assert math.gcd(_STRIDE, count) == 1
    return (number * _STRIDE % count for number in range(count))


def _written(path: Path, lines, header: str = "") -> Path:
    """The file, which is made only if an earlier run has not left it."""
    if not path.exists():
        partial = path.with_suffix(".partial")
        with igzip.open(partial, "wt") as stream:
            stream.write(header)
            stream.writelines(lines)
        partial.rename(path)
    return path
