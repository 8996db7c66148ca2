"""Requests to S3, through botocore, which loads on first use and retries what is transient."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from msgspec import DecodeError, Struct, json

from filemend._model.credentials import without_credentials
from filemend._model.errors import UsageError, missing_extra
from filemend._sources.damage import IS_ARCHIVED

SCHEME = "s3://"
NOT_FOUND = "there is no such file or folder"
_CONNECTIONS = 64
_SETTINGS = "FSSPEC_S3"
_accepts_gzip = ContextVar("accepts_gzip", default=False)


class _Settings(Struct, forbid_unknown_fields=True):
    """What AWS has no variable for, in the one that pandas, Dask and xarray read too."""

    anon: bool = False
    requester_pays: bool = False


def call(operation: str, **parameters: Any) -> dict[str, Any]:
    """Makes a request, from any thread. Raises OSError."""
    with as_os_error():
        return dict(getattr(client(), operation)(**parameters))


def bucket_and_key(url: str) -> dict[str, str]:
    """As a request's parameters."""
    bucket, _, key = url.removeprefix(SCHEME).partition("/")
    return {"Bucket": bucket, "Key": key}


def error_code(error: OSError) -> str | None:
    """S3's name for the error, or its status if the reply had no body. None without a reply."""
    return getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") or None


@contextmanager
def as_os_error() -> Iterator[None]:
    try:
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.parsers import ResponseParserError
        from urllib3.exceptions import HTTPError
    except ImportError:
        raise missing_extra("s3", "Reading s3:// URLs") from None
    try:
        yield
    except ClientError as error:
        raise _refusal(error.response) from error
    except (BotoCoreError, ResponseParserError, HTTPError, ValueError) as error:
        raise OSError(without_credentials(str(error))) from None


@contextmanager
def accepting_gzip(accepts: bool = True) -> Iterator[None]:
    """Google's servers decode a gzipped object unless the request says this.

    It is said only of such objects, since a proxy may answer it by compressing any other.
    """
    token = _accepts_gzip.set(accepts)
    try:
        yield
    finally:
        _accepts_gzip.reset(token)


@cache
def client() -> Any:
    """Without keys it asks anonymously, which is all that a public bucket needs."""
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.session import Session

    session, settings = Session(), _settings()
    # Bytes that fail the server's checksum are for an audit to judge, so they must be read.
    config = Config(max_pool_connections=_CONNECTIONS, response_checksum_validation="when_required")
    # A write brings its own checksum, and many servers misread the one that botocore would add.
    config = config.merge(Config(request_checksum_calculation="when_required"))
    if settings.anon or session.get_credentials() is None:
        config = config.merge(Config(signature_version=UNSIGNED))
    if settings.requester_pays:
        session.register("before-sign.s3", _agree_to_pay)
    # After the signing, since Google's front end alters the header.
    session.register("before-send.s3", _accept_gzip)
    return session.create_client("s3", config=config)


def _settings() -> _Settings:
    try:
        return json.decode(os.environ.get(_SETTINGS) or "{}", type=_Settings)
    except DecodeError as error:
        raise UsageError(
            f'{_SETTINGS} may set only "anon" and "requester_pays" ({error}). '
            "Give keys and endpoints in the AWS_ variables."
        ) from None


def _accept_gzip(request: Any, **_: object) -> None:
    if _accepts_gzip.get():
        request.headers["Accept-Encoding"] = "gzip"


def _agree_to_pay(request: Any, **_: object) -> None:
    request.headers["x-amz-request-payer"] = "requester"


def _refusal(reply: dict[str, Any]) -> OSError:
    from botocore import UNSIGNED

    status, error = reply["ResponseMetadata"].get("HTTPStatusCode"), reply.get("Error", {})
    if error.get("Code") == "NoSuchBucket":
        return FileNotFoundError("there is no such bucket")
    if status == 404:
        return FileNotFoundError(NOT_FOUND)
    if error.get("Code") == "InvalidObjectState":
        return PermissionError(IS_ARCHIVED)
    reason = f"the server answers {error.get('Code')}: {error.get('Message')}".rstrip(".")
    if status != 403:
        return OSError(reason)
    is_anonymous = client().meta.config.signature_version is UNSIGNED
    return PermissionError(f"{reason}; the request had no AWS keys" if is_anonymous else reason)
