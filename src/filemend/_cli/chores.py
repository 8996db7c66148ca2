"""The commands that apply one rule to the selected files: `clean` and `set`."""

import click

from filemend._cli.backfill import request_options
from filemend._cli.options import job_options, opened_catalog, where_option
from filemend._cli.reports import report
from filemend._model.job import JobOptions


@click.group("clean")
def clean_command() -> None:
    """Tidy the files' URLs, or merge duplicates.

    \b
    Example:
      filemend clean urls --dry-run
      filemend clean duplicates
    """


@clean_command.command("urls")
@click.argument("more_indexes", nargs=-1, type=click.Path(readable=False), metavar="")
@click.option(
    "--index",
    "indexes",
    multiple=True,
    type=click.Path(readable=False),
    metavar="CDX...",
    help="Expand short Wayback stamps from these CDX or CDXJ files.",
)
@click.option("--wayback", metavar="URL", help="Expand them at this Wayback Machine or pywb.")
@request_options
@where_option
@job_options
def urls_command(
    more_indexes: tuple[str, ...],
    indexes: tuple[str, ...],
    wayback: str | None,
    request_rates: dict[str, float],
    timeout: float | None,
    where: tuple[str, ...],
    options: JobOptions,
    as_json: bool,
) -> int:
    """Drop redundant URLs, and mend labels.

    With --index or --wayback, a short Wayback stamp that has no sibling is expanded too, but only
    to a capture of that URL with the file's own digest.

    \b
    Example:
      filemend clean urls --dry-run --limit 10000
      filemend clean urls --index crawl-*.cdx.gz
    """
    # The shell makes arguments of all but the first of `--index *.cdx`.
    if more_indexes and not indexes:
        raise click.UsageError(
            f"Got an unexpected argument, {more_indexes[0]!r}. Is it an --index?"
        )
    with opened_catalog() as catalog:
        job = catalog.clean_urls(
            indexes=indexes + more_indexes,
            wayback=wayback,
            request_rates=request_rates,
            timeout=timeout,
            where=where,
            options=options,
        )
    return report(job, as_json)


@clean_command.command("duplicates")
@where_option
@job_options
def duplicates_command(where: tuple[str, ...], options: JobOptions, as_json: bool) -> int:
    """Merge the active files that have one SHA-1.

    The most complete one gains the URLs, release ids and extra of the others, which redirect to it.
    Files that clash in any other value are named and left alone, and the exit status is then 3.

    \b
    Example:
      filemend clean duplicates --submit
    """
    with opened_catalog() as catalog:
        job = catalog.clean_duplicates(where=where, options=options)
    return report(job, as_json)


@click.command("set")
@click.argument("assignments", nargs=-1, required=True, metavar="FIELD=VALUE...")
@where_option
@click.option("--all", "every_file", is_flag=True, help="Change every file, without --where.")
@job_options
def set_command(
    assignments: tuple[str, ...],
    where: tuple[str, ...],
    every_file: bool,
    options: JobOptions,
    as_json: bool,
) -> int:
    """Set fields on the selected files.

    FIELD is mimetype, content_scope, release_ids, urls, extra or extra.KEY, and never a size or a
    digest. An empty VALUE clears the field.

    \b
    Example:
      filemend set content_scope=truncated --where size=130775
      filemend set release_ids= --where keys:idents.txt --dry-run
    """
    with opened_catalog() as catalog:
        job = catalog.set(*assignments, where=where, all=every_file, options=options)
    return report(job, as_json)
