"""How an audit is reported as text: its findings as they come, what to do, and the verdict."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from filemend._catalog.catalog import Catalog
from filemend._catalog.display_text import audit_result, open_findings_text
from filemend._catalog.job_details import acceptable_kinds
from filemend._cli.job_output import echo_job
from filemend._cli.terminal import advise, echo
from filemend._model.fixity import FRESH, OFFLINE, WRONG_SIZE, Audit, Finding, parse_kinds
from filemend._model.location import Location

_LEFT_OVER = "new and suspect"
# To accept these gives up no bytes that anybody is known to want.
_HARMLESS = "edited", "moved", "new", WRONG_SIZE
_TWO_DIGESTS = re.compile(r"\b([0-9a-f]{32,})( on disk, but [a-z ]*?)\b([0-9a-f]{32,})\b")
_DIGITS_SHOWN = 8


class TextReport:
    def __init__(self, accept: Iterable[str] = ()) -> None:
        self._accept = parse_kinds(accept)
        self._kinds: Counter[str] = Counter()
        self._acceptable: set[str] = set()

    def add(self, finding: Finding) -> None:
        is_left_over = finding.verdict == "new" and finding.cause
        self._kinds[_LEFT_OVER if is_left_over else finding.kind] += 1
        place = Location(path=finding.path, member=finding.member, offset=finding.offset)
        line, detail = f"{finding.verdict:<10}  {place}", _detail(finding)
        advise(f"{line}  ({detail})" if detail else line)

    def look_up(self, catalog: Catalog, audit: Audit) -> None:
        """What `end` needs of the catalog."""
        self._acceptable = acceptable_kinds(catalog, audit)

    def end(self, audit: Audit) -> None:
        if audit.job and (audit.job.counts["total"] or audit.job.forecast):
            echo_job(audit.job)
        for note in audit.notes:
            advise(note)
        if audit.id and audit.findings > audit.accepted and audit.kind == "audit":
            echo(f"This is audit {audit.id}.")
            for sentence in _advice(self._kinds_left(audit), self._acceptable, audit):
                advise(sentence)
        if audit.open_findings:
            echo(open_findings_text(audit))
        echo(f"{audit_result(audit).capitalize()}: {outcomes_text(audit)}{_acceptance(audit)}.")

    def _kinds_left(self, audit: Audit) -> set[str]:
        asked = sum(self._kinds[kind] for kind in self._accept)
        return self._kinds.keys() - (self._accept if audit.accepted >= asked else ())


def outcomes_text(audit: Audit) -> str:
    counts = [f"{count:,} {name}" for name, count in audit.counts.items() if name != "total"]
    if skipped := sum(count for why, count in audit.skipped.items() if why != FRESH):
        counts.append(f"{skipped:,} skipped")
    return ", ".join(counts) or ("nothing was due" if FRESH in audit.skipped else "no files")


def _detail(finding: Finding) -> str | None:
    detail = finding.reason and _TWO_DIGESTS.sub(_shortened, finding.reason)
    detail = detail or (finding.old_path and f"was {finding.old_path}")
    if finding.cause:
        return f"{finding.cause}: {detail}"
    if finding.verdict == OFFLINE:
        return f"volume {finding.volume}: {detail}"
    if detail or not finding.ident:
        return detail
    if finding.verdict == "new":
        return f"the bytes of file {finding.ident}"
    # Any other file can be looked up by its path.
    return None if finding.offset is None else f"file {finding.ident}"


def _shortened(match: re.Match[str]) -> str:
    found, between, held = match.groups()
    if found[:_DIGITS_SHOWN] == held[:_DIGITS_SHOWN]:
        return match[0]
    return f"{found[:_DIGITS_SHOWN]}...{between}{held[:_DIGITS_SHOWN]}..."


def _advice(kinds: set[str], acceptable: set[str], audit: Audit) -> Iterator[str]:
    """Each command is safe to paste: none accepts damage or a loss, unless a path is filled in."""
    if "roots" in audit.options:
        return
    if "quick" in audit.options and kinds & {"corrupt", "suspect"}:
        yield "Before a repair, audit the changed files without --quick."
    if lost := [kind for kind in ("corrupt", "missing", "lacking") if kind in kinds]:
        yield f"To restore what is {' or '.join(lost)} from another copy, run `filemend repair`."
    if "suspect" in kinds:
        yield "To restore what is suspect, run `filemend repair --edited PATH`."
    if _LEFT_OVER in kinds:
        yield "Remove the new files that are suspect, unless you have encrypted them yourself."
    if "differs" in kinds:
        yield "Where a mirror differs, give the path that is wrong to `filemend repair`."
    if meant := ",".join(kind for kind in _HARMLESS if kind in kinds & acceptable):
        command = f"filemend audit --accept {meant} --from {audit.id}"
        yield f"If the changes were meant, run `{command}`."
    if "missing" in kinds & acceptable:
        command = f"filemend audit PATH --accept missing --from {audit.id}"
        yield f"For a file that was deleted on purpose, run `{command}`."
    if stuck := [kind for kind in _HARMLESS if kind in kinds - acceptable]:
        yield (
            f"What is {' or '.join(stuck)} cannot be accepted as it is, as when a bag's manifest "
            "disagrees. Put that right, and audit again."
        )


def _acceptance(audit: Audit) -> str:
    if not (audit.job and audit.findings):
        return ""
    taken = "to be accepted" if audit.left == audit.findings and audit.accepted else "accepted"
    left = audit.findings - audit.accepted
    return f"; {audit.accepted:,} {taken}" + (f", {left:,} not accepted" if left else "")
