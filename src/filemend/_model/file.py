"""A catalog entry, and what it may lack."""

from typing import Any, Literal

from msgspec import Struct, json

from filemend._model.digests import EMPTY_SHA1

State = Literal["wip", "active", "redirect", "deleted"]

VALUE_FIELDS = ("size", "md5", "sha1", "sha256", "mimetype")
CONTENT_FIELDS = (*VALUE_FIELDS, "content_scope", "urls", "release_ids", "extra")
FIELDS = (*CONTENT_FIELDS, "state", "redirect")


class Url(Struct, frozen=True, gc=False):
    """Where a file was found, and what kind of place that is (`web`, `webarchive`, …)."""

    url: str
    rel: str


class File(Struct, frozen=True, gc=False):
    """One file at one revision. Digests are lower-case hex; None is a missing value.

    A redirect or a deleted file has no content of its own.
    """

    ident: str
    state: State = "active"
    revision: str | None = None
    redirect: str | None = None
    size: int | None = None
    md5: str | None = None
    sha1: str | None = None
    sha256: str | None = None
    mimetype: str | None = None
    content_scope: str | None = None
    urls: tuple[Url, ...] = ()
    release_ids: tuple[str, ...] = ()
    extra: Any = None


def absent(ident: str) -> File:
    """A file that holds nothing: one that is deleted, or what a new one is compared with."""
    return File(ident, "deleted")


def plain(file: File) -> File:
    """The file without whatever a store has attached to it."""
    return File(*(getattr(file, name) for name in File.__struct_fields__))


def best_digest(file: File) -> str | None:
    return file.sha1 or file.sha256 or file.md5


def known_size(file: File) -> int | None:
    """The size, unless it is the 0 that old importers stored for "unknown"."""
    return file.size if file.size != 0 or file.sha1 == EMPTY_SHA1 else None


def gaps(file: File) -> int:
    """The values that a file lacks, as a bit for each of VALUE_FIELDS."""
    return (
        (not file.size and known_size(file) is None)
        | (file.md5 is None) << 1
        | (file.sha1 is None) << 2
        | (file.sha256 is None) << 3
        | (file.mimetype is None) << 4
    )


def differences(old: File, new: File) -> int:
    """The fields in which two files differ, as a bit for each of FIELDS."""
    return (
        (old.size != new.size)
        | (old.md5 != new.md5) << 1
        | (old.sha1 != new.sha1) << 2
        | (old.sha256 != new.sha256) << 3
        | (old.mimetype != new.mimetype) << 4
        | (old.content_scope != new.content_scope) << 5
        | (old.urls != new.urls) << 6
        | (old.release_ids != new.release_ids) << 7
        | (old.extra is not new.extra and _spelling(old.extra) != _spelling(new.extra)) << 8
        | (old.state != new.state) << 9
        | (old.redirect != new.redirect) << 10
    )


def field_names(bits: int) -> list[str]:
    """The names behind the result of `gaps` or `differences`."""
    return [name for position, name in enumerate(FIELDS) if bits >> position & 1]


def field_bit(name: str) -> int:
    return 1 << FIELDS.index(name)


def _spelling(value: Any) -> bytes:
    """Tells apart the JSON values that Python holds equal: 1, 1.0 and true."""
    return json.encode(value, order="sorted")
