"""What is refused before any application sees it: a head without end, and what is not HTTP."""

from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from filemend._model.limits import MAX_HEADER_BYTES
from filemend._web.api.dispatch import failure_of
from filemend._web.api.errors import ApiError


class Connection(HttpToolsProtocol):
    """uvicorn's own, but with a ceiling on a request's head, and with refusals in JSON."""

    # What has come of an unfinished head. None at other times.
    _head_bytes: int | None = None

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is None or self.transport.is_closing():
            return
        self._head_bytes += len(data)
        if self._head_bytes > MAX_HEADER_BYTES:
            message = f"The URL and headers are over the limit of {MAX_HEADER_BYTES:,} bytes."
            self._refuse(ApiError(431, "HeadersTooLarge", message))

    def send_400_response(self, msg: str) -> None:
        self._refuse(ApiError(400, "BadRequest", "That is not HTTP, or its URL is over 64 kB."))

    def _refuse(self, error: ApiError) -> None:
        body = failure_of(error)
        head = (
            f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
            "connection: close\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.close()
