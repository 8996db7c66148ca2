"""The command `replicate`."""

import resource
from contextlib import suppress
from typing import Any

import click

from filemend._cli.job_output import report
from filemend._cli.options import opened_catalog, where_option, whole_job_options

# With fewer, fewer files share a sync, and fewer workers have a share at once.
_OPEN_FILES = 65_536


@click.command("replicate")
@click.argument("volume")
@click.argument("destination", type=click.Path(readable=False))
@click.option(
    "--allow-scriptable",
    is_flag=True,
    help="Give objects their types even if browsers run those, as they do HTML and SVG.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Copy on the workers of this Dask scheduler.")
@where_option
@whole_job_options
def replicate_command(volume: str, destination: str, as_json: bool, **arguments: Any) -> int:
    """Make or update a verified mirror of a volume, and catalog it.

    DESTINATION is a folder, a bucket prefix, or a mirror's name. Each file is read from any good
    copy, and verified on the way and again at the destination. Nothing is deleted, and older
    versions are set aside. The exit status is 3 if a file could not be copied, or a copy proved
    damaged. If it is interrupted, run it again.

    \b
    Examples:
      filemend replicate papers /mnt/backup/papers --dry-run
      filemend replicate papers s3://offsite/papers --where copies=1
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            most = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
    with opened_catalog() as catalog:
        return report(catalog.replicate(volume, destination, **arguments), as_json)
