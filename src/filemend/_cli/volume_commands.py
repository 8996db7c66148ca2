"""The commands about volumes: `volumes`, and `volume` with `set`, `move` and `retire`."""

from typing import Any

import click
from msgspec.structs import asdict

from filemend._cli.job_output import report
from filemend._cli.options import catalog_option, json_option, opened_catalog, whole_job_options
from filemend._cli.terminal import advise, echo, echo_json, echo_table, moment
from filemend._model.job import JobOptions
from filemend._model.messages import byte_size, counted, printable
from filemend._model.volume import Volume


@click.command("volumes")
@click.option("--retired", is_flag=True, help="Also list those that were retired.")
@json_option
@catalog_option
def volumes_command(retired: bool, as_json: bool) -> None:
    """List the loaded folders and bucket prefixes, and say which of them are online.

    \b
    Example:
      filemend volumes
    """
    with opened_catalog() as catalog:
        volumes = catalog.volumes(retired=retired)
    if as_json:
        echo_json([asdict(one) | {"address": printable(one.address)} for one in volumes])
        return
    if not volumes:
        advise("There is no volume. `filemend load` makes one of a folder or a bucket prefix.")
        return
    header = "volume", "address", "storage", "state", "files", "bytes", "findings"
    echo_table([(*header, "oldest check (UTC)"), *map(_row, volumes)])
    for one in volumes:
        if one.mirror_of:
            behind = f", and is behind at {counted(one.behind, 'path')}" if one.behind else ""
            echo(f"{one.name} is a mirror of {one.mirror_of}{behind}.")
        if one.reason:
            advice = "" if one.is_removable else one.advice
            advise(f"{one.name} is offline: {one.reason}. {advice}".rstrip())


def _row(volume: Volume) -> tuple[object, ...]:
    unchecked = volume.unchecked and f"{volume.unchecked:,} never checked"
    return (
        *(volume.name, volume.address, volume.storage or "unknown"),
        volume.state + ", removable" * volume.is_removable,
        *(volume.files, byte_size(volume.bytes), volume.findings),
        unchecked or moment(volume.oldest_check),
    )


@click.group("volume")
@catalog_option
def volume_command() -> None:
    """Rename, move or retire a volume. VOLUME is its name or its address.

    Each change is a job, which `undo` reverses.

    \b
    Example:
      filemend volume set /media/usb --name shelf --removable
      filemend volume move papers /mnt/nas/papers
    """


@volume_command.command("set")
@click.argument("volume")
@click.option("--name", metavar="NAME", help="Its new name.")
@click.option(
    "--removable/--no-removable", default=None, help="Whether it may be offline in an audit."
)
@click.option(
    "--storage",
    metavar="LABEL",
    help="What it fails with. Volumes with one label are one copy. The others on its file system, "
    "share or bucket get the label too.",
)
@click.option("--no-storage", is_flag=True, help="Take that label away.")
@click.option("--mirror-of", metavar="VOLUME", help="The volume whose files it is meant to hold.")
@click.option("--no-mirror", is_flag=True, help="It is not a mirror, whatever its files suggest.")
@whole_job_options
def set_command(volume: str, as_json: bool, **changes: Any) -> int:
    """Rename a volume, mark it as removable, or say what it is stored on or a mirror of.

    \b
    Example:
      filemend volume set /media/usb --name shelf --removable
      filemend volume set papers --storage nas
      filemend volume set shelf --mirror-of papers
    """
    for name, opposite in ("storage", "no_storage"), ("mirror_of", "no_mirror"):
        if changes.pop(opposite):
            if changes[name] is not None:
                message = f"Give either --{name} or --{opposite}, not both."
                raise click.UsageError(message.replace("_", "-"))
            changes[name] = ""
    with opened_catalog() as catalog:
        return report(catalog.set_volume(volume, **changes), as_json)


@volume_command.command("move")
@click.argument("volume")
@click.argument("path", type=click.Path())
@whole_job_options
def move_command(volume: str, path: str, options: JobOptions, as_json: bool) -> int:
    """Say that a volume's files are now at PATH, a folder or a bucket prefix. It copies nothing.

    Every location is then due, and other bytes at its next check are damage.

    \b
    Example:
      filemend volume move papers /mnt/nas/papers
      filemend audit
    """
    with opened_catalog() as catalog:
        return report(catalog.move_volume(volume, path, options=options), as_json)


@volume_command.command("retire")
@click.argument("volume")
@whole_job_options
def retire_command(volume: str, options: JobOptions, as_json: bool) -> int:
    """Give a volume up, online or not, and say which files then have no copy.

    Its files stay in the catalog without their locations there. Nothing on the disk is touched.

    \b
    Example:
      filemend volume retire shelf --dry-run
      filemend volume retire shelf
    """
    with opened_catalog() as catalog:
        return report(catalog.retire_volume(volume, options=options), as_json)
