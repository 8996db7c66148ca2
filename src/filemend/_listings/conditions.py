"""The language of `--where`. docs/selection.md describes it."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from filemend._model.errors import UsageError
from filemend._model.file import CONTENT_FIELDS
from filemend._model.selection import Selection


def parse_selection(conditions: Sequence[str]) -> Selection:
    selection = Selection()
    for condition in conditions:
        selection = replace(selection, **_parse(condition, selection))
    return selection


def _parse(condition: str, so_far: Selection) -> dict[str, Any]:
    missing = re.fullmatch(r"missing:(\w+)", condition)
    if missing and missing[1] in CONTENT_FIELDS:
        return {"missing": (*so_far.missing, missing[1])}
    raise UsageError(f"Cannot read the condition {condition!r}.")
