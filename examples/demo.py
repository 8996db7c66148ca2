"""A tour of filemend on five made-up files. It runs the real commands, in a new folder."""

import gzip
import hashlib
import json
import os
import shlex
import subprocess
import sys
from base64 import b32encode
from pathlib import Path

FILEMEND = Path(sys.executable).with_name("filemend")
LOGIN_PAGE = b"<!DOCTYPE html><html><title>Sign in</title><body>Sign in to read.</body></html>"


def pdf(title):
    return b"%%PDF-1.4\n1 0 obj\n<< /Title (%s) >>\nendobj\ntrailer\n<< >>\n%%%%EOF\n" % title


# Every one was served as a PDF. The first three have rows to import; the others are in a WARC.
BODIES = {
    "http://journal.example/tides.pdf": pdf(b"Tides"),
    "http://journal.example/lichens.pdf": pdf(b"Lichens"),
    "http://journal.example/glaciers.pdf": pdf(b"Glaciers"),
    "http://press.example/moths.pdf": pdf(b"Moths"),
    "http://press.example/peat.pdf": LOGIN_PAGE,
}


def dumped_file(url, body):
    """An entry as a crawl index leaves it: a SHA-1, the server's word, and a placeholder URL."""
    captures = [f"https://web.archive.org/web/{stamp}/{url}" for stamp in (2017, 20170922010835)]
    return {
        "ident": b32encode(hashlib.md5(body).digest()).decode().rstrip("=").lower(),
        "state": "active",
        "sha1": hashlib.sha1(body).hexdigest(),
        "mimetype": "application/pdf",
        "urls": [{"url": url, "rel": "web"}, *({"url": c, "rel": "webarchive"} for c in captures)],
    }


def file_meta_row(body):
    digests = {
        f"{name}hex": hashlib.new(name, body).hexdigest() for name in ("sha1", "md5", "sha256")
    }
    return {**digests, "size_bytes": len(body), "mimetype": "application/pdf"}


def warc_record(url, body):
    reply = b"HTTP/1.1 200 OK\r\nContent-Type: application/pdf\r\n\r\n" + body
    header = (
        f"WARC/1.1\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\n"
        f"WARC-Date: 2017-09-22T01:08:35Z\r\nWARC-Record-ID: <urn:example:{url}>\r\n"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(reply)}\r\n\r\n"
    )
    return gzip.compress(header.encode() + reply + b"\r\n\r\n")


def write_inputs(folder):
    def write_lines(name, objects):
        (folder / name).write_text("".join(json.dumps(one) + "\n" for one in objects))

    captures = list(BODIES.items())
    write_lines("dump.jsonl", (dumped_file(url, body) for url, body in captures))
    write_lines("rows.jsonl", (file_meta_row(body) for _, body in captures[:3]))
    (folder / "crawl.warc.gz").write_bytes(b"".join(warc_record(*one) for one in captures[3:]))


def tour(folder):
    env = {name: value for name, value in os.environ.items() if not name.startswith("FILEMEND_")}

    def step(why, command):
        print(f"\n# {why}\n$ filemend {command}", flush=True)
        subprocess.run([FILEMEND, *shlex.split(command)], cwd=folder, env=env, check=True)

    tides, *_, peat = (hashlib.sha1(body).hexdigest() for body in BODIES.values())
    step("Start from a Fatcat dump.", "load dump.jsonl")
    step("Each file has only a SHA-1 and a claimed type.", "status")
    step("See what some rows would do.", "import rows.jsonl --dry-run")
    step("Apply them.", "import rows.jsonl --editor backfill-bot")
    step("Every edit has its editor and its evidence.", f"history {tides}")
    step("A rerun changes nothing.", "import rows.jsonl --editor backfill-bot")
    step("A whole job can be undone.", "undo 2")
    step("So can the undo.", "undo 4")
    step("Read the other files' bytes from a web archive.", "backfill crawl.warc.gz")
    step('One "PDF" was a login page.', f"history {peat}")
    step("No gap is left.", "status")
    serve = [FILEMEND, "serve", "--catalog", folder / "catalog.db"]
    print("\n# Open this catalog in the site, at http://127.0.0.1:9411/")
    print(shlex.join(os.path.relpath(part) if isinstance(part, Path) else part for part in serve))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"Usage: {sys.argv[0]} NEW-FOLDER")
    demo = Path(sys.argv[1])
    if demo.exists():
        sys.exit(f"{demo} exists already. Name a new folder.")
    demo.mkdir(parents=True)
    write_inputs(demo)
    tour(demo)
