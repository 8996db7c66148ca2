"""Cuts a text into chunks of whole lines, and is the base of the parsers that read them."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator

from msgspec import Struct

from filemend._listings.rows import Chunk, Row, Unusable
from filemend._model.limits import MAX_LINE_BYTES
from filemend._model.outcomes import INVALID

OVERLONG = Unusable(INVALID, f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes")

_EXCERPT_BYTES = 200


class ChunkParser(Struct, frozen=True):
    """A Parser whose subclass sees only rows of a permitted length."""

    def parse(self, chunk: Chunk) -> list[Row]:
        if chunk.overlong:
            return [Row(chunk.first_line, OVERLONG, chunk.data)]
        return self.rows(chunk)

    def rows(self, chunk: Chunk) -> list[Row]:
        raise NotImplementedError


def line_chunks(blocks: Iterable[bytes]) -> Iterator[Chunk]:
    """The whole lines of each block. Of an over-long line only the start is kept."""
    line = 1
    begun = bytearray()
    skipping = False
    for block in blocks:
        first_end = block.find(b"\n")
        if not skipping and len(begun) + (len(block) if first_end < 0 else first_end) > (
            MAX_LINE_BYTES
        ):
            yield Chunk(line, bytes(begun[:_EXCERPT_BYTES]), overlong=True)
            begun.clear()
            line += 1
            skipping = True
        if first_end < 0:
            if not skipping:
                begun += block
            continue
        start, end = first_end + 1 if skipping else 0, block.rfind(b"\n") + 1
        if data := b"".join((begun, memoryview(block)[start:end])):
            yield Chunk(line, data)
            line += data.count(b"\n")
        begun[:] = block[end:]
        skipping = False
    if begun:
        yield Chunk(line, bytes(begun))


def split_lines(data: bytes) -> list[bytes]:
    """The lines of a chunk, blank ones too, without line ends and byte order marks."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").removesuffix(b"\r")
    lines = data.split(b"\n")
    if not lines[-1]:
        lines.pop()
    # Looking for one byte is many times quicker than looking for three.
    if BOM_UTF8[0] in data:
        return [line.removeprefix(BOM_UTF8) for line in lines]
    return lines
