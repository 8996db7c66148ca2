"""Makes the made-up files with which a guide in docs/guides starts, in a new folder."""

import gzip
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from base64 import b32encode
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

LOGIN_PAGE = b"<!DOCTYPE html><html><title>Sign in</title><body>Sign in to read.</body></html>"
PDF = "application/pdf"


def pdf(title, size=0):
    start = f"%PDF-1.4\n1 0 obj\n<< /Title ({title}) >>\nendobj\n".encode()
    return start.ljust(size, b"\n") + b"trailer\n<< >>\n%%EOF\n"


def digest(name, body):
    return hashlib.new(name, body).hexdigest()


def write(folder, files):
    """Each file has a day of its own, long ago."""
    for day, (name, body) in enumerate(files.items()):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(body.encode() if isinstance(body, str) else body)
        os.utime(path, (1.7e9 + 86_411.25 * day,) * 2)


# Every one was served as a PDF. The first three have rows to import; the others are in a WARC.
CRAWLED = {
    "http://journal.example/tides.pdf": pdf("Tides"),
    "http://journal.example/lichens.pdf": pdf("Lichens"),
    "http://journal.example/glaciers.pdf": pdf("Glaciers"),
    "http://press.example/moths.pdf": pdf("Moths"),
    "http://press.example/peat.pdf": LOGIN_PAGE,
}


def catalog(folder):
    """A dump with gaps, rows for some of its files and for a stranger, and a crawl of the rest."""
    captures = list(CRAWLED.items())
    dump = (_dumped_file(url, body) for url, body in captures)
    rows = map(_file_meta_row, [*(body for _, body in captures[:3]), pdf("Stranger")])
    files = {
        "dump.jsonl": "".join(json.dumps(one) + "\n" for one in dump),
        "rows.jsonl": "".join(json.dumps(one) + "\n" for one in rows),
        "crawl.warc.gz": b"".join(_warc_record(*one) for one in captures[3:]),
    }
    write(folder, files)


def _dumped_file(url, body):
    """An entry as a crawl index leaves it: a SHA-1, the server's word, and a placeholder URL."""
    captures = [f"https://web.archive.org/web/{stamp}/{url}" for stamp in (2017, 20170922010835)]
    return {
        "ident": b32encode(hashlib.md5(body).digest()).decode().rstrip("=").lower(),
        "state": "active",
        "sha1": digest("sha1", body),
        "mimetype": PDF,
        "urls": [{"url": url, "rel": "web"}, *({"url": c, "rel": "webarchive"} for c in captures)],
    }


def _file_meta_row(body):
    digests = {f"{name}hex": digest(name, body) for name in ("sha1", "md5", "sha256")}
    return {**digests, "size_bytes": len(body), "mimetype": PDF}


def _warc_record(url, body):
    reply = b"HTTP/1.1 200 OK\r\nContent-Type: application/pdf\r\n\r\n" + body
    header = (
        f"WARC/1.1\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\n"
        f"WARC-Date: 2017-09-22T01:08:35Z\r\nWARC-Record-ID: <urn:example:{url}>\r\n"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(reply)}\r\n\r\n"
    )
    return gzip.compress(header.encode() + reply + b"\r\n\r\n")


def drive(folder):
    """A small museum's papers."""
    names = [f"letters/{year}.pdf" for year in range(1921, 1927)]
    names += "reports/2025.pdf", "maps/harbour.pdf", "maps/town.pdf", "draft.pdf"
    files = {name: pdf(name, 40_000) for name in names}
    files |= {"minutes.txt": "The board has met.\n", "Thumbs.db": "thumbnails"}
    write(folder / "drive", files)


def deposits(folder):
    """Three bags with manifests of MD5s. The last is in a ZIP file, and has yet to be deposited."""
    for name in "choir", "harbour", "theatre":
        payload = {f"data/{part}.pdf": pdf(f"{name} {part}", 40_000) for part in ("one", "two")}
        tags = {
            "bagit.txt": "BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n",
            "manifest-md5.txt": "".join(
                f"{digest('md5', body)}  {path}\n" for path, body in payload.items()
            ),
        }
        if name != "theatre":
            write(folder / "deposits" / name, payload | tags)
    with ZipFile(folder / "theatre.zip", "w") as container:
        for path, body in (tags | payload).items():
            container.writestr(f"theatre/{path}", body)


def repository(folder):
    """A repository's storage, and its table of records, which has three faults."""
    records = [
        (pdf("Tides"), PDF),
        (LOGIN_PAGE, PDF),
        (pdf("Moths"), ""),
        (pdf("Lost"), PDF),
    ]
    table = "record,md5,mimetype\n"
    for number, (body, mimetype) in enumerate(records, 1):
        table += f"item-{number},{digest('md5', body)},{mimetype}\n"
    stored = {f"storage/{number}.bin": body for number, (body, _) in enumerate(records[:3], 1)}
    write(folder, stored | {"records.csv": table})


def bucket(folder):
    """Starts a stand-in for S3 on this machine, and writes the settings that lead to it."""
    if not (find_spec("moto") and find_spec("botocore")):
        folder.rmdir()
        sys.exit("This sample needs moto and the extra s3. `make quick` installs them.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (folder / "server.log").open("wb") as log:
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    while not _is_listening(port):
        if server.poll() is not None:
            sys.exit(f"The server did not start. {folder / 'server.log'} says why.")
        time.sleep(0.1)
    objects = {
        "": (b"", "application/octet-stream"),
        "/tides.pdf": (pdf("Tides"), PDF),
        "/moths.pdf": (pdf("Moths"), "binary/octet-stream"),
        "/peat.pdf": (LOGIN_PAGE, PDF),
    }
    for key, (body, mimetype) in objects.items():
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("PUT", f"/papers{key}", body, {"Content-Type": mimetype})
        connection.getresponse().read()
        connection.close()
    (folder / "server.env").write_text(
        f"SERVER={server.pid} BUCKET=papers\n"
        "unset AWS_PROFILE AWS_SESSION_TOKEN AWS_ENDPOINT_URL_S3\n"
        f"export AWS_ENDPOINT_URL=http://127.0.0.1:{port} AWS_DEFAULT_REGION=us-east-1\n"
        "export AWS_ACCESS_KEY_ID=sample AWS_SECRET_ACCESS_KEY=sample\n"
        "export AWS_CONFIG_FILE=/dev/null AWS_EC2_METADATA_DISABLED=true\n"
        "export no_proxy=127.0.0.1,$no_proxy NO_PROXY=127.0.0.1,$NO_PROXY\n"
    )


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def new_folder(name):
    if (folder := Path(name)).exists():
        sys.exit(f"{folder} exists already. Remove it, or name a new folder.")
    folder.mkdir(parents=True)
    return folder


SAMPLES = {make.__name__: make for make in (catalog, drive, deposits, repository, bucket)}

if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in SAMPLES:
        sys.exit(f"Usage: {sys.argv[0]} {'|'.join(SAMPLES)} NEW-FOLDER")
    if os.environ.get("FILEMEND_CATALOG"):
        sys.exit("The guide would change your own catalog. Run `unset FILEMEND_CATALOG` first.")
    sample = new_folder(sys.argv[2])
    SAMPLES[sys.argv[1]](sample)
    shutil.copy(Path(__file__).with_name("rot.py"), sample)
