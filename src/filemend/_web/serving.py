"""Runs an application on a port."""

import socket

import uvicorn
from starlette.types import ASGIApp

from filemend._model.errors import FilemendError

_BACKLOG = 2048
_SECONDS_TO_FINISH_REQUESTS = 10


def listen(host: str, port: int) -> socket.socket:
    """A socket on which connections wait from now on. Port 0 picks a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise FilemendError(
            f"Cannot listen on {host!r}, port {port}: {cause}. Choose another --host or --port."
        ) from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Answers until SIGINT or SIGTERM, finishes the requests under way, and passes the signal on.

    There is no access log: a careless client may put its token in a URL.
    """
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        backlog=_BACKLOG,
        log_level="error",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH_REQUESTS,
    )
    uvicorn.Server(config).run([listener])
