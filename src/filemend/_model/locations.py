"""The URLs that say where bytes lie (on a local disk, or in a web archive), or a catalog."""

import os
from urllib.parse import quote_from_bytes, unquote_to_bytes

from filemend._model.file import Url

WAYBACK_PREFIX = "https://web.archive.org/web/"


def file_url(path: str) -> Url:
    """The absolute, percent-encoded URL of a path. Links are not followed.

    A relative path starts at the working directory. A name that is not UTF-8 keeps its bytes.
    """
    absolute = os.path.abspath(path)  # noqa: PTH100 - Path neither drops ".." nor is as quick
    return Url("file://" + quote_from_bytes(path_bytes(absolute)), "file")


def path_bytes(path: str) -> bytes:
    """The bytes of a path. One that the locale cannot spell, as a listing may hold, is UTF-8."""
    try:
        return os.fsencode(path)
    except UnicodeEncodeError:
        return path.encode(errors="surrogateescape")


def local_path(url: str) -> str | None:
    """The path behind a `file:` URL, or None if the URL names nothing on this machine."""
    if url[:6].lower() != "file:/":
        return None
    path = url[5:]
    if path.startswith("//"):
        host, slash, rest = path[2:].partition("/")
        if not slash or host.lower() not in ("", "localhost"):
            return None
        path = slash + rest
    raw = unquote_to_bytes(path)
    return None if b"\0" in raw else os.fsdecode(raw)


def capture_urls(original: str, timestamp: str | None) -> tuple[Url, ...]:
    """A capture's original URL and, if its time is known, its address in the Wayback Machine."""
    web = Url(original, "web")
    if not timestamp:
        return (web,)
    return web, Url(f"{WAYBACK_PREFIX}{timestamp}/{original}", "webarchive")


def names_an_api(catalog: str) -> bool:
    return catalog.lower().startswith(("http://", "https://"))
