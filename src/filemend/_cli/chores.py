"""The commands that apply one rule to the selected files: `clean` and `set`."""

from typing import Any

import click

from filemend._cli.options import catalog_option, job_options, opened_catalog, where_option
from filemend._cli.reports import report
from filemend._cli.seeking import index_option, request_options


@click.group("clean")
@catalog_option
def clean_command() -> None:
    """Tidy the files' URLs, or merge duplicates.

    \b
    Example:
      filemend clean urls --dry-run
      filemend clean duplicates
    """


@clean_command.command("urls")
@click.argument("more_indexes", nargs=-1, type=click.Path(readable=False), metavar="")
@index_option("Expand short Wayback stamps from these CDX or CDXJ files.")
@click.option("--wayback", metavar="URL", help="Expand them at this Wayback Machine or pywb.")
@request_options
@where_option
@job_options
def urls_command(
    more_indexes: tuple[str, ...], indexes: tuple[str, ...], as_json: bool, **request: Any
) -> int:
    """Drop redundant URLs, and mend labels.

    With --index or --wayback, a short Wayback stamp that has no sibling is expanded too, but only
    to a capture of that URL with the file's own digest.

    \b
    Example:
      filemend clean urls --dry-run --limit 10000
      filemend clean urls --index crawl-*.cdx.gz
    """
    if more_indexes and not indexes:
        raise click.UsageError(
            f"Got an unexpected argument, {more_indexes[0]!r}. Is it an --index?"
        )
    with opened_catalog() as catalog:
        job = catalog.clean_urls(indexes=indexes + more_indexes, **request)
    return report(job, as_json)


@clean_command.command("duplicates")
@where_option
@job_options
def duplicates_command(as_json: bool, **request: Any) -> int:
    """Merge the active files that have one SHA-1.

    The most complete one gains the URLs, release ids and extra of the others, which redirect to it.
    Files that clash in any other value are named and left alone, and the exit status is then 3.

    \b
    Example:
      filemend clean duplicates --submit
    """
    with opened_catalog() as catalog:
        job = catalog.clean_duplicates(**request)
    return report(job, as_json)


@click.command("set")
@click.argument("assignments", nargs=-1, required=True, metavar="FIELD=VALUE...")
@where_option
@click.option("--all", is_flag=True, help="Change every file, without --where.")
@job_options
def set_command(assignments: tuple[str, ...], as_json: bool, **request: Any) -> int:
    """Set fields on the selected files.

    FIELD is mimetype, content_scope, release_ids, urls, extra or extra.KEY, and never a size or a
    digest. An empty VALUE clears the field.

    \b
    Example:
      filemend set content_scope=truncated --where size=130775
      filemend set release_ids= --where keys:idents.txt --dry-run
    """
    with opened_catalog() as catalog:
        job = catalog.set(*assignments, **request)
    return report(job, as_json)
