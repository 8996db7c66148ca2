"""What editors say about an editgroup."""

from typing import Any

from msgspec import Struct

from filemend._model.history import Editor


class Annotation(Struct, frozen=True):
    """A comment on an editgroup, before or after its acceptance. It is never changed."""

    annotation_id: str
    editgroup: str
    editor: Editor
    created: str
    comment: str | None = None
    extra: Any = None
