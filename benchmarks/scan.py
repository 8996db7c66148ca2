"""Times `filemend scan` beside other tools, and measures its memory on huge inputs.

    python -m benchmarks.scan MEGABYTES [--huge MEGABYTES] [--folder DIR]

Prints one JSON object. Inputs are in the page cache, each time is the best of several, and the
tools must agree on every SHA-256.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from isal import igzip

from benchmarks.measure import measure
from tests.support import archives as make

_FILEMEND = Path(sys.executable).with_name("filemend")
_MB = 1_000_000
_ARCHIVES = 4
_SHA256 = re.compile(rb"\b[0-9a-f]{64}\b")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("megabytes", type=int, help="of files, and again of archived payloads")
    parser.add_argument("--huge", type=int, help="MB in the huge file and record (5 times as many)")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--folder", help="where to make the inputs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        folder, size = Path(scratch), options.megabytes * _MB
        # An installed program has its bytecode, also where the environment forbids writing any.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        report = {
            "folder": _compare_on_folder(folder / "papers", size, options.runs),
            "warc_gz": _compare_on_archives(folder / "crawl", size, options.runs),
            "memory": _measure_memory(folder, options.huge * _MB if options.huge else 5 * size),
        }
    print(json.dumps(report, indent=2))


def _compare_on_folder(folder, size, runs):
    folder.mkdir()
    for number, body in enumerate(_bodies(size, pdf_share=1)):
        (folder / f"{number}.pdf").write_bytes(body)
    rivals = {
        "hashdeep": ["hashdeep", "-c", "md5,sha1,sha256", "-r", folder],
        "rhash": ["rhash", "--md5", "--sha1", "--sha256", "-r", folder],
    }
    return _compare(folder, rivals, size, runs) | {"target": 1.5}


def _compare_on_archives(folder, size, runs):
    """A crawl for papers: one capture in five is a PDF, and the rest are pages that led to it."""
    folder.mkdir()
    for number, body in enumerate(_bodies(size, pdf_share=0.2)):
        url = f"https://example.org/{number}"
        request = make.warc_record("request", url, b"GET /%d HTTP/1.1\r\n\r\n" % number)
        response = make.capture(url, body, {"Content-Length": len(body)})
        with (folder / f"{number % _ARCHIVES}.warc.gz").open("ab") as archive:
            archive.write(make.gzipped(request) + make.gzipped(response))
    loop = [sys.executable, Path(__file__).with_name("warcio_loop.py"), *folder.iterdir()]
    return _compare(folder, {"warcio_loop": loop}, size, runs) | {"target": 2}


def _compare(folder, rivals, size, runs):
    commands = {"filemend": [_FILEMEND, "scan", folder], **rivals}
    seconds = dict.fromkeys(commands, float("inf"))
    digests = {}
    for _ in range(runs):
        for name, command in commands.items():
            run = measure(command, stderr=subprocess.PIPE)
            seconds[name] = min(seconds[name], run.seconds)
            digests[name] = sorted(_SHA256.findall(run.stdout))
    if any(found != digests["filemend"] for found in digests.values()):
        raise SystemExit(f"{', '.join(commands)} disagree on the digests in {folder}.")
    return {
        "bytes": size,
        "payloads": len(digests["filemend"]),
        "seconds": {name: round(value, 2) for name, value in seconds.items()},
        "times_as_fast": round(min(seconds[name] for name in rivals) / seconds["filemend"], 2),
    }


def _bodies(size, pdf_share):
    """PDFs of about a megabyte, whose streams do not compress, and pages of about 40 kB."""
    chance = random.Random(0)
    words = [chance.randbytes(chance.randint(1, 5)).hex().encode() for _ in range(2000)]
    while size > 0:
        if chance.random() < pdf_share:
            body = make.pdf(size, int(chance.lognormvariate(13.3, 1)))
        else:
            text = b" ".join(chance.choices(words, k=int(chance.lognormvariate(8.3, 0.8))))
            body = b"<!DOCTYPE html>\n<html><body><p>%b</p></body></html>\n" % text
        size -= len(body)
        yield body


def _measure_memory(folder, size):
    """A small file goes with each, so that the pool of workers starts and is counted."""
    small, file, archive = folder / "small.pdf", folder / "huge.bin", folder / "huge.warc.gz"
    small.write_bytes(make.pdf())
    with file.open("wb") as stream:
        stream.truncate(size)
    head = make.http_response(b"")
    record = make.warc_record(
        "response", "http://a.org/", head, {"Content-Length": len(head) + size}
    )
    block = random.Random(0).randbytes(_MB // 10).ljust(_MB, b"\0")
    with igzip.open(archive, "wb", compresslevel=1) as stream:
        stream.write(record.removesuffix(b"\r\n\r\n"))
        for _ in range(size // _MB):
            stream.write(block)
        stream.write(b"\r\n\r\n")

    report = {"bytes": size, "target_peak_bytes": 300 * _MB}
    for name, path in {"file": file, "record": archive}.items():
        run = measure([_FILEMEND, "scan", path, small], stderr=subprocess.PIPE)
        if json.loads(run.stdout.splitlines()[0])["size_bytes"] != size:
            raise SystemExit(f"The huge {name} was not read whole.")
        report[name] = {"seconds": round(run.seconds, 2), "peak_bytes": run.peak_bytes}
    return report


if __name__ == "__main__":
    main()
