"""`filemend scan`."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

import click

from filemend._cli import statuses
from filemend._cli.options import catalog_location
from filemend._cli.progress import watching
from filemend._listings.compression import compressed_writer
from filemend._listings.scanned import scan_line
from filemend._model.observation import Place
from filemend._model.progress import Notice, Progress, Watcher
from filemend._model.wording import byte_size, counted
from filemend._sources.scanning import Part, scan_parts
from filemend._system.output import check_output, partial_path, whole_file


@click.command("scan")
@click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option("--as-files", is_flag=True, help="Read web archives as plain files.")
@click.option("--scheduler", metavar="ADDRESS", help="Read on the workers of this Dask scheduler.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False),
    default="-",
    help="Write to this file, compressed by its suffix.",
)
def scan_command(
    sources: tuple[str, ...], as_files: bool, scheduler: str | None, output: str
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
    if output != "-":
        check_output(output, [catalog_location(), *sources])
    with ExitStack() as stack:
        parts = stack.enter_context(
            closing(scan_parts(sources, as_files=as_files, scheduler=scheduler))
        )
        stream, unfinished = sys.stdout.buffer, None
        if output != "-":
            stream = stack.enter_context(whole_file(Path(output)))
            stream = stack.enter_context(compressed_writer(stream, output))
            unfinished = partial_path(Path(output).resolve())
        tally = _print(parts, stream, stack.enter_context(watching()), unfinished)
    click.echo(tally.summary(), err=True)
    return statuses.NEEDS_A_LOOK if tally.damages else statuses.DONE


class _Tally:
    def __init__(self) -> None:
        self.observations = self.size = self.damages = 0
        self.flaws: Counter[str] = Counter()

    def summary(self) -> str:
        text = f"{counted(self.observations, 'observation')}, {byte_size(self.size)}"
        if self.flaws:
            flaws = (f"{count:,} {flaw}" for flaw, count in self.flaws.most_common())
            text += f" ({', '.join(flaws)})"
        if self.damages:
            text += f"; {self.damages:,} damaged or unreadable, named above"
        return text + "."


def _print(
    parts: Iterator[Part], stream: BinaryIO, watch: Watcher, unfinished: Path | None
) -> _Tally:
    """Leaves out the output file itself, which may be growing in a folder that is scanned."""
    tally = _Tally()
    for part in parts:
        observations = [seen for seen in part.observations if not _is_at(seen.place, unfinished)]
        stream.write(b"".join(map(scan_line, observations)))
        stream.flush()
        tally.observations += len(observations)
        tally.size += sum(seen.size or 0 for seen in observations)
        tally.flaws.update(seen.flaw for seen in observations if seen.flaw)
        tally.damages += len(part.damages)
        for remark in (*part.skipped, *part.damages):
            watch(Notice(str(remark)))
        watch(Progress("Scanning", tally.observations))
    return tally


def _is_at(place: Place | None, path: Path | None) -> bool:
    if place is None or path is None or not place.source.endswith(path.name):
        return False
    return Path(place.source).resolve() == path
