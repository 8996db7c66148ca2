"""`filemend scan`."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from filemend._cli.options import catalog_location, request_options, source_options, value_options
from filemend._cli.terminal import ExitStatus, watching
from filemend._http.policy import request_policy
from filemend._model.errors import UsageError
from filemend._model.messages import byte_size, counted
from filemend._system.filesystem import atomic_write, check_output, partial_path

if TYPE_CHECKING:
    from filemend._sources.scan.scanning import ScanBatch


@click.command("scan")
@click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(readable=False)
)
@source_options
@value_options
@request_options
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False),
    default="-",
    help="Write JSON Lines to this file, compressed by its suffix.",
)
def scan_command(
    sources: tuple[str, ...],
    output: str,
    request_rates: dict[str, float],
    timeout: float | None,
    digests: tuple[str, ...],
    **reading: Any,
) -> int:
    """Print the size, digests and type of files and of captures in web archives.

    A SOURCE is a file, a folder, a WARC, ARC or WACZ file, an s3:// or http(s):// URL, or - for
    standard input. The output is JSON Lines, which `load` and `import` read. No catalog is needed.
    Whatever is damaged or unreadable is named, the rest is still read, and the exit status is 3.

    \b
    Examples:
      filemend scan papers/ | filemend load -
      filemend scan crawl/*.warc.gz -o seen.jsonl.gz
    """
    from filemend._formats.json_rows import scan_line
    from filemend._formats.output_names import format_named
    from filemend._sources.hashing import with_usual
    from filemend._sources.scan.scanning import reported, scan_batches
    from filemend._sources.storage.web_session import WebSession

    if output != "-":
        check_output(output, [catalog_location(), *sources])
        if format_named(output) not in (None, "dump"):
            raise UsageError(
                f"Cannot write {output}: `scan` writes JSON Lines, so name it .jsonl. For other "
                "formats, `load` the sources and use `export --format`."
            )
    leaves_out = None if output == "-" else partial(_is_at, partial_path(Path(output).resolve()))
    session = WebSession(request_policy(request_rates, timeout))
    algorithms = with_usual(digests)
    batches = session.run(
        scan_batches, sources, algorithms=algorithms, leaves_out=leaves_out, **reading
    )
    tally = _Tally()
    with closing(batches), _opened(output) as stream, watching() as watch:
        for batch in reported(batches, watch):
            stream.write(b"".join(map(scan_line, batch.observations)))
            stream.flush()
            tally.add(batch)
    click.echo(tally.summary(), err=True)
    return ExitStatus.NEEDS_A_LOOK if tally.damages else ExitStatus.DONE


class _Tally:
    def __init__(self) -> None:
        self.files = self.captures = self.size = self.damages = 0
        self.flaws: Counter[str] = Counter()

    def add(self, batch: "ScanBatch") -> None:
        captures = sum(
            bool(seen.place and seen.place.offset is not None) for seen in batch.observations
        )
        self.captures += captures
        self.files += len(batch.observations) - captures
        self.size += sum(seen.size or 0 for seen in batch.observations)
        self.flaws.update(seen.flaw for seen in batch.observations if seen.flaw)
        self.damages += len(batch.damages)

    def summary(self) -> str:
        kinds = ("file", self.files), ("capture", self.captures)
        read = " and ".join(counted(count, noun) for noun, count in kinds if count) or "0 files"
        text = f"Read {read}, {byte_size(self.size)}"
        if self.flaws:
            flaws = (f"{count:,} {flaw}" for flaw, count in self.flaws.most_common())
            text += f" ({', '.join(flaws)})"
        if self.damages:
            text += f"; {self.damages:,} damaged or unreadable, named above"
        return text + "."


@contextmanager
def _opened(output: str) -> Iterator[BinaryIO]:
    from filemend._formats.compression import compressed_writer

    if output == "-":
        yield sys.stdout.buffer
    else:
        with atomic_write(Path(output)) as file, compressed_writer(file, output) as stream:
            yield stream


def _is_at(path: Path, name: str) -> bool:
    """Tells the output itself, which may be growing in a folder that is scanned."""
    return name.endswith(path.name) and Path(name).resolve() == path
