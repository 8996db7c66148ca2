"""The command `repair`."""

from collections import Counter
from typing import Any

import click

from filemend._cli.job_output import location_json
from filemend._cli.options import (
    catalog_option,
    json_option,
    opened_catalog,
)
from filemend._cli.terminal import ExitStatus, advise, echo, echo_json_with
from filemend._model.messages import counted, printable
from filemend._model.repair import Repair

_IN_WORDS = {"differs": "different in a mirror", "no-good-copy": "with no good copy"}


@click.command("repair")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option("--dry-run", is_flag=True, help="Verify the copies, but write and record nothing.")
@click.option(
    "--into-empty", is_flag=True, help="Fill the empty disk that replaces a named volume's."
)
@click.option(
    "--edited", is_flag=True, help="Restore the edited and suspect files among the PATHs too."
)
@json_option
@catalog_option
def repair_command(paths: tuple[str, ...], dry_run: bool, as_json: bool, **how: bool) -> int:
    """Restore what an audit found corrupt or missing, or a mirror lacks, from another copy.

    A PATH may be a volume's name. Without one, it covers every volume. It replaces only the bytes
    that the audit saw, and sets them aside. A file that was never seen with the catalog's bytes
    must be a PATH itself, unless a bag declares it. Where a mirror differs from its original, name
    the path that is wrong. Nothing is written in a volume that is offline.
    The exit status is 3 if a location is left unrestored, or a volume that is named or is not
    removable is offline.

    \b
    Examples:
      filemend repair --dry-run
      filemend repair /mnt/drive/letters
      filemend repair --edited /mnt/drive/letters
      filemend repair --into-empty drive
    """

    def tell(repair: Repair) -> None:
        if not as_json:
            name = "restorable" if dry_run and repair.outcome == "restored" else repair.outcome
            advise(f"{name:<12}  {repair.location}  ({repair})")

    with opened_catalog() as catalog:
        repairs = catalog.repair(*paths, dry_run=dry_run, found=tell, **how)
    counts = dict(Counter[str](repair.outcome for repair in repairs).most_common())
    if as_json:
        fields = {"dry_run": dry_run, "counts": {"total": len(repairs), **counts}}
        echo_json_with(fields, "repairs", map(_repair_json, repairs))
    elif repairs:
        _echo_summary(counts, dry_run, may_take_edits_back=not how["edited"])
    else:
        echo("Nothing to repair: no check has found a location there corrupt or missing.")
    is_settled = all(repair.is_settled for repair in repairs)
    return ExitStatus.DONE if is_settled else ExitStatus.NEEDS_A_LOOK


def _echo_summary(counts: dict[str, int], dry_run: bool, *, may_take_edits_back: bool) -> None:
    left = dict(counts)
    restored, intact = left.pop("restored", 0), left.pop("intact", 0)
    if restored:
        echo(f"{'Would restore' if dry_run else 'Restored'} {counted(restored, 'file')}.")
    if intact:
        echo(f"Found {counted(intact, 'file')} intact again.")
    if left:
        named = (f"{count:,} {_IN_WORDS.get(name, name)}" for name, count in left.items())
        echo(f"{'Would not restore' if dry_run else 'Not restored'}: {', '.join(named)}.")
    if "edited" in counts and may_take_edits_back:
        advise(
            "To take those changes back, run `filemend repair --edited PATH`. To keep them, "
            "accept them with `filemend audit --accept KIND`."
        )
    if dry_run:
        echo("That was a dry run. Nothing was changed.")
    elif restored:
        advise("`filemend status --check` says whether all is well now.")


def _repair_json(repair: Repair) -> dict[str, Any]:
    return {
        "outcome": repair.outcome,
        "location": location_json(repair.location),
        "ident": repair.ident or None,
        "source": repair.source and location_json(repair.source),
        "set_aside": repair.set_aside and printable(repair.set_aside),
        "reason": repair.reason,
    }
