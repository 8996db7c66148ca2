"""Reads files, one request for each."""

from collections.abc import Collection

from msgspec import Raw

from filemend._model.digests import ALGORITHM_BY_LENGTH
from filemend._model.errors import CatalogError
from filemend._model.file import File
from filemend._store.fatcat.client import Client
from filemend._store.fatcat.wire import Id, WireFile


class FatcatFiles:
    def __init__(self, client: Client) -> None:
        self._client = client

    def get(self, idents: Collection[str]) -> dict[str, File]:
        files = self._client.spread(lambda ident: self._read(f"/file/{ident}", ident), idents)
        return {ident: file for ident, file in files.items() if file}

    def find(self, digests: Collection[str], *, brief: bool = False) -> dict[str, list[File]]:
        """Of several files that share a digest, the server gives one and hides the others."""
        found = self._client.spread(self._look_up, digests)
        return {digest: [file] for digest, file in found.items() if file and file.state == "active"}

    def has_any_without_sha1(self) -> bool:
        """Asking would cost two more requests for every row."""
        return False

    def find_without_sha1(self, digests: Collection[str]) -> dict[str, list[File]]:
        return {}

    def redirects_to(self, idents: Collection[str]) -> dict[str, list[File]]:
        def sources(ident: str) -> list[str]:
            return self._client.call("GET", f"/file/{ident}/redirects", list[Id])

        return {
            ident: [File(source, "redirect", redirect=ident) for source in some]
            for ident, some in self._client.spread(sources, idents).items()
            if some
        }

    def revisions(self, wanted: Collection[tuple[str, str]]) -> dict[tuple[str, str], File]:
        """For each ident and revision, the file as it is at that revision."""

        def read(pair: tuple[str, str]) -> File:
            ident, revision = pair
            if file := self._read(f"/file/rev/{revision}", ident):
                return file
            raise CatalogError(f"{self._client.url} lacks revision {revision} of file {ident}.")

        return self._client.spread(read, wanted)

    def _look_up(self, digest: str) -> File | None:
        return self._read(f"/file/lookup?{ALGORITHM_BY_LENGTH[len(digest)]}={digest}")

    def _read(self, path: str, ident: str | None = None) -> File | None:
        raw = self._client.get(path, Raw)
        if raw is None:
            return None
        reply = bytes(raw)
        served = self._client.decode(reply, WireFile)
        ident = ident or served.ident
        if not ident or (served.state == "active" and not served.revision):
            raise CatalogError(f"{self._client.url} answered GET {path} with no file.")
        return served.file(ident, reply)
