"""An edit as the lines that a page shows."""

from filemend._catalog.presenting import FieldChange, field_changes
from filemend._model.file import File
from filemend._model.history import diff


def diff_lines(before: File | None, after: File) -> list[FieldChange]:
    """A line for each field that changed, but for the state, which `event` names."""
    return [line for line in field_changes(diff(before, after)) if line.field != "state"]


def event(before: File | None, after: File) -> str | None:
    """What became of the file as a whole, if anything did."""
    if before is None:
        return "created"
    if before.state == after.state:
        return None
    return {"redirect": "merged", "deleted": "deleted"}.get(after.state, "restored")
