"""A WARC that warcio writes, and the index lines that go with it."""

import hashlib
import json
from base64 import b32encode
from datetime import datetime
from io import BytesIO

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

STAMP = "20170922010835"
LAYOUTS = {
    "cdx": " CDX N b a m s k r M S V g",
    "old": " CDX N b a m s k r V g",
    "wget": " CDX a b a m s k r M V g u",
    "shuffled": " CDX V g k s m b a",
}


class Crawl:
    def __init__(self, path):
        self.path = path
        self.rows = []
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")

    def add(self, url, body, *, stamp=STAMP, status="200 OK", headers=(), revisit=False):
        """Appends a record, and returns its row, by the letters of CDX. A test may alter it."""
        digest = b32encode(hashlib.sha1(body).digest()).decode()
        date = datetime.strptime(stamp + "Z", "%Y%m%d%H%M%S%z").strftime("%Y-%m-%dT%H:%M:%SZ")
        http = StatusAndHeaders(status, [("Content-Type", "application/pdf"), *headers], "HTTP/1.1")
        options = {"http_headers": http, "warc_headers_dict": {"WARC-Date": date}}
        with self.path.open("ab") as stream:
            offset, writer = stream.tell(), WARCWriter(stream, gzip=self.path.suffix == ".gz")
            if revisit:
                record = writer.create_revisit_record(url, f"sha1:{digest}", url, date, **options)
            else:
                payload = {"payload": BytesIO(body), "length": len(body)}
                record = writer.create_warc_record(url, "response", **payload, **options)
            writer.write_record(record)
            row = {"a": url, "b": stamp, "k": digest, "V": offset, "S": stream.tell() - offset}
        kind = ("warc/revisit", "-") if revisit else ("application/pdf", status[:3])
        self.rows.append(row | {"N": "key)/", "m": kind[0], "s": kind[1], "g": self.path.name})
        return self.rows[-1]

    def damage(self, row):
        with self.path.open("r+b") as stream:
            stream.seek(row["V"] + 30)
            stream.write(bytes(row["S"] - 40))


def write_index(path, *crawls, layout="cdx"):
    rows = [row for crawl in crawls for row in crawl.rows]
    if layout == "cdxj":
        keys = {
            "url": "a",
            "mime": "m",
            "status": "s",
            "digest": "k",
            "offset": "V",
            "filename": "g",
        }
        blocks = ({key: str(row[letter]) for key, letter in keys.items()} for row in rows)
        lines = [
            f"key)/ {row['b']} {json.dumps(block)}" for row, block in zip(rows, blocks, strict=True)
        ]
    else:
        letters = LAYOUTS[layout].split()[1:]
        lines = [LAYOUTS[layout]]
        lines += [" ".join(str(row.get(letter, "-")) for letter in letters) for row in rows]
    path.write_text("".join(f"{line}\n" for line in lines))
    return path
