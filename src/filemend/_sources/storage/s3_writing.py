"""Writes objects so that wrong bytes never become one, and none is replaced unawares.

Bytes are hashed here before the request that makes them the object. The server checks what it
receives against a checksum, and the key against a condition. Some servers ignore either header
without a word, so each bucket is tried before the first write.
"""

import hashlib
import threading
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import Any
from urllib.parse import quote, urlencode

from filemend._model.repair import UNFINISHED, names_aside
from filemend._sources.damage import ChangedError
from filemend._sources.hashing import Hasher
from filemend._sources.storage.interface import FileStatus, Written, WrongBytesError
from filemend._sources.storage.s3_client import SCHEME, bucket_and_key, call, error_code
from filemend._sources.storage.s3_grants import grant_parameters, grants_in, unrestatable
from filemend._sources.storage.s3_metadata import LARGEST_COPY, Head, fetch_head
from filemend._system.processes import map_in_order

# A file of up to this size goes in one request. Larger parts wait in a temporary file.
PART_BYTES = 32 * 1024**2
_MOST_PARTS = 10_000
_PARTS_AT_ONCE = 3
_COPIED_PART_BYTES = 1024**3
_LARGEST_OBJECT = 5 * 1024**4
# The parameter for each checksum. The first is better, since the server keeps it.
_CHECKSUMS = {"sha256": "ChecksumSHA256", "md5": "ContentMD5"}
_BAD_CHECKSUM = "BadDigest", "InvalidDigest", "XAmzContentChecksumMismatch"
_UNMET = "PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"
_UNSUPPORTED = "NotImplemented", "InvalidArgument", "InvalidRequest", "501"
_UNTOLD = *_UNSUPPORTED, "XNotImplemented", "NoSuchTagSet", "AccessControlListNotSupported"

_Request = dict[str, Any]


class S3Writer:
    def __init__(self, checksums: Mapping[str, str] | None = None) -> None:
        # The algorithm that each bucket has proved to check.
        self._checksums = dict(checksums or {})
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers that all tried a bucket at once would spoil each other's trials."""
        return S3Writer, (dict(self._checksums),)

    def check_writable(self, folder: str) -> None:
        self._checksum_for(folder)

    def write(
        self,
        address: str,
        chunks: Iterable[bytes],
        *,
        size: int,
        mimetype: str | None,
        digests: Mapping[str, str],
        replaces: FileStatus | None = None,
        sets_aside: bool = True,
    ) -> Written:
        if not digests:
            raise WrongBytesError("there is no digest to check its bytes by")
        if size > _LARGEST_OBJECT:
            raise OSError("it is larger than the 5 TiB that an object can hold")
        algorithm = self._checksum_for(address.rpartition("/")[0])
        old = _still(address, replaces) if replaces else None
        settings = (_inherited(old) if old else {}) | (
            {"ContentType": mimetype} if mimetype else {}
        )
        part_bytes = max(PART_BYTES, -(-size // _MOST_PARTS))
        parts = _parts(_verified(chunks, size, digests), part_bytes, algorithm)
        upload = _in_parts if size > part_bytes else _at_once
        with upload(bucket_and_key(address), settings, parts, algorithm) as publish:
            aside = _set_aside(old) if old and sets_aside else None
            # The trial was of a small object, and a server may treat one in parts differently.
            if replaces or size > part_bytes:
                _still(address, replaces)
            with _conditionally(old):
                publish({"IfMatch": old.etag} if old else {"IfNoneMatch": "*"})
        return Written(fetch_head(address).status(), aside)

    def _checksum_for(self, folder: str) -> str:
        bucket = bucket_and_key(folder)["Bucket"]
        with self._lock:
            if bucket not in self._checksums:
                self._checksums[bucket] = _try_out(folder)
            return self._checksums[bucket]


def _still(address: str, seen: FileStatus | None) -> Head | None:
    """The object, if it is as it was seen. None stands for no object."""
    try:
        head = fetch_head(address)
    except FileNotFoundError:
        head = None
    if head and not seen:
        raise _appeared()
    if seen and not (head and head.etag and (head.size, head.etag) == (seen.size, seen.version)):
        raise ChangedError
    return head


def _inherited(old: Head) -> _Request:
    """What the object that takes its place keeps of it, as far as the key may read that."""
    settings = old.restated()
    if tags := _told("get_object_tagging", old).get("TagSet"):
        settings["Tagging"] = urlencode(
            [(one["Key"], one["Value"]) for one in tags], quote_via=quote
        )
    grants = grants_in(_told("get_object_acl", old))
    return settings | grant_parameters([one for one in grants if not unrestatable([one])])


def _told(operation: str, head: Head) -> dict[str, Any]:
    try:
        return call(operation, **bucket_and_key(head.url))
    except OSError as error:
        if isinstance(error, PermissionError) or error_code(error) in _UNTOLD:
            return {}
        raise


def _appeared() -> FileExistsError:
    return FileExistsError("an object is there already")


@contextmanager
def _conditionally(old: Head | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error_code(error) in _UNMET:
            raise (ChangedError() if old else _appeared()) from error
        raise


# Uploading


def _verified(chunks: Iterable[bytes], size: int, digests: Mapping[str, str]) -> Iterator[bytes]:
    hasher = Hasher(tuple(digests))
    for chunk in hasher.tee(iter(chunks)):
        if hasher.size > size:
            break
        yield chunk
    if hasher.size != size or hasher.hexdigests() != digests:
        raise WrongBytesError("the source does not have the expected bytes")


def _parts(chunks: Iterator[bytes], part_bytes: int, algorithm: str) -> Iterator[_Request]:
    """Each is a body, which its taker closes, and a checksum. The last follows the chunks' end."""
    chunk: bytes | None = b""
    while chunk is not None:
        body = SpooledTemporaryFile(PART_BYTES)  # noqa: SIM115
        state, room = hashlib.new(algorithm, usedforsecurity=False), part_bytes
        try:
            while chunk is not None and (room or not chunk):
                piece = chunk[:room]
                state.update(piece)
                room -= body.write(piece)
                chunk = chunk[len(piece) :] or next(chunks, None)
        except BaseException:
            body.close()
            raise
        body.seek(0)
        yield {"Body": body} | _checksum(algorithm, state.digest())


def _checksum(algorithm: str, digest: bytes) -> _Request:
    return _announced(algorithm) | {_CHECKSUMS[algorithm]: b64encode(digest).decode()}


def _announced(algorithm: str) -> _Request:
    return {} if algorithm == "md5" else {"ChecksumAlgorithm": algorithm.upper()}


@contextmanager
def _at_once(
    place: _Request, settings: _Request, parts: Iterator[_Request], algorithm: str
) -> Iterator[Callable[[_Request], object]]:
    """Gives what makes the bytes the object, on a condition."""
    (whole,) = parts
    with whole["Body"]:
        yield lambda condition: call("put_object", **place, **settings, **whole, **condition)


@contextmanager
def _in_parts(
    place: _Request, settings: _Request, parts: Iterator[_Request], algorithm: str
) -> Iterator[Callable[[_Request], object]]:
    with _upload(place, settings | _announced(algorithm)) as upload:

        def send(numbered: tuple[int, _Request]) -> _Request:
            number, part = numbered
            with part["Body"]:
                etag = call("upload_part", **upload, **part, PartNumber=number)["ETag"]
            kept = {name: part[name] for name in part.keys() & {_CHECKSUMS["sha256"]}}
            return {"PartNumber": number, "ETag": etag} | kept

        with ThreadPoolExecutor(_PARTS_AT_ONCE, "filemend-upload") as pool:
            sent = [one for _, one in map_in_order(pool, send, enumerate(parts, 1), _PARTS_AT_ONCE)]
        yield lambda condition: _complete(upload | condition, sent)


@contextmanager
def _upload(place: _Request, settings: _Request) -> Iterator[_Request]:
    """Parts are paid for until their upload is aborted, so those that a kill left go first."""
    with suppress(OSError):
        listed = call("list_multipart_uploads", Bucket=place["Bucket"], Prefix=place["Key"])
        for left in listed.get("Uploads", ()):
            if left["Key"] == place["Key"]:
                call("abort_multipart_upload", **place, UploadId=left["UploadId"])
    upload = place | {"UploadId": call("create_multipart_upload", **place, **settings)["UploadId"]}
    try:
        yield upload
    except BaseException:
        with suppress(OSError):
            call("abort_multipart_upload", **upload)
        raise


def _complete(upload: _Request, parts: list[_Request]) -> None:
    call("complete_multipart_upload", **upload, MultipartUpload={"Parts": parts})


# Setting aside


def _set_aside(old: Head) -> str:
    """Copies the object to a free name beside it, unless a write that was killed has done so."""
    folder, _, name = old.url.rpartition("/")
    names = names_aside(name)
    while True:
        aside = f"{folder}/{next(names)}"
        try:
            there = fetch_head(aside)
        except FileNotFoundError:
            with _conditionally(old):
                _copy(old, bucket_and_key(aside))
            there = fetch_head(aside)
            if there.size != old.size:
                raise OSError("the server did not keep the old bytes whole") from None
            return aside
        if (there.size, there.etag) == (old.size, old.etag):
            return aside


def _copy(old: Head, place: _Request) -> None:
    source = {"CopySource": bucket_and_key(old.url), "CopySourceIfMatch": old.etag}
    if old.size <= LARGEST_COPY:
        call("copy_object", **place, **source, **old.restated(), MetadataDirective="REPLACE")
        return
    with _upload(place, old.restated()) as upload:
        parts = []
        for number, start in enumerate(range(0, old.size, _COPIED_PART_BYTES), 1):
            span = f"bytes={start}-{min(start + _COPIED_PART_BYTES, old.size) - 1}"
            part = {"PartNumber": number}
            reply = call("upload_part_copy", **upload, **source, **part, CopySourceRange=span)
            parts.append(part | {"ETag": reply["CopyPartResult"]["ETag"]})
        _complete(upload, parts)


# Trying a server


def _try_out(folder: str) -> str:
    """Makes requests that a server must refuse, and gives the algorithm that it checks.

    The name is always the same, so a key that may not delete leaves one small object at most.
    """
    place = bucket_and_key(f"{folder.rstrip('/')}/.trial{UNFINISHED}")
    made: list[_Request] = []

    def refusal(algorithm: str, summed: bytes, **condition: str) -> str | None:
        checksum = _checksum(algorithm, hashlib.new(algorithm, summed).digest())
        try:
            made.append(call("put_object", **place, Body=b"trial", **checksum, **condition))
        except OSError as error:
            if error_code(error) not in (*_UNMET, *_BAD_CHECKSUM, *_UNSUPPORTED):
                raise
            return error_code(error)
        return None

    try:
        checked = (name for name in _CHECKSUMS if refusal(name, b"other") in _BAD_CHECKSUM)
        if not (algorithm := next(checked, None)):
            raise _unsafe(place, "check what it receives against a checksum")
        for condition in {"IfNoneMatch": "*"}, {"IfMatch": f'"{"0" * 32}"'}:
            # The first may find no object, and make it.
            if not any(refusal(algorithm, b"trial", **condition) in _UNMET for _ in range(3)):
                raise _unsafe(place, "take conditional writes")
        return algorithm
    finally:
        for version in {reply.get("VersionId") for reply in made}:
            with suppress(OSError):
                call("delete_object", **place, **({"VersionId": version} if version else {}))


def _unsafe(place: _Request, lack: str) -> OSError:
    bucket = SCHEME + place["Bucket"]
    return OSError(f"the server of {bucket} does not {lack}, so it cannot be written to safely")
