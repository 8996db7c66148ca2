"""Holds the files whose sidecars an audit has read to what those declare."""

from collections.abc import Iterator

from filemend._fixity.audit.area import Area
from filemend._fixity.audit.audit_log import AuditLog
from filemend._fixity.audit.due_locations import DueLocations
from filemend._fixity.audit.links import Links
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.scratch_db import Scratch
from filemend._fixity.audit.sightings import Expected
from filemend._model.location import Location
from filemend._sources.packages.sidecar_files import (
    contradiction,
    declaration_in,
    digests_at,
    sidecars_of,
)


def check_sidecars(
    scope: Scope,
    due: DueLocations,
    links: Links,
    scratch: Scratch,
    log: AuditLog,
    again: list[tuple[Area, str]],
) -> None:
    """A file with the catalog's bytes may still contradict its sidecar, unless in a package.

    The files in `again` are held to theirs although those were not due.
    """
    more = {(area.number, one): None for area, path in again for one in sidecars_of(path)}
    for number, sidecar in due.sidecars_met | more:
        area = scope.areas[number]
        if scope.has_gone(area) or not area.root_at(sidecar) or area.package_holding(sidecar):
            continue
        if scratch.has_harm(sidecar, but=["edited"]) or not (
            declaration := declaration_in(sidecar)
        ):
            continue
        path, declared = declaration
        for entry in () if scratch.has_finding(path) else _listed(due, area, path):
            found = getattr(entry.file, declared.algorithm)
            if not (found or links.refusal(area, path, entry.location)):
                found = digests_at(path, [declared.algorithm]).get(declared.algorithm)
            if found not in (None, declared.hex) and scope.is_online(area):
                reason, ident = contradiction(found, declared), entry.file.ident
                log.find(
                    "changed",
                    area,
                    Location(path=path),
                    reason=reason,
                    cause="corrupt",
                    ident=ident,
                )
                # Either may be the wrong one, and both must stay due.
                log.fail(area, path)
                if not scratch.has_finding(sidecar):
                    why = f"it disagrees with {path}"
                    log.find("changed", area, Location(path=sidecar), reason=why, cause="corrupt")
                    log.fail(area, sidecar)
            break


def _listed(due: DueLocations, area: Area, path: str) -> Iterator[Expected]:
    for holding, listed in () if area.is_excluded(path) else area.holdings_at(path):
        entries = due.expected(area, holding, due.numbers_at(holding, listed))
        yield from (one for one in entries if not one.is_record)
