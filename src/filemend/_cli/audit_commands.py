"""The commands `audit` and `audits`."""

import pickle
import sys
from tempfile import SpooledTemporaryFile
from typing import Any

import click
from msgspec import json
from msgspec.structs import asdict

from filemend._catalog.catalog import Catalog
from filemend._catalog.display_text import audit_result
from filemend._cli.audit_output import TextReport, outcomes_text
from filemend._cli.job_output import job_json
from filemend._cli.options import (
    catalog_option,
    job_options,
    json_option,
    opened_catalog,
    request_options,
    source_options,
)
from filemend._cli.terminal import ExitStatus, echo_json, echo_notice, echo_table, moment
from filemend._model.fixity import Audit, Finding
from filemend._model.messages import Notice, Progress, byte_size

_BYTES_HELD_IN_MEMORY = 16 * 1024 * 1024


def _parse_roots(
    ctx: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    roots = {}
    for pair in pairs:
        # Either path may hold a =, but hardly one before a slash.
        at = pair.find("=/") if "=/" in pair else pair.find("=")
        if not 0 < at < len(pair) - 1:
            raise click.BadParameter(f"{pair!r} is not OLD=NEW, as in /mnt/old=/srv/new.")
        roots[pair[:at]] = pair[at + 1 :]
    return roots


@click.command("audit")
@click.argument("sources", metavar="[SOURCE]...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--budget",
    metavar="AMOUNT",
    help="Check only so much, the longest unchecked first: 5000 locations, 500GB or 2h.",
)
@click.option("--older-than", metavar="AGE", help="Skip what was checked within this time: 30d.")
@click.option(
    "--quick",
    is_flag=True,
    help="Compare only names, sizes and times. This does not count as a check.",
)
@click.option(
    "--root",
    "roots",
    multiple=True,
    callback=_parse_roots,
    metavar="OLD=NEW",
    help="Look under NEW for what the catalog lists under OLD. May be repeated.",
)
@click.option(
    "--readers",
    type=click.IntRange(1),
    metavar="N",
    help="Read so many files at once.  [default: 1 on a spinning disk, else 8 for each core]",
)
@click.option("--quiet", is_flag=True, help="Print nothing if the audit passes.")
@source_options
@request_options
@click.option(
    "--from",
    "from_audit",
    type=int,
    metavar="AUDIT",
    help="With --accept, take only what that audit showed, and only if the bytes are still those.",
)
@click.option(
    "--accept",
    multiple=True,
    metavar="KIND,...",
    help="Take the findings that are edited, missing, moved, new, wrong-size, suspect or corrupt "
    "into the catalog, or let a mirror's differs or lacking stand, as a job with these options:",
)
@job_options
def audit_command(sources: tuple[str, ...], as_json: bool, quiet: bool, **request: Any) -> int:
    """Check fixity: compare folders and web archives with the catalog.

    A SOURCE is a path, a URL or a volume's name. Without one, it covers every volume. It records
    each check, and lists each file that is changed (corrupt, suspect or edited), missing, moved,
    new or unreadable, each volume that is offline, and each path that differs or is lacking in a
    mirror. The exit status is 3 if a finding is open there, or if nothing could be checked.

    \b
    Examples:
      filemend audit papers/
      filemend audit --budget 2h --older-than 30d --quiet
      filemend audit --accept edited,moved,new --from 12 --description 'Spring revisions'
    """
    report = _JsonReport() if as_json else TextReport(request["accept"])
    if quiet:
        audit = _audit_quietly(sources, request, report)
    else:
        with opened_catalog() as catalog:
            audit = catalog.audit(*sources, found=report.add, **request)
            report.look_up(catalog, audit)
    if not (quiet and audit.passed):
        report.end(audit)
    return ExitStatus.DONE if audit.passed else ExitStatus.NEEDS_A_LOOK


def _audit_quietly(
    sources: tuple[str, ...], request: dict[str, Any], report: "TextReport | _JsonReport"
) -> Audit:
    """Holds back the notices and the findings, and gives them out unless it passes."""
    audit = None
    with SpooledTemporaryFile(_BYTES_HELD_IN_MEMORY) as held:

        def hold(event: Progress | Notice | Finding) -> None:
            if not isinstance(event, Progress):
                pickle.dump(event, held)

        try:
            with opened_catalog(watcher=hold) as catalog:
                audit = catalog.audit(*sources, found=hold, **request)
                report.look_up(catalog, audit)
        finally:
            end = 0 if audit and audit.passed else held.tell()
            held.seek(0)
            while held.tell() < end:
                event = pickle.load(held)
                (report.add if isinstance(event, Finding) else echo_notice)(event)
    return audit


@click.command("audits")
@click.argument("number", metavar="[AUDIT]", type=int, required=False)
@json_option
@catalog_option
def audits_command(number: int | None, as_json: bool) -> None:
    """List audits and repairs, newest first, or print one with its findings.

    \b
    Examples:
      filemend audits
      filemend audits 12
    """
    with opened_catalog() as catalog:
        if number is not None:
            report = _JsonReport() if as_json else TextReport()
            for finding in catalog.findings(number):
                report.add(finding)
            audit = next(audit for audit in catalog.audits() if audit.id == number)
            report.look_up(catalog, audit)
            report.end(audit)
        elif as_json:
            echo_json(list(map(_audit_json, catalog.audits())))
        else:
            header = "audit", "started (UTC)", "result", "read", "outcomes", "sources"
            echo_table([header, *map(_audit_row, catalog.audits())])


def _audit_row(audit: Audit) -> tuple[str, ...]:
    start = str(audit.id), moment(audit.started), audit_result(audit), byte_size(audit.bytes)
    return *start, outcomes_text(audit), ", ".join(audit.sources)


def _audit_json(audit: Audit) -> dict[str, Any]:
    fields = asdict(audit)
    recorded = {"recorded": job_json(job)} if (job := fields.pop("job")) else {}
    return {"audit": fields.pop("id"), **fields, "passed": audit.passed, **recorded}


class _JsonReport:
    """One object, written as it comes, since its findings may not fit in memory."""

    _START = b'{"findings":['

    def __init__(self) -> None:
        self._has_started = False

    def add(self, finding: Finding) -> None:
        sys.stdout.buffer.write((b"," if self._has_started else self._START) + json.encode(finding))
        self._has_started = True

    def look_up(self, catalog: Catalog, audit: Audit) -> None:
        """It gives no advice."""

    def end(self, audit: Audit) -> None:
        start = b"" if self._has_started else self._START
        sys.stdout.buffer.write(start + b"]," + json.encode(_audit_json(audit))[1:] + b"\n")
