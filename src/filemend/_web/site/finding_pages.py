"""The list of open findings, the pages of audits, and the accepting of findings from either."""

from operator import attrgetter
from typing import get_args

from msgspec import Struct
from starlette.responses import Response

from filemend._catalog.finding_lists import OPEN_KINDS, OpenFinding, open_findings
from filemend._catalog.finding_standing import LastFinding, Standing, Standings, last_findings
from filemend._model.errors import ConflictError, UsageError
from filemend._model.fixity import Audit, FindingKind, RecordedFinding
from filemend._model.health import Health
from filemend._model.messages import counted
from filemend._web.site.filters import shortened
from filemend._web.site.request_context import ActionResult, RequestContext, may_decide
from filemend._web.site.urls_and_paging import ROWS, Page, dotted, page_of
from filemend._web.site.volume_pages import chosen_volume

_MOST_ACCEPTED = 1000
# Damage becomes the baseline only one finding at a time.
_DAMAGE = "corrupt", "suspect"
_LEFT_NAMED = 3
_RUNS_SEARCHED = 20


class OpenRow(Struct, frozen=True):
    finding: OpenFinding
    # None for a mirror's difference, and for a check whose run is not known.
    last: LastFinding | None


class FindingsView(Struct, frozen=True):
    # By kind. None until they have been counted.
    counts: dict[str, int] | None
    # When that was, unless it was just now.
    as_of: str | None
    page: Page[OpenRow]
    # The last audit to look at the disks, if it has found new files. Only strays stay open.
    with_new: Audit | None


def findings(context: RequestContext) -> Response:
    store, here, volume = context.reader.store, context.here, chosen_volume(context)
    kind, tally = here.query.get("kind"), context.pool.finding_tally()
    if kind not in (None, *OPEN_KINDS):
        raise UsageError(f"No open finding is {kind!r}. Use one of {', '.join(OPEN_KINDS)}.")
    kinds, after = [kind] if kind else OPEN_KINDS, here.numbers("after", 2)
    found = open_findings(store, tally.value if tally else None, kinds, volume, after, ROWS + 1)
    page = page_of(found, ROWS, lambda one: dotted(one[0]))
    numbers = [one.location for _, one in page.items if one.location]
    lasts = last_findings(store, numbers, _health(context)) if numbers else {}
    runs = (one for one in store.audits.page(limit=_RUNS_SEARCHED) if one.kind == "audit")
    newest = next((one for one in runs if "from_audit" not in one.options), None)
    view = FindingsView(
        tally.value.by_kind(volume) if tally else None,
        tally.as_of if tally else None,
        Page([OpenRow(one, lasts.get(one.location)) for _, one in page.items], page.next),
        newest if newest and "new" in newest.counts else None,
    )
    return context.page("findings.html", view=view)


def audits(context: RequestContext) -> Response:
    found = context.reader.audits.page(before=context.here.number("before"), limit=ROWS + 1)
    return context.page("audits.html", page=page_of(found, ROWS, attrgetter("id")))


class FindingRow(Struct, frozen=True):
    key: int
    finding: RecordedFinding
    standing: Standing


class AuditView(Struct, frozen=True):
    audit: Audit
    # Those that it has findings of, with their numbers.
    verdicts: dict[str, int]
    findings: Page[FindingRow]
    can_accept_all: bool


def audit(context: RequestContext) -> Response:
    reader, here = context.reader, context.here
    audit, verdict = reader.recorded_audit(here.audit), here.query.get("verdict")
    verdicts = {
        name: audit.counts[name] for name in get_args(FindingKind) if audit.counts.get(name)
    }
    found = {}
    if verdict in (None, *verdicts):
        found = reader.audits.recorded(
            here.audit, verdict=verdict, after=here.number("after") or 0, limit=ROWS + 1
        )
    standings = Standings(
        reader.store, audit, _health(context, audit.started or "") if found else None
    )
    rows = [FindingRow(key, found[key], one) for key, one in standings.of(found).items()]
    can_accept_all = False
    if verdict and may_decide(context.request):
        together = _undamaged(_all_of(context, audit, verdict))
        can_accept_all = next(standings.acceptable(together), None) is not None
    view = AuditView(audit, verdicts, page_of(rows, ROWS, attrgetter("key")), can_accept_all)
    return context.page("audit.html", view=view)


def accept_findings(context: RequestContext) -> ActionResult:
    """One finding, or all of a verdict but the damaged, if the bytes are still those shown."""
    reader, here = context.reader, context.here
    reader.authorize(context.token(), "admin")
    audit, health = reader.recorded_audit(here.audit), _health(context)
    if key := here.number("finding"):
        page = reader.audits.recorded(here.audit, after=key - 1, limit=1)
        asked = offered = {key: page[key]} if key in page else {}
    elif asked := _all_of(context, audit, here.query.get("verdict", "")):
        offered = _undamaged(asked)
    else:
        raise UsageError("These findings cannot be accepted together here. Use the command.")
    standings = Standings(reader.store, audit, health)
    kinds = {key: offered[key].kind for key in standings.acceptable(offered)}
    if not kinds:
        left = _left(asked, standings.of(asked), None) or " No such finding is left to accept."
        raise ConflictError(f"Nothing was changed.{left}")
    again = context.pool.start_accepting_findings(context.token(), here.audit, kinds)
    if not again.ended:
        what = counted(len(kinds), "finding")
        return ActionResult(here.back, f"Began audit {again.id}, to check again and accept {what}.")
    after = Standings(reader.store, audit, _health(context)).of(asked)
    accepted = sum(after[key].outcome == "accepted" for key in kinds)
    job = f", in job {again.job.id}" if accepted and again.job else ""
    line = f"Accepted {counted(accepted, 'finding') if accepted else 'nothing'}{job}."
    # What was dealt with earlier is not news.
    news = {key: one for key, one in after.items() if key in kinds or not one.outcome}
    return ActionResult(here.back, line + _left(asked, news, again))


def _all_of(context: RequestContext, audit: Audit, verdict: str) -> dict[int, RecordedFinding]:
    """None of them unless they can be accepted together."""
    if not (audit.id and audit.ended and 0 < audit.counts.get(verdict, 0) <= _MOST_ACCEPTED):
        return {}
    return context.reader.audits.recorded(audit.id, verdict=verdict, limit=_MOST_ACCEPTED)


def _undamaged(findings: dict[int, RecordedFinding]) -> dict[int, RecordedFinding]:
    return {key: one for key, one in findings.items() if one.cause not in _DAMAGE}


def _left(
    findings: dict[int, RecordedFinding], standings: dict[int, Standing], again: Audit | None
) -> str:
    """A sentence that names the first of those that were not accepted, each with its reason."""

    def reason(key: int) -> str:
        if findings[key].cause in _DAMAGE and len(findings) > 1:
            return standings[key].note or f"what is {findings[key].cause} is accepted only alone"
        return standings[key].note or (f"see audit {again.id}" if again else "no edit settles it")

    left = [key for key, one in standings.items() if one.outcome != "accepted"]
    named = (f"{shortened(findings[key].path, 80)} ({reason(key)})" for key in left[:_LEFT_NAMED])
    more = f"; and {len(left) - _LEFT_NAMED:,} more" if left[_LEFT_NAMED:] else ""
    return f" Left {counted(len(left), 'finding')}: {'; '.join(named)}{more}." if left else ""


def _health(context: RequestContext, since: str = "") -> Health | None:
    """Which volumes are online, unless what is known of that is out of date."""
    health = context.pool.health()
    return health.value if health and health.time > since and not health.is_outdated else None
