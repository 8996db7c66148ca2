"""The commands that read files: `status`, `get`, `history` and `export`."""

import sys
from collections.abc import Iterator
from typing import Any

import click
from msgspec import json
from msgspec.structs import asdict

from filemend._cli.job_output import change_json, echo_change, location_json
from filemend._cli.options import catalog_option, json_option, opened_catalog, where_option
from filemend._cli.terminal import ExitStatus, advise, echo, echo_json, echo_table, moment
from filemend._formats.registry import EXPORT_FORMATS, OTHER_EXPORTS
from filemend._model.credentials import without_credentials
from filemend._model.dump_line import whole_line
from filemend._model.file import CONTENT_FIELDS
from filemend._model.health import Health
from filemend._model.history import Change
from filemend._model.location import Check, WrittenCopy, in_order, time_of_event
from filemend._model.messages import byte_size, counted, printable

_CHECKS_SHOWN = 20

_Event = Check | WrittenCopy


@click.command("status")
@click.option(
    "--check",
    is_flag=True,
    help="Print one line, and exit with 3 if a finding is open or a volume is offline.",
)
@click.option("--within", metavar="AGE", help="Also check that all was audited this recently: 90d.")
@click.option(
    "--copies", type=click.IntRange(1), metavar="N", help="Also check that each file has so many."
)
@where_option
@json_option
@catalog_option
def status_command(
    check: bool, within: str | None, copies: int | None, where: tuple[str, ...], as_json: bool
) -> ExitStatus:
    """Count the files and their gaps, and say whether all is well. It reads no file.

    \b
    Example:
      filemend status
      filemend status --check --within 90d --copies 2
      filemend status --where mimetype=application/pdf --json
    """
    if check or within is not None or copies:
        if where:
            raise click.UsageError("A check is of the whole catalog, and takes no --where.")
        return _check(within, copies, as_json)
    with opened_catalog() as catalog:
        status = catalog.status(where=where)
        health = None if where else catalog.health()
    if health and not (health.volumes or health.findings.count):
        health = None
    if as_json:
        echo_json(asdict(status) | ({"fixity": health} if health else {}))
        return ExitStatus.DONE
    echo_table(
        [
            ("files", status.files),
            ("incomplete", status.incomplete),
            *((f"  missing {name}", files) for name, files in status.missing.items()),
            ("editgroups", status.editgroups),
            ("changelog", status.changelog),
            ("catalog's size", byte_size(status.bytes)),
        ]
    )
    if health:
        echo()
        echo_table(_fixity_rows(health))
        echo()
        for line in health.verdict, *(one.advice for one in health.problems):
            advise(line)
    return ExitStatus.DONE


def _check(within: str | None, copies: int | None, as_json: bool) -> ExitStatus:
    with opened_catalog() as catalog:
        health = catalog.health(within=within, copies=copies)
    if as_json:
        echo_json(health)
    else:
        echo(health.verdict)
    return ExitStatus.DONE if health.is_well else ExitStatus.NEEDS_A_LOOK


def _fixity_rows(health: Health) -> Iterator[tuple[str, str]]:
    for one in health.volumes:
        lag = f"{counted(one.behind, 'path')} behind" if one.behind else "not behind"
        mirror = f", mirror of {one.mirror_of}, {lag}" if one.mirror_of else ""
        yield f"volume {one.name}", one.state + ", removable" * one.is_removable + mirror
    since = health.findings.since and f", since {moment(health.findings.since)} UTC"
    yield "open findings", f"{health.findings.count:,}{since or ''}"
    if health.oldest_check:
        yield "oldest check", f"{moment(health.oldest_check)} UTC"
    if health.never_checked is not None:
        yield "never checked", counted(health.never_checked, "location")
    if health.too_few_copies is not None:
        yield "fewer than 2 copies", counted(health.too_few_copies, "file")


@click.command("get")
@click.argument("key")
@click.option("--json", "as_json", is_flag=True, help="Print it on one line, as in a dump.")
@catalog_option
def get_command(key: str, as_json: bool) -> None:
    """Print one file and its locations, by its ident, path, owner's id or any digest.

    \b
    Example:
      filemend get 2aae6c35c94fcfb415dbe95f408b9ce91ee846ed
      filemend get /mnt/drive/letters/1923.tif
    """
    with opened_catalog() as catalog:
        file, *others = catalog.find(key)
        locations = catalog.locations(file.ident)
    line = whole_line(file, locations=list(map(location_json, locations))).rstrip()
    shown = without_credentials(line.decode()).encode()
    click.echo(line if as_json else _safe_for_terminals(json.format(shown)))
    if others:
        idents = ", ".join(other.ident for other in others)
        click.echo(f"Other files match too: {idents}.", err=True)


@click.command("history")
@click.argument("key")
@json_option
@catalog_option
def history_command(key: str, as_json: bool) -> None:
    """Print a file's edits, checks, repairs and replications, newest first.

    \b
    Example:
      filemend history 2aae6c35c94fcfb415dbe95f408b9ce91ee846ed
      filemend history /mnt/drive/letters/1923.tif
    """
    with opened_catalog() as catalog:
        changes = catalog.history(key)
        history = _with_events(changes, in_order(catalog.checks(key), catalog.written_copies(key)))
    if as_json:
        echo_json([change_json(change) | _events_json(events) for change, events in history])
        return
    for change, events in history:
        _echo_events(events)
        editgroup = change.editgroup
        job = "" if editgroup.job is None else f"job {editgroup.job}, "
        echo(
            f"{moment(editgroup.accepted)}  {editgroup.editor.name}  "
            f"({job}editgroup {editgroup.ident}, changelog {editgroup.changelog_index})"
        )
        if editgroup.description:
            echo(f"  {editgroup.description}")
        echo_change(change)


@click.command("export")
@click.option(
    "--format",
    type=click.Choice((*EXPORT_FORMATS, *OTHER_EXPORTS)),
    help="Default: what the output's name says, or else a Fatcat dump.",
)
@click.option(
    "--missing",
    type=click.Choice(CONTENT_FIELDS),
    multiple=True,
    metavar="FIELD",
    help="Only files that lack this field. May be repeated.",
)
@click.option(
    "--all-checks", is_flag=True, help="In PREMIS, also the passes before a location's last check."
)
@where_option
@click.option(
    "-o", "--output", type=click.Path(), default="-", help="A file, compressed by its suffix."
)
@catalog_option
def export_command(
    format: str | None,
    missing: tuple[str, ...],
    all_checks: bool,
    where: tuple[str, ...],
    output: str,
) -> None:
    """Print the active files as they are at one moment, or their locations and checks.

    \b
    Example:
      filemend export -o files-today.json.gz
      filemend export --missing sha256 --format csv
      filemend export --format locations --where result=corrupt
      filemend export --where path=/mnt/drive -o drive.sha256
      filemend export --format corrections -o corrections.csv
      filemend export -o files.parquet
      filemend export --format premis -o premis.xml
    """
    conditions = [*where, *(f"missing:{field}" for field in missing)]
    with opened_catalog() as catalog:
        catalog.export(
            sys.stdout.buffer if output == "-" else output,
            format=format,
            where=conditions,
            all_checks=all_checks,
        )


def _with_events(changes: list[Change], events: list[_Event]) -> list[tuple[Change, list[_Event]]]:
    """Each edit with the events that came after it, and before the next. All are newest first."""
    history, start, times = [], 0, list(map(time_of_event, events))
    for change in changes:
        since = "" if change is changes[-1] else str(change.editgroup.accepted)
        end = next((at for at in range(start, len(times)) if times[at] < since), len(times))
        history.append((change, events[start:end]))
        start = end
    return history


def _echo_events(events: list[_Event]) -> None:
    checks = 0
    for one in events:
        if isinstance(one, WrittenCopy):
            source = f"  from {one.source}" if one.source else ""
            aside = f"; what was there is in {one.set_aside}" if one.set_aside else ""
            echo(f"{moment(one.written)}  {one.kind}  {one.location}{source}{aside}")
        elif (checks := checks + 1) <= _CHECKS_SHOWN:
            echo(f"{moment(one.checked)}  {one.result}  {one.location}  (audit {one.audit})")
    if checks > _CHECKS_SHOWN:
        echo(f"  and {counted(checks - _CHECKS_SHOWN, 'earlier check')}, which --json lists")


def _events_json(events: list[_Event]) -> dict[str, Any]:
    checks, copies = [], []
    for one in events:
        fields = asdict(one) | {"location": location_json(one.location)}
        if isinstance(one, Check):
            checks.append(fields)
        else:
            source = one.source and location_json(one.source)
            aside = one.set_aside and printable(one.set_aside)
            copies.append(fields | {"source": source, "set_aside": aside})
    return {"checks": checks, "written_copies": copies}


def _safe_for_terminals(text: bytes) -> str:
    """JSON escapes the first 32 control characters itself, but not the second 32."""
    return text.decode().translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)})
