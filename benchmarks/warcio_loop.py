"""The baseline for scanning archives: warcio, hashlib and libmagic, as one would first write it."""

import hashlib
import json
import sys
from pathlib import Path

import magic
from warcio import ArchiveIterator


def main(paths):
    sniffer = magic.Magic(mime=True)
    for path in paths:
        with Path(path).open("rb") as stream:
            for record in ArchiveIterator(stream):
                if record.rec_type == "response":
                    body = record.content_stream().read()
                    row = {
                        "sha1hex": hashlib.sha1(body).hexdigest(),
                        "md5hex": hashlib.md5(body).hexdigest(),
                        "sha256hex": hashlib.sha256(body).hexdigest(),
                        "size_bytes": len(body),
                        "mimetype": sniffer.from_buffer(body),
                    }
                    print(json.dumps(row))


if __name__ == "__main__":
    main(sys.argv[1:])
