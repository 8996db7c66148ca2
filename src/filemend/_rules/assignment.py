"""What `set` does to a file."""

from typing import Any

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from filemend._model.file import File, Url


class Assignment(Struct, frozen=True):
    """New values. What is UNSET stays as it is; None and the empty tuple clear a field."""

    mimetype: str | UnsetType | None = UNSET
    content_scope: str | UnsetType | None = UNSET
    urls: tuple[Url, ...] | UnsetType = UNSET
    release_ids: tuple[str, ...] | UnsetType = UNSET
    extra: dict[str, Any] | UnsetType | None = UNSET
    # Single keys of `extra`. None removes one.
    extra_keys: dict[str, str | None] = {}

    def fields(self) -> dict[str, Any]:
        """The whole fields that it names."""
        values = asdict(self).items()
        return {
            name: value for name, value in values if value is not UNSET and name != "extra_keys"
        }


def with_extra_keys(file: File, keys: dict[str, str | None]) -> File | None:
    """None if the file's `extra` is not an object, and so has no keys to set."""
    old = {} if file.extra is None else file.extra
    if not isinstance(old, dict):
        return None
    new = {key: value for key, value in (old | keys).items() if keys.get(key, "") is not None}
    return file if new == old else replace(file, extra=new or None)
