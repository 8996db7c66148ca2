"""What a command gives its caller: text, tables, JSON, progress and the exit status."""

import io
import os
import re
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import click
from msgspec import json

from filemend._model.credentials import without_credentials
from filemend._model.errors import FilemendError
from filemend._model.messages import Notice, Progress, Watcher, duration, printable

_SECONDS_BETWEEN_LOG_LINES = 10
_SUGGESTION = re.compile(r"(?<=`)filemend (?![^`]*--catalog)[^`]+(?=`)")


class ExitStatus(IntEnum):
    """Scripts depend on these."""

    DONE = 0
    FAILED = 1
    WRONG_USAGE = 2
    NEEDS_A_LOOK = 3
    INTERRUPTED = 130


def echo_json(value: Any) -> None:
    click.echo(_json(value))


def echo_json_with(fields: dict[str, Any], key: str, items: Iterable[Any]) -> None:
    """One object, whose last key has a list that need not fit in memory."""
    write = sys.stdout.buffer.write
    write(_json(fields | {key: []}).removesuffix(b"]}"))
    for at, item in enumerate(items):
        write(b"," * bool(at) + _json(item))
    write(b"]}\n")


def echo(line: str = "") -> None:
    click.echo(_text(line))


def advise(line: str) -> None:
    """For a line that may suggest a command."""
    echo(for_named_catalog(line))


def for_named_catalog(text: str) -> str:
    """Without the --catalog that was given, a pasted `undo 2` would reverse another's job 2."""
    context = click.get_current_context(silent=True)
    if not (named := context and context.find_root().obj):
        return text
    option = f" --catalog {shlex.quote(without_credentials(named))}"
    return _SUGGESTION.sub(lambda command: command[0] + option, text)


def echo_notice(notice: Notice) -> None:
    click.echo(_text(for_named_catalog(notice.message)), err=True)


def echo_table(rows: Iterable[Sequence[Any]], indent: str = "") -> None:
    """Columns that line up, with numbers to the right."""
    rows = list(rows)
    texts = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    numeric = [
        any(isinstance(value, int) for value in column) for column in zip(*rows, strict=True)
    ]
    for row in texts:
        cells = (
            text.rjust(width) if right else text.ljust(width)
            for text, width, right in zip(row, widths, numeric, strict=True)
        )
        echo(indent + "  ".join(cells).rstrip())


def moment(timestamp: str | None) -> str:
    return timestamp[:19].replace("T", " ") if timestamp else ""


@contextmanager
def watching() -> Iterator[Watcher]:
    """A watcher that suits where standard error goes."""
    meter = _RateMeter()
    if not sys.stderr.isatty():
        yield _Log(meter)
        return

    from rich import progress as rich
    from rich.console import Console

    text = rich.TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    with rich.Progress(
        rich.BarColumn(24), text, console=console, transient=True, redirect_stdout=False
    ) as display:
        bar = display.add_task("", total=None)

        def watch(event: Progress | Notice) -> None:
            if isinstance(event, Notice):
                console.out(_text(for_named_catalog(event.message)), highlight=False)
            else:
                description = meter.describe(event)
                display.update(
                    bar, description=description, completed=event.done, total=event.total
                )

        yield watch


def prepare_streams() -> None:
    """Makes the standard streams fail clearly when they are closed or their disk is full."""
    _replace_closed()
    # Always with a buffer: without one, a write that a full disk cuts short passes for a whole one.
    old = sys.stdout
    by_line = bool(old.line_buffering or getattr(old, "write_through", False))
    buffer = io.BufferedWriter(_Output(old.fileno(), "w", closefd=False))
    sys.stdout = io.TextIOWrapper(buffer, old.encoding, old.errors, line_buffering=by_line)


def abandon_output() -> None:
    """Keeps Python from failing once more as it flushes standard output at exit."""
    try:
        sys.stdout.flush()
    except (FilemendError, OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _text(text: str) -> str:
    return printable(without_credentials(text))


def _json(value: Any) -> bytes:
    return without_credentials(json.encode(value).decode()).encode()


def _cell(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int) else _text(str(value))


class _RateMeter:
    """Measures each phase from its first report, so that a resumed job's rate is true."""

    def __init__(self) -> None:
        self._first: Progress | None = None
        self._since = 0.0

    def describe(self, event: Progress) -> str:
        if self._first is None or self._first.phase != event.phase:
            self._first, self._since = event, time.monotonic()
        text = f"{event.phase}: {event.done:,}"
        if event.total is not None:
            text += f" of {event.total:,}"
        if event.done > self._first.done:
            rate = (event.done - self._first.done) / (time.monotonic() - self._since)
            text += f", {rate:,.0f} a second"
            if event.total is not None:
                text += f", {duration(max(event.total - event.done, 0) / rate)} left"
        return text


class _Log:
    def __init__(self, meter: _RateMeter) -> None:
        self._meter = meter
        self._last = time.monotonic()

    def __call__(self, event: Progress | Notice) -> None:
        if isinstance(event, Notice):
            echo_notice(event)
            return
        line = self._meter.describe(event)
        if time.monotonic() - self._last >= _SECONDS_BETWEEN_LOG_LINES:
            self._last = time.monotonic()
            click.echo(line, err=True)


class _Output(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise FilemendError(
                f"Cannot write to standard output: {error.strerror}. The output is incomplete."
            ) from error


def _replace_closed() -> None:
    """Python sets a closed stream to None. With these, data fails and messages are discarded."""
    streams = ("stdin", os.O_WRONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_RDWR, "w")
    for name, access, mode in streams:
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, closefd=False))
