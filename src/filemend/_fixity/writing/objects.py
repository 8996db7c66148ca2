"""Puts right bytes into an object, on the condition that it is still the one that was read."""

from filemend._fixity.writing.copies import BadCopyError, Copy, digests_by_name, is_right
from filemend._fixity.writing.descriptors import LeftAloneError
from filemend._model.file import File, known_size
from filemend._rules.scriptable_types import is_scriptable
from filemend._sources.blobs import read_chunks
from filemend._sources.damage import ChangedError
from filemend._sources.storage.addresses import open_blob
from filemend._sources.storage.interface import FileStatus, Writer, Written
from filemend._sources.storage.registry import storage_of, writer_of

HARMLESS_TYPE = "application/octet-stream"
_CHANGED = "it was changed meanwhile"


class ObjectDestination:
    """`status` is that of what was there at first, if anything. Any thread may use one."""

    def __init__(self, address: str, writer: Writer | None = None) -> None:
        if not (writer := writer or writer_of(address)):
            raise LeftAloneError("filemend cannot write to the web")
        if any("\udc80" <= letter <= "\udcff" for letter in address):
            raise LeftAloneError("an object's name must be valid UTF-8")
        self._address = address
        self._writer = writer
        self.status: FileStatus | None
        try:
            self.status = storage_of(address).status(address)
        except FileNotFoundError:
            self.status = None
        if self.status and self.status.is_archived:
            raise LeftAloneError("it is archived, and so cannot be read")

    def holds(self, file: File) -> bool:
        status = self.status
        return status is not None and known_size(file) in (None, status.size) and self._has(file)

    def restore(self, file: File, copy: Copy, mimetype: str | None) -> Written:
        size = known_size(file)
        try:
            written = self._writer.write(
                self._address,
                copy.read(),
                size=sum(map(len, copy.read())) if size is None else size,
                mimetype=mimetype,
                digests=digests_by_name(file),
                replaces=self.status,
            )
        except (FileExistsError, ChangedError):
            raise LeftAloneError(_CHANGED) from None
        if not self._has(file):
            raise OSError("the server did not give back what was written to it")
        return written

    def _has(self, file: File) -> bool:
        try:
            with open_blob(self._address) as blob:
                return is_right(file, read_chunks(blob))
        except BadCopyError as error:
            raise OSError(str(error)) from None


def type_to_serve(mimetype: str | None, *, allows_scriptable: bool) -> str:
    is_header = mimetype is not None and mimetype.isascii() and mimetype.isprintable()
    if mimetype and is_header and (allows_scriptable or not is_scriptable(mimetype)):
        return mimetype
    return HARMLESS_TYPE
