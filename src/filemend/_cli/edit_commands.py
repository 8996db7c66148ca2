"""The commands that change files: `load`, `import`, `backfill`, `clean`, `set` and `push`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from filemend._catalog.catalog import Catalog
from filemend._cli.job_output import report
from filemend._cli.options import (
    Decorator,
    catalog_location,
    catalog_option,
    exclude_option,
    job_options,
    opened_catalog,
    policy_options,
    request_options,
    scheduler_option,
    source_options,
    stacked,
    truncated_option,
    value_options,
    where_option,
)
from filemend._cli.terminal import watching
from filemend._formats.registry import FORMATS
from filemend._model.errors import InputError
from filemend._model.fields import TEXT_FIELDS
from filemend._model.job import JobOptions
from filemend._rules.object_urls import OBJECT_SCHEMES


def _index_option(help: str) -> Decorator:
    """The shell makes arguments of all but the first of `--index *.cdx`: take those in too."""
    path = click.Path(readable=False)
    return click.option("--index", "indexes", multiple=True, type=path, metavar="CDX...", help=help)


def _parse_map(
    ctx: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    columns = {}
    for pair in pairs:
        field, _, column = pair.partition("=")
        if not column:
            raise click.BadParameter(f"{pair!r} is not FIELD=COLUMN, as in sha1=Checksum.")
        columns[field.strip()] = column
    return columns


_listing_options = stacked(
    click.argument("inputs", nargs=-1, required=True, type=click.Path(), metavar="FILE..."),
    click.option(
        "--format",
        type=click.Choice(FORMATS),
        metavar="NAME",
        help=f"The format, if the content does not tell it: {', '.join(FORMATS)}.",
    ),
    click.option(
        "--map",
        "columns",
        multiple=True,
        callback=_parse_map,
        metavar="FIELD=COLUMN",
        help="The column or JSON key that holds a field, such as sha1 or id. May be repeated.",
    ),
    click.option(
        "--encoding",
        metavar="NAME",
        help="The text's encoding, such as cp1251, if it is not UTF-8.",
    ),
    click.option(
        "--base",
        type=click.Path(readable=False),
        metavar="DIR",
        help="Where relative paths start. Default: the listing's folder.",
    ),
)


@click.command("load")
@_listing_options
@exclude_option
@click.option(
    "--as-folder",
    is_flag=True,
    help="Read bags and OCFL objects as plain folders, and not by their manifests.",
)
@click.option(
    "--all-captures",
    is_flag=True,
    help="Take damaged, truncated, unsuccessful and empty captures too.",
)
@truncated_option
@value_options
@scheduler_option
@click.option(
    "--replay",
    metavar="URL",
    help="Give each capture a webarchive URL at this replay service, such as "
    "https://web.archive.org.",
)
@job_options
def load_command(
    inputs: tuple[str, ...], options: JobOptions, as_json: bool, **request: Any
) -> int:
    """Create files from a folder, an s3:// URL, a Fatcat dump or another listing.

    A folder becomes a volume. Its files are read, web archives as plain files, unless the catalog
    has them with the same size and time. A dump's files are taken exactly as they are, and known
    idents are skipped. Other inputs give one file for each digest, and a known file gains only new
    URLs and locations. A listing may be compressed, or - for standard input. The catalog is created
    if there is none.

    \b
    Example:
      filemend load papers/ --exclude '*.tmp'
      filemend load file_export.json.gz
      filemend scan crawl.warc.gz | filemend load -
    """
    for name in inputs:
        is_path = name != "-" and not name.startswith(("file:/", *OBJECT_SCHEMES))
        if is_path and not Path(name).exists():
            raise InputError(f"Cannot read {name}: there is no such file.")
    with _catalog_to_load(options) as catalog:
        job = catalog.load(*inputs, options=options, **request)
    return report(job, as_json)


@contextmanager
def _catalog_to_load(options: JobOptions) -> Iterator[Catalog]:
    """A dry run creates no catalog: where there is none, it plans against an empty stand-in."""
    location = catalog_location()
    if not options.dry_run or "://" in location or Path(location).exists():
        with opened_catalog(create=not options.dry_run) as catalog:
            yield catalog
        return
    with (
        TemporaryDirectory() as folder,
        watching() as watch,
        Catalog(Path(folder, "empty.db"), create=True, watch=watch) as catalog,
    ):
        yield catalog


@click.command("import")
@_listing_options
@policy_options
@job_options
def import_command(inputs: tuple[str, ...], as_json: bool, **request: Any) -> int:
    """Complete and correct files from a listing of their sizes, digests and types.

    Missing values are filled, and types that the bytes refute are replaced. A table only disputes a
    type that came from the bytes or an editor. Sizes and digests are never overwritten, and no file
    is created. FILE may be compressed, or - for standard input.

    \b
    Example:
      filemend import rows.json.gz --dry-run --limit 10000
      filemend import rows.json.gz --rejects rejects.jsonl
    """
    with opened_catalog() as catalog:
        job = catalog.import_(*inputs, **request)
    return report(job, as_json)


@click.command("backfill")
@click.argument("sources", metavar="[SOURCE]...", nargs=-1, type=click.Path(readable=False))
@_index_option(
    "Read only the records that these CDX or CDXJ files point to. SOURCE is then the folder of the "
    "archives."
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
    type=click.Choice(["transient", "all"]),
    help="Retry the files that met a transient error, or all incomplete files.",
)
@source_options
@value_options
@where_option
@policy_options
@job_options
def backfill_command(
    sources: tuple[str, ...], indexes: tuple[str, ...], as_json: bool, **request: Any
) -> int:
    """Complete and correct files by reading their bytes.

    A SOURCE is whatever `scan` reads. Files that are still incomplete are then fetched from
    --wayback, and then --live. Only bytes with a digest that the catalog holds are used. A rerun
    skips the files that were not found. Damage and transient errors make the exit status 3. A
    folder in which files have locations becomes a volume.

    \b
    Examples:
      filemend backfill papers/ crawl.warc.gz
      filemend backfill --index crawl-*.cdx.gz warcs/
      filemend backfill --wayback https://web.archive.org --limit 1000
    """
    if indexes:
        indexes += tuple(filter(_is_index, sources))
        sources = tuple(source for source in sources if source not in indexes)
    with opened_catalog() as catalog:
        job = catalog.backfill(*sources, indexes=indexes, **request)
    return report(job, as_json)


def _is_index(source: str) -> bool:
    from filemend._sources.warc.headers import is_archive_name

    is_archive = is_archive_name(source) or source.lower().endswith(".arc")
    return Path(source).is_file() and not is_archive


@click.group("clean")
@catalog_option
def clean_command() -> None:
    """Clean up URLs, merge duplicates, or restore types.

    \b
    Example:
      filemend clean urls --dry-run
      filemend clean duplicates
    """


@clean_command.command("urls")
@click.argument("more_indexes", nargs=-1, type=click.Path(readable=False), metavar="")
@_index_option("Expand short Wayback timestamps from these CDX or CDXJ files.")
@click.option("--wayback", metavar="URL", help="Expand them at this Wayback Machine or pywb.")
@request_options
@where_option
@job_options
def urls_command(
    more_indexes: tuple[str, ...], indexes: tuple[str, ...], as_json: bool, **request: Any
) -> int:
    """Drop redundant URLs, and correct their labels.

    With --index or --wayback, a short Wayback timestamp that has no sibling is expanded too, but
    only to a capture of that URL with the file's own digest.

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


@clean_command.command("types")
@where_option
@job_options
def types_command(as_json: bool, **request: Any) -> int:
    """Restore the types that jobs replaced without proof.

    A type is put back if today's rule would have kept it, and nobody has changed it since.

    \b
    Example:
      filemend clean types --dry-run
    """
    with opened_catalog() as catalog:
        job = catalog.clean_types(**request)
    return report(job, as_json)


@click.command(
    "set",
    help=f"""Set fields on the selected files.

    FIELD is mimetype, {", ".join(TEXT_FIELDS)}, content_scope, release_ids, urls, extra or
    extra.KEY, and never a size or a digest. An empty VALUE clears the field.

    \b
    Example:
      filemend set content_scope=truncated --where size=130775
      filemend set release_ids= --where keys:idents.txt --dry-run
    """,
)
@click.argument("assignments", nargs=-1, required=True, metavar="FIELD=VALUE...")
@where_option
@click.option("--all", is_flag=True, help="Change every file, without --where.")
@job_options
def set_command(assignments: tuple[str, ...], as_json: bool, **request: Any) -> int:
    with opened_catalog() as catalog:
        job = catalog.set(*assignments, **request)
    return report(job, as_json)


@click.command("push")
@click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option(
    "--digest",
    "digests",
    multiple=True,
    metavar="NAME",
    help="Give bags a manifest of this digest, such as sha512. May be repeated.",
)
@click.option(
    "--allow-scriptable",
    is_flag=True,
    help="Also give objects a type that browsers run: HTML, SVG, XML or JavaScript.",
)
@where_option
@job_options
def push_command(sources: tuple[str, ...], as_json: bool, **request: Any) -> int:
    """Write the catalog's corrections back to S3 or to bags.

    An object gets its file's type, if that came from the bytes or an editor, and keeps all else.
    What cannot be written safely is refused and named, and the exit status is then 3. --limit
    counts writes. They cannot wait for review, so use --dry-run in place of --submit.

    \b
    Example:
      filemend push s3://papers/2017 --dry-run
      filemend push bags/ --digest sha512
    """
    with opened_catalog() as catalog:
        job = catalog.push(*sources, **request)
    return report(job, as_json)
