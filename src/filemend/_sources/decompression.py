"""Decompression in bounded steps, which tells a cut stream from a whole one."""

from collections.abc import Generator
from typing import Any

import brotli
from isal import igzip_lib

from filemend._formats.compression import Decompressor as Decompressor
from filemend._formats.compression import zstd as zstd
from filemend._sources.blobs import CHUNK_BYTES, Chunks
from filemend._sources.damage import CutError, DamageError

GZIP_MAGIC = b"\x1f\x8b\x08"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_ERRORS: tuple[Any, ...] = (igzip_lib.IsalError, zstd.ZstdError, brotli.error)


def gzip_decompressor() -> Decompressor:
    return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)


def deflate_decompressor(head: bytes) -> Decompressor:
    """For HTTP's "deflate", which some servers send with a zlib header and others without."""
    wrapped = len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0
    return igzip_lib.IgzipDecompressor(
        igzip_lib.DECOMP_ZLIB if wrapped else igzip_lib.DECOMP_DEFLATE
    )


class BrotliDecompressor:
    unused_data = b""

    def __init__(self) -> None:
        self._inner = brotli.Decompressor()
        self.eof = False
        self.needs_input = True

    def decompress(self, data: bytes, max_length: int, /) -> bytes:
        output: bytes = self._inner.process(data, output_buffer_limit=max_length)
        self.eof = self._inner.is_finished()
        self.needs_input = self._inner.can_accept_more_data()
        return output


def inflate(decompressor: Decompressor, chunks: Chunks) -> Generator[bytes, None, bytes]:
    """Yields the contents of one gzip member or the like, and returns what it took beyond it."""
    output = b""
    while not decompressor.eof:
        data = b""
        # A decompressor may have used all its input and still hold output.
        if decompressor.needs_input and not output:
            data = next(chunks, b"")
            if not data:
                raise CutError("the compressed data is cut short")
        try:
            output = decompressor.decompress(data, CHUNK_BYTES)
        except _ERRORS as error:
            raise DamageError(f"the compressed data is corrupt ({error})") from None
        if output:
            yield output
    return decompressor.unused_data


def check_expansion(compressed: int, decompressed: int, limit: tuple[int, int]) -> None:
    base, ratio = limit
    if decompressed > base + ratio * compressed:
        raise DamageError(
            f"it passes the decompression limit of {base >> 20:,} MiB "
            f"plus {ratio:,} times its compressed size"
        )
