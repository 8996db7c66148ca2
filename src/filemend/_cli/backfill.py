"""`filemend backfill`."""

import re
from pathlib import Path

import click

from filemend._cli.options import (
    job_options,
    opened_catalog,
    policy_options,
    stacked,
    where_option,
)
from filemend._cli.reports import report
from filemend._model.job import JobOptions
from filemend._model.outcomes import PASSING_ERROR
from filemend._model.wording import counted
from filemend._sources.seeking.manners import REQUEST_KINDS

_ARCHIVE_NAME = re.compile(r"\.(?:w?arc(?:\.gz|\.zst)?|wacz)$", re.IGNORECASE)


def _parse_rates(
    ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> dict[str, float]:
    rates: dict[str, float] = {}
    for value in values:
        kind, _, number = value.rpartition("=")
        try:
            rates |= dict.fromkeys([kind] if kind else REQUEST_KINDS, float(number))
        except ValueError:
            raise click.BadParameter(f"{value!r} is not like 20 or cdx=0.5.") from None
    return rates


request_options = stacked(
    click.option(
        "--request-rate",
        "request_rates",
        multiple=True,
        callback=_parse_rates,
        metavar="[KIND=]N",
        help="Requests a second to one host: of all kinds, or of replay, cdx or live. "
        "Default: replay=8, cdx=0.4, live=1. May be repeated.",
    ),
    click.option(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="How long a server may stay silent. Default: 60.",
    ),
)


@click.command("backfill")
@click.argument("sources", metavar="[SOURCE]...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--index",
    "indexes",
    multiple=True,
    type=click.Path(readable=False),
    metavar="CDX...",
    help="Read only the records that these CDX or CDXJ files point to. SOURCE is then the folder "
    "of the archives.",
)
@click.option("--wayback", metavar="URL", help="Ask this Wayback Machine or pywb collection.")
@click.option("--live", is_flag=True, help="Try the files' URLs on the live web.")
@click.option(
    "--allow-network",
    "allow_networks",
    multiple=True,
    metavar="CIDR",
    help="Let --live reach these loopback or private addresses. May be repeated.",
)
@request_options
@click.option(
    "--retry",
    type=click.Choice(["passing", "all"]),
    help="Seek only the files that met a passing error, or all open files whatever came of them.",
)
@click.option("--as-files", is_flag=True, help="Read web archives as plain files.")
@click.option("--scheduler", metavar="ADDRESS", help="Read on the workers of this Dask scheduler.")
@where_option
@policy_options
@job_options
def backfill_command(
    sources: tuple[str, ...],
    indexes: tuple[str, ...],
    wayback: str | None,
    live: bool,
    allow_networks: tuple[str, ...],
    request_rates: dict[str, float],
    timeout: float | None,
    retry: str | None,
    as_files: bool,
    scheduler: str | None,
    where: tuple[str, ...],
    keep_mimetype: bool,
    keep_urls: bool,
    options: JobOptions,
    as_json: bool,
) -> int:
    """Complete and correct files by reading their bytes.

    A SOURCE is whatever `scan` reads. Files that are still open after it are sought at --wayback,
    and then --live. Only bytes with a digest that the catalog holds are used. A rerun leaves out
    the files that were sought in vain. Damage and passing errors make the exit status 3.

    \b
    Examples:
      filemend backfill papers/ crawl.warc.gz
      filemend backfill --index crawl-*.cdx.gz warcs/
      filemend backfill --wayback https://web.archive.org --limit 1000
    """
    if indexes:
        # The shell puts all but the first of `--index *.cdx` among the sources.
        indexes += tuple(filter(_is_index, sources))
        sources = tuple(source for source in sources if source not in indexes)
    with opened_catalog() as catalog:
        job = catalog.backfill(
            *sources,
            indexes=indexes,
            wayback=wayback,
            live=live,
            allow_networks=allow_networks,
            request_rates=request_rates,
            timeout=timeout,
            retry=retry,
            as_files=as_files,
            scheduler=scheduler,
            where=where,
            keep_mimetype=keep_mimetype,
            keep_urls=keep_urls,
            options=options,
        )
    status = report(job, as_json)
    if (files := job.counts.get(PASSING_ERROR)) and job.id is not None:
        advice = f"`filemend show {job.id}` says why, and --retry passing tries again."
        click.echo(f"{counted(files, 'file')} met a passing error. {advice}", err=True)
    return status


def _is_index(source: str) -> bool:
    return Path(source).is_file() and not _ARCHIVE_NAME.search(source)
