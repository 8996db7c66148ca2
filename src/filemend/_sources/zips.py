"""ZIP files, and the web archives within a WACZ."""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from filemend._sources.blobs import Blob, BlobFile

# All that `zipfile` raises for bad bytes.
ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)

_WARC_NAME = re.compile(r"archive/.+\.warc(?:\.gz|\.zst)?")
# Of a member's own header: the signature, and the lengths of the name and the extra field.
_LOCAL_HEADER = struct.Struct("<4s22xHH")


def open_zip(blob: Blob) -> zipfile.ZipFile:
    """Raises OSError if the directory is unreadable."""
    with _as_os_error():
        return zipfile.ZipFile(BlobFile(blob))


def warc_names(names: list[str]) -> list[str]:
    return [name for name in names if _WARC_NAME.fullmatch(name)]


def is_wacz(names: list[str]) -> bool:
    return "datapackage.json" in names and bool(warc_names(names))


def open_member(blob: Blob, container: zipfile.ZipFile, name: str) -> Blob:
    """One member of `container`, which was opened on `blob`. Raises OSError if it is unreadable."""
    entry = container.getinfo(name)
    with _as_os_error():
        if entry.compress_type == zipfile.ZIP_DEFLATED:
            return _Deflated(container, entry)
        if entry.compress_type != zipfile.ZIP_STORED:
            raise ValueError("it is neither stored nor deflated")
        header = blob.read(entry.header_offset, _LOCAL_HEADER.size)
        signature, *lengths = _LOCAL_HEADER.unpack(header)
        if signature != b"PK\x03\x04":
            raise ValueError("it is not where the directory says")
        return _Stored(blob, entry.header_offset + len(header) + sum(lengths), entry.file_size)


class _Stored:
    def __init__(self, whole: Blob, start: int, size: int) -> None:
        self._whole = whole
        self._start = start
        self.size = max(min(size, whole.size - start), 0)

    def read(self, offset: int, count: int) -> bytes:
        return self._whole.read(self._start + offset, max(min(count, self.size - offset), 0))

    def seeks_cheaply(self) -> bool:
        return self._whole.seeks_cheaply()


class _Deflated:
    def __init__(self, container: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        self._file = container.open(entry)
        self.size = entry.file_size

    def read(self, offset: int, count: int) -> bytes:
        with _as_os_error():
            self._file.seek(offset)
            return self._file.read(count)

    def seeks_cheaply(self) -> bool:
        return False


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except ZIP_ERRORS as error:
        raise OSError(f"the ZIP is damaged: {error}") from None
