"""What an audit is asked to do, and what is refused before anything is read."""

import os
from collections.abc import Mapping
from datetime import timedelta

from msgspec import Struct
from msgspec.structs import asdict

from filemend._model.errors import NotFoundError, UsageError
from filemend._model.fixity import (
    WAIVABLE,
    Audit,
)
from filemend._model.job import JobOptions
from filemend._model.messages import printable
from filemend._sources.storage.addresses import shown
from filemend._store.sql.sql_store import SqlStore
from filemend._system.filesystem import STANDARD_INPUT


class AuditRequest(Struct, frozen=True):
    """The arguments of `Catalog.audit`."""

    sources: tuple[str, ...] = ()
    budget: int | str | None = None
    older_than: str | timedelta | None = None
    quick: bool = False
    exclude: tuple[str, ...] = ()
    roots: Mapping[str, str] = {}
    as_files: bool = False
    scheduler: str | None = None
    accept: tuple[str, ...] = ()
    readers: int | None = None
    from_audit: int | None = None
    # The keys of some of that audit's findings, if not all are meant.
    only: tuple[int, ...] = ()

    def recorded_options(self) -> dict[str, object]:
        """Those that were given, as the audit's record keeps them."""
        return {
            name: _shown(value)
            for name, value in asdict(self).items()
            if value and name not in ("sources", "only")
        }


def shown_audit(store: SqlStore, request: AuditRequest) -> Audit:
    """The one that `from_audit` names."""
    number = request.from_audit or 0
    if not request.accept:
        raise UsageError("--from goes with --accept, which says what kinds of finding to take.")
    choices = request.budget, request.older_than, request.quick, request.exclude, request.roots
    if any(choices):
        raise UsageError(
            "--from reads just what that audit showed, so it takes no --budget, --older-than, "
            "--quick, --exclude or --root. Name paths to accept only some of it."
        )
    page = store.audits.page(before=number + 1, limit=1) if 0 < number < 2**32 else []
    if not page or page[0].id != number:
        raise NotFoundError(f"There is no audit {number}. `filemend audits` lists them.")
    if page[0].kind != "audit":
        raise UsageError(f"Number {number} is a {page[0].kind}. --from takes an audit.")
    return page[0]


def check_request(
    store: SqlStore, request: AuditRequest, kinds: frozenset[str], options: JobOptions
) -> None:
    """Fails before the reading, which may take days, for what would fail the job after it."""
    if STANDARD_INPUT in request.sources:
        raise UsageError("Name the folders or files to audit. Standard input has no location.")
    if request.readers is not None and request.readers < 1:
        raise UsageError(f"--readers takes a number from 1 on, not {request.readers}.")
    if request.quick and request.budget is not None:
        raise UsageError("--quick records no checks, so with --budget it would never move on.")
    if request.roots and not kinds <= {"moved", "new"}:
        raise UsageError(
            "With --root, only moved and new can be accepted: what is wrong under NEW says nothing "
            "of OLD."
        )
    if options.submit and kinds.intersection(WAIVABLE):
        raise UsageError("Accepting differs or lacking makes no edit, so it takes no --submit.")
    if kinds:
        # Most audits accept nothing, and start sooner without the job engine.
        from filemend._engine.rejects import check_rejects_file

        store.editor_for(options.editor, submit=options.submit, dry_run=True)
        check_rejects_file(options, [store.location, *request.sources])
        if not options.dry_run and not store.audits.can_record():
            raise UsageError("The catalog is read-only, so no finding can be accepted.")
    elif options != JobOptions(
        editor=options.editor, dry_run=options.dry_run, work_dir=options.work_dir
    ):
        raise UsageError("An audit is a job, and takes a job's options, only with --accept.")


def _shown(value: object) -> object:
    """An option's value as JSON can hold it."""
    if isinstance(value, Mapping):
        return {_shown(os.fspath(old)): _shown(os.fspath(new)) for old, new in value.items()}
    if isinstance(value, tuple):
        return list(map(_shown, value))
    return value if isinstance(value, int) else printable(shown(str(value)))
