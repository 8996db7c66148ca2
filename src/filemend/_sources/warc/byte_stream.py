"""An archive's bytes, decompressed, with positions from which reading can start again."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from filemend._model.limits import MAX_ARCHIVE_EXPANSION
from filemend._sources.blobs import CHUNK_BYTES, Blob, Chunks, put_back, take_head
from filemend._sources.damage import DamageError
from filemend._sources.decompression import (
    GZIP_MAGIC,
    ZSTD_MAGIC,
    Decompressor,
    check_expansion,
    gzip_decompressor,
    inflate,
    zstd,
)

DICTIONARY_MAGIC = b"\x5d\x2a\x4d\x18"
_MAX_DICTIONARY_BYTES = 32 * 1024 * 1024
# Reads start small, for those who want one record, and grow. A decompressor copies what it leaves
# of its input, so with many small frames a larger read would cost more than it saves.
_FIRST_READ_BYTES = 16 * 1024
_COMPRESSED_READ_BYTES = 64 * 1024
_NEWLINES = re.compile(rb"[\r\n]*")


class FrameCodec(NamedTuple):
    """How each frame (in gzip's words, member) of a file starts and is undone."""

    magic: bytes
    decompressor: Callable[[], Decompressor]


def find_compression(blob: Blob, head: bytes) -> FrameCodec | None:
    """The compression of the frame that starts with `head`. Raises DamageError."""
    if head.startswith(GZIP_MAGIC):
        return FrameCodec(GZIP_MAGIC, gzip_decompressor)
    if head.startswith((ZSTD_MAGIC, DICTIONARY_MAGIC)):
        return FrameCodec(ZSTD_MAGIC, partial(zstd.ZstdDecompressor, _dictionary(blob)))
    return None


def _dictionary(blob: Blob) -> zstd.ZstdDict | None:
    header = blob.read(0, 8)
    if not header.startswith(DICTIONARY_MAGIC):
        return None
    size = int.from_bytes(header[4:], "little")
    content = blob.read(len(header), min(size, _MAX_DICTIONARY_BYTES + 1))
    if content.startswith(ZSTD_MAGIC):
        unpacked = inflate(zstd.ZstdDecompressor(), iter([content]))
        content = take_head(unpacked, _MAX_DICTIONARY_BYTES + 1)
    if len(content) > _MAX_DICTIONARY_BYTES:
        raise DamageError(
            f"its zstd dictionary passes the limit of {_MAX_DICTIONARY_BYTES:,} bytes"
        )
    try:
        dictionary = zstd.ZstdDict(content, is_raw=True)
        zstd.ZstdDecompressor(dictionary)
    except (ValueError, zstd.ZstdError):
        raise DamageError("its zstd dictionary is corrupt") from None
    return dictionary


class Stream:
    """Reads across frames, but looks ahead only within one. A plain file is a single frame.

    Corruption is raised only when the reading reaches it, not when a look ahead does.
    """

    _buffer: bytes
    _index: int
    # How many of the frame's bytes come before the buffer.
    _passed: int

    def __init__(self, blob: Blob, compression: FrameCodec | None) -> None:
        self.blob = blob
        self.compression = compression
        self._open(0)

    @property
    def position(self) -> tuple[int, int]:
        """An offset in the file, and how many decompressed bytes lie between there and here."""
        skip = self._passed + self._index
        return (self._frame, skip) if self.compression else (self._frame + skip, 0)

    def seek(self, offset: int, skip: int = 0) -> None:
        if self.compression:
            if offset != self._frame or self.has_passed(offset, skip):
                self._open(offset)
            while skip > self._passed + len(self._buffer):
                self._index = len(self._buffer)
                if not self._fill():
                    return
            self._index = skip - self._passed
        elif 0 <= (index := offset - self._frame - self._passed) <= len(self._buffer):
            self._index = index
        else:
            self._open(offset)

    def has_passed(self, offset: int, skip: int) -> bool:
        """Whether going back to a position would mean decompressing its frame again."""
        return (offset, skip) < (self._frame, self._passed)

    def has_more(self) -> bool:
        """Moves on to the next frame if this one is used up. False at the end of the file."""
        while self._index == len(self._buffer) and not self._fill():
            if self.fault:
                raise self.fault.detached()
            if not self._next_frame():
                return False
        return True

    def read(self, count: int) -> bytes:
        """Up to `count` of the bytes at hand. Call `has_more` first."""
        data = self._buffer[self._index : self._index + count]
        self._index += len(data)
        return data

    def read_line(self, limit: int) -> bytes:
        """A line, which lacks its newline if it passes the limit or the file ends."""
        start = self._index
        if end := self._buffer.find(b"\n", start, start + limit) + 1:
            self._index = end
            return self._buffer[start:end]
        line = b""
        while len(line) < limit and self.has_more():
            end = self._buffer.find(b"\n", self._index) + 1
            line += self.read(min(end - self._index if end else limit, limit - len(line)))
            if end:
                break
        return line

    def look_ahead(self, count: int) -> bytes:
        """The next `count` bytes, or fewer where the frame ends or `fault` is met."""
        while len(self._buffer) - self._index < count and self._fill():
            pass
        return self._buffer[self._index : self._index + count]

    def skip_newlines(self) -> None:
        """Passes line ends, within this frame."""
        while self.look_ahead(1) in (b"\r", b"\n"):
            newlines = _NEWLINES.match(self._buffer, self._index)
            assert newlines is not None
            self._index = newlines.end()

    def _open(self, offset: int) -> None:
        self._input = _Input(self.blob, offset, self.compression is not None)
        self._begin_frame(b"")

    def _begin_frame(self, head: bytes) -> None:
        """`head` is what has been taken of the frame from the input."""
        self.fault: DamageError | None = None
        self._frame = self._input.offset - len(head)
        self._buffer = b""
        self._index = 0
        self._passed = 0
        self._contents = put_back(head, self._input)
        self._decompressor = self.compression.decompressor() if self.compression else None
        if self._decompressor:
            self._contents = inflate(self._decompressor, self._contents)

    def _next_frame(self) -> bool:
        unused = self._decompressor.unused_data if self._decompressor else b""
        # Tapes and some copying tools pad a file with zeros.
        while not (head := unused.lstrip(b"\0")):
            unused = next(self._input, b"")
            if not unused:
                return False
        self._begin_frame(head)
        return True

    def _fill(self) -> bool:
        try:
            data = next(self._contents, b"")
            if data and self.compression:
                size = self._passed + len(self._buffer) + len(data)
                check_expansion(self._input.offset - self._frame, size, MAX_ARCHIVE_EXPANSION)
        except DamageError as error:
            self.fault, self._contents, data = error.detached(), iter(()), b""
        if not data:
            return False
        self._passed += self._index
        self._buffer, self._index = self._buffer[self._index :] + data, 0
        return True


class _Input:
    """A blob's bytes as stored. A generator in `Stream` would make each stream a cycle."""

    def __init__(self, blob: Blob, offset: int, is_compressed: bool) -> None:
        self.offset = offset
        self._blob = blob
        self._size = _FIRST_READ_BYTES
        self._largest = _COMPRESSED_READ_BYTES if is_compressed else CHUNK_BYTES

    def __iter__(self) -> Chunks:
        return self

    def __next__(self) -> bytes:
        chunk = self._blob.read(self.offset, self._size) if self.offset < self._blob.size else b""
        if not chunk:
            raise StopIteration
        self.offset += len(chunk)
        self._size = min(2 * self._size, self._largest)
        return chunk
