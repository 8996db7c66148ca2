"""Makes and damages the files of the shapes, in the current folder."""

import gzip
import hashlib
import io
import json
import os
import shutil
import sys
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from benchmarks import workload
from filemend import Catalog, Progress

_INSTALLED = "/usr", sys.base_prefix, sys.prefix
# So that a tree's bytes grow with its files, and not with its few largest.
_LARGEST_INSTALLED = 500_000
_RUN = 10


def text(number):
    return b"This is text number %d.\n" % number


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def files_in(folder):
    """In order. `find` goes deeper than Python's recursion does."""
    with os.popen(f"find {folder} -type f -print0") as found:
        return sorted(map(Path, found.read().split("\0")[:-1]))


# Folders


def installed(folder, count):
    """Runs of neighbours from all over the system, in the subfolder `system`."""
    paths = _installed()
    if len(paths) < count:
        raise ValueError(f"This system has only {len(paths):,} installed files. Take a smaller N.")
    for run in range(count // _RUN):
        start = run * len(paths) // (count // _RUN)
        for path in paths[start : start + _RUN]:
            copy = Path(folder, "system", path.relative_to("/"))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)


def texts(pattern, count, content=text):
    """The pattern may hold `{number}` and `{tens}`."""
    for number in range(count):
        write(pattern.format(number=number, tens=number // 10), content(number))


def gzipped(number):
    return gzip.compress(text(number))


def nested(folder, depth):
    """A file on each level."""
    path = Path(folder)
    for number in range(depth):
        write(path / "file", text(number))
        path /= "d"


def huge(path, megabytes):
    Path(path).parent.mkdir()
    block = hashlib.shake_128().digest(10**6)
    with Path(path).open("wb") as file:
        file.writelines([block] * megabytes)


def bag(folder):
    import bagit

    bagit.make_bag(folder, checksums=["sha256"])


def manifest(folder):
    with Path(f"{folder}.sha256").open("w") as lines:
        for path in files_in(folder):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            lines.write(f"{digest}  {path.relative_to(folder)}\n")


def rot(folder, count):
    """Changes a byte in so many files, spread evenly, and keeps their times."""
    for path in _spread(folder, count):
        status = path.stat()
        with path.open("r+b") as file:
            first = file.read(1)[0]
            file.seek(0)
            file.write(bytes([first ^ 1]))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def lose(folder, count):
    for path in _spread(folder, count):
        path.unlink()


def _spread(folder, count):
    paths = [path for path in files_in(folder) if path.stat().st_size]
    return [paths[number * len(paths) // count] for number in range(count)]


@cache
def _installed():
    paths = sorted({path for top in _INSTALLED for path in files_in(top)})
    # A manifest would have to escape the other names.
    plain = (path for path in paths if str(path).isprintable() and "\\" not in str(path))
    readable = (path for path in plain if os.access(path, os.R_OK))
    return [path for path in readable if 0 < path.stat().st_size <= _LARGEST_INSTALLED]


# Listings


def dump_and_rows(count):
    workload.dump(Path(), count).rename("dump.json.gz")
    workload.rows(Path(), count).rename("rows.json.gz")


def dump(path, count, fields):
    """`fields` gives, for a file's number, what it has otherwise than in the workload."""
    files = (json.loads(workload.dump_line(number)) | fields(number) for number in range(count))
    with Path(path).open("w") as lines:
        lines.writelines(json.dumps(file) + "\n" for file in files)


def redundant_urls(file, count):
    """Each with HTTP and with HTTPS."""
    urls = (f"http{'s' * (number % 2)}://a.org/{file}/{number // 2}" for number in range(count))
    return {"urls": [{"url": url, "rel": "web"} for url in urls]}


def crawl(count):
    """`warcs/a.warc.gz` with its `index.cdxj`, and `a.wacz`, which has deflated both."""
    archive, index = io.BytesIO(), []
    for number in range(count):
        noise = hashlib.shake_128(text(number)).hexdigest(2000)
        body = f"<!DOCTYPE html><html><body>{noise}</body></html>\n".encode()
        url, offset = f"http://a.org/{number}", archive.tell()
        writer, head = WARCWriter(archive), StatusAndHeaders("200 OK", [], "HTTP/1.1")
        record = writer.create_warc_record(
            url, "response", io.BytesIO(body), len(body), http_headers=head
        )
        writer.write_record(record)
        place = {"offset": offset, "length": archive.tell() - offset, "filename": "a.warc.gz"}
        fields = {"url": url, "digest": record.rec_headers["WARC-Payload-Digest"], **place}
        index.append(f"org,a)/{number} 20200101000000 {json.dumps(fields)}\n")
    write("index.cdxj", "".join(index).encode())
    write("warcs/a.warc.gz", archive.getvalue())
    with zipfile.ZipFile("a.wacz", "w", zipfile.ZIP_DEFLATED) as wacz:
        wacz.writestr("archive/a.warc.gz", archive.getvalue())
        wacz.writestr("indexes/index.cdxj", "".join(index))
        wacz.writestr("datapackage.json", "{}")


def interrupted_set(assignment):
    """Leaves a job on every file, which was stopped before its first edit."""

    def stop(event):
        if isinstance(event, Progress) and event.phase == "applying":
            raise KeyboardInterrupt

    with (
        Catalog(os.environ["FILEMEND_CATALOG"], watch=stop) as catalog,
        suppress(KeyboardInterrupt),
    ):
        catalog.set(assignment, all=True)
