"""How results are printed: as JSON for programs, and as aligned text for people."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click
from msgspec import json, to_builtins

from filemend._model.file import Url
from filemend._model.history import Change
from filemend._model.wording import printable


def echo_json(value: Any) -> None:
    click.echo(json.encode(value))


def echo(line: str = "") -> None:
    click.echo(printable(line))


def echo_table(rows: Iterable[Sequence[Any]], indent: str = "") -> None:
    """Columns that line up, with numbers to the right."""
    rows = list(rows)
    texts = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    numeric = [
        any(isinstance(value, int) for value in column) for column in zip(*rows, strict=True)
    ]
    for row in texts:
        cells = (
            text.rjust(width) if right else text.ljust(width)
            for text, width, right in zip(row, widths, numeric, strict=True)
        )
        echo(indent + "  ".join(cells).rstrip())


def diff_json(diff: Mapping[str, tuple[Any, Any]]) -> dict[str, Any]:
    return {name: {"old": old, "new": new} for name, (old, new) in diff.items()}


def change_json(change: Change) -> dict[str, Any]:
    editgroup = change.editgroup
    return {
        "edit_id": change.edit_id,
        "ident": change.after.ident,
        "revision": change.after.revision,
        "prev_revision": change.before and change.before.revision,
        "diff": diff_json(change.diff),
        "evidence": change.evidence,
        "editgroup": editgroup.ident,
        "editor": editgroup.editor.name,
        "description": editgroup.description,
        "extra": editgroup.extra,
        "job": editgroup.job,
        "changelog_index": editgroup.changelog_index,
        "accepted": editgroup.accepted,
    }


def echo_diff(diff: Mapping[str, tuple[Any, Any]], evidence: Any) -> None:
    rows: list[tuple[str, str]] = []
    for name, (old, new) in diff.items():
        if isinstance(new, tuple):
            rows += [(name, f"- {spelled(item)}") for item in _only_in(old, new)]
            rows += [(name, f"+ {spelled(item)}") for item in _only_in(new, old)]
        else:
            rows.append(
                (name, spelled(new) if old is None else f"{spelled(old)} -> {spelled(new)}")
            )
    if isinstance(evidence, dict):
        rows.append(("evidence", ", ".join(f"{k} {spelled(v)}" for k, v in evidence.items())))
    elif evidence is not None:
        rows.append(("evidence", spelled(evidence)))
    echo_table(rows, indent="    ")


def spelled(value: Any) -> str:
    if isinstance(value, Url):
        return f"{value.url} ({value.rel})"
    if value is None:
        return "(none)"
    return value if isinstance(value, str) else json.encode(to_builtins(value)).decode()


def moment(timestamp: str | None) -> str:
    return timestamp[:19].replace("T", " ") if timestamp else ""


def _only_in(these: Sequence[Any], those: Sequence[Any]) -> list[Any]:
    return list((Counter(these) - Counter(those)).elements())


def _cell(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int) else printable(str(value))
