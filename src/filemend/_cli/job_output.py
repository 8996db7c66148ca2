"""How jobs and edits are reported, as text and as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import asdict

from filemend._catalog.display_text import (
    FieldChange,
    field_changes,
    outcomes_of,
    partial_text,
    reversal_text,
    spelled,
    type_pairs,
    warning_counts,
)
from filemend._catalog.job_summary import exceptions, headline
from filemend._cli.job_advice import advice, next_step
from filemend._cli.options import catalog_location
from filemend._cli.terminal import ExitStatus, advise, echo, echo_json, echo_table
from filemend._model.credentials import without_credentials
from filemend._model.history import Change
from filemend._model.job import (
    PUSH_KINDS,
    REPLICATE,
    VOLUME_KINDS,
    WAIVE,
    FileWarning,
    Forecast,
    Job,
    room_for,
)
from filemend._model.location import Location
from filemend._model.messages import byte_size, counted, duration, printable
from filemend._model.outcomes import MISSING_FIELD, NEEDS_ATTENTION, SOURCE_ERRORS
from filemend._rules.urls import names_an_api

_PAIRS_SHOWN = 10
_LOCATIONS_SHOWN = 20
# A forecast of their edits would say little of their work.
_UNFORECAST = REPLICATE, WAIVE, *PUSH_KINDS, *VOLUME_KINDS
_COMPLETING = "load", "import", "backfill"


def report(job: Job, as_json: bool, accepted: int | None = None) -> int:
    """Prints what a job has done, and gives the exit status."""
    if as_json:
        echo_json(job_json(job))
    else:
        echo_job(job, accepted)
        if job.id and names_an_api(catalog_location()):
            echo(f"It is job {job.id} only with this --catalog, on this machine.")
    return exit_status(job)


def exit_status(job: Job) -> int:
    is_clean = (NEEDS_ATTENTION | SOURCE_ERRORS).isdisjoint(job.counts)
    is_clean &= not (job.empty_inputs or job.mirror_findings or _has_only_partial_rows(job))
    return ExitStatus.DONE if is_clean else ExitStatus.NEEDS_A_LOOK


def _has_only_partial_rows(job: Job) -> bool:
    return job.kind == "load" and job.counts.get(MISSING_FIELD) == job.counts["total"]


def job_json(job: Job) -> dict[str, Any]:
    fields = {name: value for name, value in asdict(job).items() if name != "effects"}
    if job.forecast:
        examples = list(map(_example_json, job.forecast.examples))
        fields["forecast"] = asdict(job.forecast) | {"examples": examples}
    return {"job": fields.pop("id"), **fields}


def echo_job(job: Job, accepted: int | None = None) -> None:
    """What happened, what needs a look, and what to do next. `accepted` is as for `headline`."""
    _echo_summary(job, accepted, _PAIRS_SHOWN)
    if job.forecast:
        if job.forecast.rows and job.kind not in _UNFORECAST:
            _echo_forecast(job, job.forecast)
        echo("That was a dry run. Nothing was changed.")
        return
    if job.incomplete and job.state == "done" and job.kind in _COMPLETING:
        verb = "lacks" if job.incomplete == 1 else "lack"
        files = counted(job.files or 0, "file")
        echo(f"{job.incomplete:,} of {files} still {verb} a size, a digest or a type.")
    advise(" ".join([f"Job {job.id} took {duration(job.timings.get('total', 0))}.", *advice(job)]))


def echo_job_in_full(job: Job, accepted: int | None) -> None:
    """With its bookkeeping, and every pair of types. The caller goes on to list the warnings."""
    seconds = duration(job.timings.get("total", 0))
    echo(f"Job {job.id} ({job.kind}, by {job.editor}): {job.state}, after {seconds}.")
    echo(f"Description: {job.description}")
    _echo_summary(job, accepted, None)
    if job.state != "done" and (step := next_step(job)):
        advise(step)
    outcomes = ", ".join(f"{outcome} {count:,}" for outcome, count in outcomes_of(job))
    echo(f"Outcomes: {outcomes + ', ' * bool(outcomes)}total {job.counts['total']:,}.")
    if job.changes:
        fields = ", ".join(f"{name} {files:,}" for name, files in job.changes.items())
        echo(f"{counted(job.edits, 'edit')} in {counted(job.editgroups, 'editgroup')}: {fields}.")
    if job.edits and job.bytes_before is not None and job.bytes_after is not None:
        before, after = byte_size(job.bytes_before), byte_size(job.bytes_after)
        if before != after:
            echo(f"The catalog went from {before} to {after}.")


def _echo_summary(job: Job, accepted: int | None, most_pairs: int | None) -> None:
    if line := headline(job, accepted):
        echo(line)
    _echo_pairs(type_pairs(job.corrections), most_pairs)
    for line in *job.notes, *exceptions(job):
        advise(line)
    _echo_warnings(job, most_pairs)
    for name in job.empty_inputs:
        echo(f"There is no row or file in {name}.")
    if _has_only_partial_rows(job):
        how = f"`filemend show {job.id}`" if job.id else "--rejects FILE"
        advise(f"No row has all that a load needs. {how} says what each lacks.")
    if job.error:
        echo(f"It stopped with: {job.error}")
    if job.reversal:
        echo(reversal_text(job.reversal))
    if partial := partial_text(job):
        echo(partial)


def _diff_json(diff: Mapping[str, tuple[Any, Any]]) -> dict[str, Any]:
    return {name: {"old": old, "new": new} for name, (old, new) in diff.items()}


def change_json(change: Change) -> dict[str, Any]:
    editgroup = change.editgroup
    return {
        "edit_id": change.edit_id,
        "ident": change.after.ident,
        "revision": change.after.revision,
        "prev_revision": change.before and change.before.revision,
        "diff": _diff_json(change.diff),
        "added_locations": list(map(location_json, change.added_locations)),
        "removed_locations": list(map(location_json, change.removed_locations)),
        "evidence": change.evidence,
        "editgroup": editgroup.ident,
        "editor": editgroup.editor.name,
        "description": editgroup.description,
        "extra": editgroup.extra,
        "job": editgroup.job,
        "changelog_index": editgroup.changelog_index,
        "accepted": editgroup.accepted,
    }


def location_json(location: Location) -> dict[str, Any]:
    """What is unprintable in a name is spelled out, as JSON holds only Unicode."""
    return {
        name: printable(without_credentials(value)) if isinstance(value, str) else value
        for name, value in asdict(location).items()
    } | {"claim": location.claim and asdict(location.claim)}


def echo_change(change: Change) -> None:
    _echo_diff(change.diff, change.added_locations, change.removed_locations, change.evidence)


def _example_json(example: dict[str, Any]) -> dict[str, Any]:
    names = "added_locations", "removed_locations"
    locations = {name: list(map(location_json, example[name])) for name in names}
    return example | {"diff": _diff_json(example["diff"])} | locations


def _echo_diff(
    diff: Mapping[str, tuple[Any, Any]],
    added: Sequence[Location],
    removed: Sequence[Location],
    evidence: Any,
) -> None:
    rows = [(change.field, line) for change in field_changes(diff) for line in _diff_lines(change)]
    for sign, locations in ("-", removed), ("+", added):
        rows += (("locations", f"{sign} {one}") for one in locations[:_LOCATIONS_SHOWN])
        if more := len(locations[_LOCATIONS_SHOWN:]):
            rows.append(("locations", f"{sign} {more:,} more, which --json lists"))
    if evidence is not None:
        rows.append(("evidence", _evidence_text(evidence)))
    echo_table(rows, indent="    ")


def echo_warning(warning: FileWarning) -> None:
    types = ""
    if warning.kind == "disputed":
        types = f"  {warning.stored_type} -> {warning.observed_type}"
    echo(f"  {warning.kind:<9}  file {warning.ident}{types}  ({_evidence_text(warning.evidence)})")


def _evidence_text(evidence: Any) -> str:
    if isinstance(evidence, dict):
        return "; ".join(f"{name}: {spelled(value)}" for name, value in evidence.items())
    return spelled(evidence)


def _diff_lines(change: FieldChange) -> list[str]:
    removed, added = [*map(spelled, change.removed)], [*map(spelled, change.added)]
    if not change.is_list:
        return [" -> ".join(removed + (added or ["(none)"]))]
    lines = [f"- {item}" for item in removed] + [f"+ {item}" for item in added]
    return lines or ["(put in another order)"]


def _echo_warnings(job: Job, most: int | None) -> None:
    counts, is_marked = warning_counts(job), "content_scope" in job.changes
    if files := counts.get("disputed"):
        echo(f"Types disputed and kept, in {counted(files, 'file')} (stored -> observed):")
        _echo_pairs(type_pairs(job.disputes), most)
        echo("To replace them, run it again with --replace-disputed; add --submit to review first.")
    if files := counts.get("truncated"):
        remedy = " With --mark-truncated, such files get content_scope=truncated."
        echo(f"Truncated: {counted(files, 'file')}.{remedy * (not is_marked)}")


def _echo_pairs(pairs: list[tuple[str, str, int]], most: int | None) -> None:
    rows = [(files, f"{old} -> {new}") for old, new, files in pairs[:most]]
    if rest := pairs[len(rows) :]:
        rows.append((sum(files for *_, files in rest), f"in {counted(len(rest), 'rarer pair')}"))
    echo_table(rows, indent="  ")


def _echo_forecast(job: Job, forecast: Forecast) -> None:
    if forecast.examples:
        echo("Some of the edits:")
    for example in forecast.examples:
        echo(f"  file {example['ident']}")
        locations = example["added_locations"], example["removed_locations"]
        _echo_diff(example["diff"], *locations, example["evidence"])
    sample = job.counts["total"]
    basis = f", from a sample of {sample:,}" if sample < forecast.rows else ""
    echo(
        f"Forecast for all {counted(forecast.rows, 'row')}{basis}: "
        f"{counted(forecast.edits, 'edit')}, about {duration(forecast.seconds)}, "
        f"and {byte_size(forecast.growth_bytes)} more on disk."
    )
    if forecast.free_bytes is not None:
        needed = room_for(forecast.growth_bytes)
        refusal = f"That will not fit: with its log it needs {byte_size(needed)}, and the"
        verdict = refusal if needed > forecast.free_bytes else "The"
        echo(f"{verdict} catalog's disk has {byte_size(forecast.free_bytes)} free.")
