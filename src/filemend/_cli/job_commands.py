"""The commands about jobs: `jobs`, `show`, `resume`, `undo`, `accept`, `reject` and `drop`."""

from typing import Any

import click
from msgspec.structs import asdict

from filemend._catalog.arguments import is_range, job_for, jobs_for
from filemend._catalog.catalog import Catalog
from filemend._catalog.display_text import decision_text, review_text
from filemend._catalog.job_details import accepted_edits, has_come_to_review, writes_of
from filemend._catalog.job_summary import headline
from filemend._cli.job_advice import next_step
from filemend._cli.job_output import (
    change_json,
    echo_change,
    echo_job,
    echo_job_in_full,
    echo_warning,
    exit_status,
    job_json,
    report,
)
from filemend._cli.options import (
    catalog_option,
    job_options,
    json_option,
    opened_catalog,
    stacked,
)
from filemend._cli.terminal import (
    ExitStatus,
    advise,
    echo,
    echo_json,
    echo_json_with,
    echo_table,
    moment,
)
from filemend._model.fields import CHANGEABLE
from filemend._model.job import JobOptions, Review
from filemend._model.outcomes import NEEDS_ATTENTION

_about_a_job = stacked(click.argument("job", type=job_for), json_option, catalog_option)
_reviewer_option = click.option(
    "--editor",
    metavar="NAME",
    envvar="FILEMEND_EDITOR",
    help="Who decides. Default: $FILEMEND_EDITOR, the token's editor, or the system user.",
)
_types_option = click.option(
    "--types", nargs=2, metavar="OLD NEW", help="The edits that replace one type with another."
)


@click.command("jobs")
@json_option
@catalog_option
def jobs_command(as_json: bool) -> None:
    """List the jobs, newest first.

    \b
    Example:
      filemend jobs
    """
    with opened_catalog() as catalog:
        jobs = catalog.jobs()
    if as_json:
        echo_json(list(map(job_json, jobs)))
        return
    rows = [
        (
            *(str(job.id), moment(job.created), job.kind, job.state, job.editor),
            *(job.counts["total"], job.edits, job.description),
        )
        for job in jobs
    ]
    header = "job", "started (UTC)", "kind", "state", "editor", "rows", "edits", "description"
    echo_table([header, *rows])


@click.command("show")
@click.option(
    "--field",
    type=click.Choice(CHANGEABLE),
    help="Only the edits that change this field.",
)
@_types_option
@click.option(
    "--limit",
    type=click.IntRange(0, 1_000_000),
    default=10,
    metavar="N",
    help="How many edits, and how many rejects. Default: 10.",
)
@_about_a_job
def show_command(
    job: int, field: str | None, types: tuple[str, str] | None, limit: int, as_json: bool
) -> None:
    """Print a job's counts, its first diffs and rejects, and all disputed and truncated files.

    \b
    Example:
      filemend show 2 --field mimetype --limit 50
    """
    with opened_catalog() as catalog:
        found = catalog.job(job)
        changes = catalog.changes(job, field=field, types=types, limit=limit)
        rejects = sorted(catalog.rejects(job), key=lambda one: one.outcome not in NEEDS_ATTENTION)
        decisions, writes = catalog.decisions(job), writes_of(catalog, found, limit)
        if as_json:
            firsts = {
                "diffs": list(map(change_json, changes)),
                "rejects": rejects[:limit],
                "decisions": decisions,
                **({"writes": writes} if writes else {}),
            }
            echo_json_with(job_json(found) | firsts, "warnings", catalog.warnings(job))
            return
        echo_job_in_full(found, accepted_edits(catalog, found))
        for one in decisions:
            echo(f"At {moment(one.time)} UTC, {one.editor} {decision_text(one)}.")
        for change in changes:
            echo(f"  file {change.after.ident}, editgroup {change.editgroup.ident}")
            echo_change(change)
        for line in *writes, *rejects[:limit]:
            echo(f"  {line}")
        for warning in catalog.warnings(job):
            echo_warning(warning)


@click.command("resume")
@_about_a_job
def resume_command(job: int, as_json: bool) -> int:
    """Finish a job that was interrupted or has failed.

    \b
    Example:
      filemend resume 2
    """
    with opened_catalog() as catalog:
        resumed = catalog.resume(job)
        was_accepting = has_come_to_review(catalog, job)
        status = report(resumed, as_json, accepted_edits(catalog, resumed))
    # An accept leaves a job submitted only if it has skipped some of its editgroups.
    return _status_of_review(has_skipped=resumed.state == "submitted") if was_accepting else status


@click.command("undo")
@click.argument("target", metavar="JOB|EDITGROUP")
@click.argument("more_jobs", nargs=-1, metavar="[JOB]...")
@job_options
def undo_command(
    target: str, more_jobs: tuple[str, ...], options: JobOptions, as_json: bool
) -> int:
    """Reverse a job or an editgroup, as a new job.

    What later edits have touched is kept and named, and the exit status is then 3. Several
    jobs, or a range, are undone newest first, each as a job of its own, and --json gives a list.

    \b
    Example:
      filemend undo 2 --dry-run
      filemend undo 2
      filemend undo 3..10
    """
    with opened_catalog() as catalog:
        if not more_jobs and not is_range(target):
            return report(catalog.undo(target, options=options), as_json)
        jobs = catalog.undo_jobs(jobs_for([target, *more_jobs]), options=options)
    if as_json:
        echo_json(list(map(job_json, jobs)))
    else:
        for job in jobs:
            echo(f"Undo of job {job.undoes}:")
            echo_job(job)
        if len(jobs) > 1 and (options.dry_run or options.submit):
            echo("Each was planned alone, so what a newer one of these jobs has edited is kept.")
    return max(map(exit_status, jobs), default=ExitStatus.DONE)


@click.command("accept")
@_reviewer_option
@_about_a_job
def accept_command(job: int, editor: str | None, as_json: bool) -> int:
    """Apply a job that was submitted for review.

    Editgroups that conflict with newer edits are skipped and named, and the exit status is then 3.

    \b
    Example:
      filemend accept 2
    """
    with opened_catalog() as catalog:
        review = catalog.accept(job, editor=editor)
        return _report_review("accept", review, catalog, job, as_json)


@click.command("reject")
@_reviewer_option
@_about_a_job
def reject_command(job: int, editor: str | None, as_json: bool) -> int:
    """Close a submitted job's waiting editgroups without applying them.

    \b
    Example:
      filemend reject 2
    """
    with opened_catalog() as catalog:
        review = catalog.reject(job, editor=editor)
        return _report_review("reject", review, catalog, job, as_json)


@click.command("drop")
@_about_a_job
@click.argument("files", nargs=-1, metavar="[FILE]...")
@_types_option
@click.option("--conflicts", is_flag=True, help="The edits that conflict with newer ones.")
@_reviewer_option
def drop_command(job: int, files: tuple[str, ...], as_json: bool, **request: Any) -> int:
    """Permanently take some edits out of a submitted job.

    A FILE, named by its ident or digest, loses its edit. A merge is dropped as one.

    \b
    Example:
      filemend drop 2 --conflicts
      filemend drop 2 --types application/pdf text/html
    """
    with opened_catalog() as catalog:
        review = catalog.drop(job, *files, **request)
        return _report_review("drop", review, catalog, job, as_json)


def _report_review(
    action: str, review: Review, catalog: Catalog, number: int, as_json: bool
) -> int:
    job = catalog.job(number)
    if as_json:
        echo_json(job_json(job) | asdict(review))
    else:
        if action == "accept" and (line := headline(job, accepted_edits(catalog, job))):
            echo(line)
        advise(review_text(action, review, number))
        if review.skipped:
            advise(
                f"Drop the edits in conflict with `filemend drop {job.id} --conflicts` and accept "
                f"again, or close their editgroups with `filemend reject {job.id}`. "
                "Run the job's command again to redo them."
            )
        elif step := next_step(job):
            advise(step)
    if job.mirror_findings:
        return ExitStatus.NEEDS_A_LOOK
    return _status_of_review(has_skipped=bool(review.skipped))


def _status_of_review(*, has_skipped: bool) -> int:
    return ExitStatus.NEEDS_A_LOOK if has_skipped else ExitStatus.DONE
