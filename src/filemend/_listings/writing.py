"""Writes files as a listing."""

from collections.abc import Sequence

from msgspec import Struct

from filemend._listings.dump import dump_lines
from filemend._listings.formats import EXPORT_FORMATS
from filemend._model.errors import UsageError
from filemend._model.file import File

__all__ = ["EXPORT_FORMATS", "Writer", "writer_for"]


class Writer(Struct, frozen=True):
    """One export format. It keeps no state, so that any process can write any batch."""

    def header(self) -> bytes:
        return b""

    def lines(self, files: Sequence[File]) -> tuple[bytes, int]:
        """The files' lines, and how many files lack something that the format needs."""
        raise NotImplementedError


class _DumpWriter(Writer, frozen=True):
    def lines(self, files: Sequence[File]) -> tuple[bytes, int]:
        return dump_lines(files), 0


_WRITERS: dict[str, Writer] = {"dump": _DumpWriter()}


def writer_for(format: str = "dump") -> Writer:
    if format not in _WRITERS:
        raise UsageError(f"No export format is named {format!r}. Use {', '.join(EXPORT_FORMATS)}.")
    return _WRITERS[format]
