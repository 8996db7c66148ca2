"""Opens a listing in any format."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain

from filemend._listings.compression import open_blocks
from filemend._listings.formats import FORMATS
from filemend._listings.jsonlines import JsonLinesParser, is_dump
from filemend._listings.lines import line_chunks
from filemend._listings.rows import Chunk, Parser

__all__ = ["FORMATS", "Listing", "open_listing"]


class Listing:
    """An open input. Its chunks can be taken once, and parsed in any process."""

    def __init__(self, format: str, parser: Parser, chunks: Iterator[Chunk]) -> None:
        self.format = format
        self.parser = parser
        self._chunks = chunks

    def chunks(self) -> Iterator[Chunk]:
        """Raises InputError on reaching a cut or corrupt part of the input."""
        return self._chunks


@contextmanager
def open_listing(
    name: str, *, format: str | None = None, columns: Mapping[str, str] | None = None
) -> Iterator[Listing]:
    """Opens a path or `-`. `columns` gives, for some of MAPPED_FIELDS, the column that holds it."""
    with open_blocks(name) as blocks:
        head = next(blocks, b"")
        format = format or ("dump" if is_dump(head) else "file-meta")
        yield Listing(format, JsonLinesParser(), line_chunks(chain([head], blocks)))
