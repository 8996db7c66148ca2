"""Files at s3:// and http(s):// URLs, read by ranges through fsspec."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from filemend._model.errors import FilemendError, missing_extra
from filemend._model.program import NAME, VERSION

# A request costs far more than its bytes, so reading on in order fetches ever more at a time.
_SMALLEST_RANGE = 16 * 1024
_LARGEST_RANGE = 8 * 1024 * 1024
_SECONDS_OF_SILENCE = 60
_SECONDS_BEFORE_RETRIES = (0.5, 2)


def check_exists(url: str) -> None:
    """Raises OSError if there is no such file or folder."""
    with _as_os_error():
        _filesystem(url).info(url)


def listing(url: str) -> list[tuple[str, int | None]]:
    """The URL and size of a file, or of all that is in a folder. A subfolder has no size."""
    with _as_os_error():
        filesystem = _filesystem(url)
        if not url.endswith("/") or not url.startswith("s3://"):
            about = filesystem.info(url)
            if about["type"] == "file":
                return [(url, about["size"] or 0)]
        entries = filesystem.ls(url, detail=True)
    found = (
        (f"s3://{entry['name']}", entry["size"])
        if entry["type"] == "file"
        else (f"s3://{entry['name']}/", None)
        for entry in entries
        # Consoles make a folder by storing an empty object under its name.
        if not entry["name"].endswith("/") and f"s3://{entry['name']}/" != url
    )
    return sorted(found, key=lambda entry: entry[0])


class RemoteFile:
    """A blob. Where a web server ignores ranges, it is read from the start as often as needed."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._filesystem = _filesystem(url)
        self._kept, self._kept_at = b"", 0
        self._stream: Any = None
        with _as_os_error():
            size = self._filesystem.info(url)["size"]
            self._has_ranges = size is not None
            self.size: int = self._count() if size is None else size

    def read(self, offset: int, count: int) -> bytes:
        end = min(offset + count, self.size)
        if offset >= end:
            return b""
        kept_end = self._kept_at + len(self._kept)
        if not self._kept_at <= offset <= kept_end:
            self._kept, self._kept_at = self._fetch(offset, max(count, _SMALLEST_RANGE)), offset
        elif end > kept_end:
            ahead = min(max(2 * len(self._kept), _SMALLEST_RANGE), _LARGEST_RANGE)
            more = self._fetch(kept_end, max(end - kept_end, ahead))
            self._kept, self._kept_at = self._kept[offset - self._kept_at :] + more, offset
        return self._kept[offset - self._kept_at : end - self._kept_at]

    def seeks_cheaply(self) -> bool:
        if self._has_ranges and self.size > 1:
            self._fetch(1, 1)
        return self._has_ranges

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    def _fetch(self, offset: int, count: int) -> bytes:
        count = min(count, self.size - offset)
        for pause in _SECONDS_BEFORE_RETRIES:
            try:
                return self._fetch_once(offset, count)
            except (FileNotFoundError, PermissionError):
                raise
            except OSError:
                self.close()
                time.sleep(pause)
        return self._fetch_once(offset, count)

    def _fetch_once(self, offset: int, count: int) -> bytes:
        with _as_os_error():
            if self._has_ranges:
                try:
                    data = self._read_range(offset, count)
                except ValueError:  # How fsspec says that a server sent the whole file.
                    self._has_ranges = False
            if not self._has_ranges:
                data = self._read_stream(offset, count)
        if len(data) != count:
            raise OSError("the server sent another amount than it announced")
        return data

    def _read_range(self, offset: int, count: int) -> bytes:
        with self._filesystem.open(self._url, cache_type="none", size=self.size) as file:
            file.seek(offset)
            return bytes(file.read(count))

    def _read_stream(self, offset: int, count: int) -> bytes:
        if self._stream is None or self._stream.tell() > offset:
            self.close()
            self._stream = self._filesystem.open(self._url, block_size=0)
        while (gap := offset - self._stream.tell()) and self._stream.read(min(gap, _LARGEST_RANGE)):
            pass
        data = bytearray()
        while len(data) < count and (more := self._stream.read(count - len(data))):
            data += more
        return bytes(data)

    def _count(self) -> int:
        with self._filesystem.open(self._url, block_size=0) as stream:
            return sum(map(len, iter(lambda: stream.read(_LARGEST_RANGE), b"")))


def _filesystem(url: str) -> Any:
    scheme = url.partition(":")[0]
    try:
        import aiohttp
        import fsspec

        if scheme == "s3":
            return fsspec.filesystem(scheme, use_listings_cache=False)
        patience = aiohttp.ClientTimeout(
            total=None, sock_connect=_SECONDS_OF_SILENCE, sock_read=_SECONDS_OF_SILENCE
        )
        # Servers often label a .warc.gz as gzip-encoded, and its offsets count the bytes as stored.
        session = {
            "timeout": patience,
            "auto_decompress": False,
            "headers": {"Accept-Encoding": "identity", "User-Agent": f"{NAME}/{VERSION}"},
        }
        return fsspec.filesystem(scheme, client_kwargs=session)
    except ImportError:
        raise missing_extra("s3", f"Reading {scheme}:// URLs") from None


@contextmanager
def _as_os_error() -> Iterator[None]:
    """fsspec passes on whatever its clients raise, and words it with the URL and its password."""
    try:
        yield
    except FilemendError:
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, FileNotFoundError) else None
        cause = cause or error
        if status := getattr(cause, "status", None):
            kind = {401: PermissionError, 403: PermissionError, 404: FileNotFoundError}
            raise kind.get(status, OSError)(f"the server answers with status {status}") from error
        if isinstance(error, FileNotFoundError) and not isinstance(error.__cause__, OSError):
            raise FileNotFoundError("there is no such file or folder") from error
        if isinstance(error, PermissionError):
            raise
        raise OSError(str(cause) or type(cause).__name__) from error
