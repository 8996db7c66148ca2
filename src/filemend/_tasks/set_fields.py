"""`set`: the selected files get the operator's values."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from operator import not_
from typing import Any, ClassVar, Self

from filemend._engine.plans import Plan
from filemend._engine.selection_task import Rule, SelectionTask
from filemend._model.dump_line import limit_violation
from filemend._model.history import EditBatch, origin_of
from filemend._model.messages import printable
from filemend._model.outcomes import CONFLICT
from filemend._model.selection import Selection
from filemend._model.table import Table
from filemend._query.assignments import Assignment
from filemend._rules.location_urls import path_of, paths_of
from filemend._store.records import StoredFile
from filemend._store.sql.sql_store import SqlStore

_UNBOUNDED_FIELDS = "urls", "release_ids", "extra"


class Set(SelectionTask, frozen=True):
    kind: ClassVar[str] = "set"
    assignment: Assignment
    # As the user wrote them, for the evidence.
    where: tuple[str, ...]

    @classmethod
    def of(cls, assignment: Assignment, selection: Selection, where: Sequence[str]) -> Self:
        return cls(selection, assignment, tuple(map(printable, where)))

    def description(self) -> str:
        keys = (f"extra.{key}" for key in self.assignment.extra_keys)
        return f"Set {', '.join([*self.assignment.fields(), *keys])}."

    def purpose(self) -> Any:
        return self.assignment

    def rule(self) -> Rule:
        return partial(_plan_set, self.assignment, origin_of({"rule": "set", "where": self.where}))


def _plan_set(
    assignment: Assignment,
    origin: str,
    store: SqlStore,
    files: Table[StoredFile],
    plan: Plan,
    prepared: None,
) -> None:
    columns = {}
    if keys := assignment.extra_keys:
        has_keys = [isinstance(extra, dict | None) for extra in files["extra"]]
        for ident in files.where(not one for one in has_keys)["ident"]:
            plan.reject_file(
                ident, CONFLICT, "its extra is not an object, so it has no keys to set"
            )
        files = files.where(has_keys)
        columns["extra"] = [_with_keys(extra, keys) for extra in files["extra"]]
    columns |= {name: [value] * len(files) for name, value in assignment.fields().items()}
    if (urls := assignment.fields().get("urls")) and not paths_of(urls):
        # Who gives a file's addresses on the web does not mean that it has left their disks.
        columns["urls"] = [
            (*urls, *(one for one in old if path_of(one.url))) for old in files["urls"]
        ]
    if "mimetype" in columns:
        columns["type_source"] = [mimetype and "editor" for mimetype in columns["mimetype"]]
    after = files.replace(**columns)
    if columns.keys() & _UNBOUNDED_FIELDS:
        reasons = list(map(limit_violation, after.records()))
        for ident, reason in compress(zip(files["ident"], reasons), reasons):
            plan.reject_file(ident, CONFLICT, f"it would have {reason}")
        files, after = files.where(map(not_, reasons)), after.where(map(not_, reasons))
    plan.add_changes(EditBatch.between(files, after, origin=[origin] * len(files)))


def _with_keys(extra: dict[str, Any] | None, keys: dict[str, str | None]) -> Any:
    old = extra or {}
    new = {key: value for key, value in (old | keys).items() if keys.get(key, "") is not None}
    return extra if new == old else new or None
