"""Runs an application on a port."""

import gc
import socket
import sys

import uvicorn
from starlette.types import ASGIApp

from filemend._model.errors import FilemendError
from filemend._web.connections import Connection

_BACKLOG = 2048
_SECONDS_TO_FINISH_REQUESTS = 10
# Longer than a bot pauses between requests, so that it seldom writes to a closing connection.
_SECONDS_TO_KEEP_ALIVE = 75
# A look-up gives up the interpreter at each step of SQLite, and waits this long to get it back
# from a thread that is busy with a long reply. Python's own 5 ms would add up.
_SECONDS_BETWEEN_THREAD_SWITCHES = 0.0005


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
        http=Connection,
        ws="none",
        backlog=_BACKLOG,
        log_level="error",
        access_log=False,
        server_header=False,
        timeout_keep_alive=_SECONDS_TO_KEEP_ALIVE,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH_REQUESTS,
    )
    sys.setswitchinterval(_SECONDS_BETWEEN_THREAD_SWITCHES)
    # A full collection would otherwise walk every loaded module, in the middle of some request.
    gc.freeze()
    uvicorn.Server(config).run([listener])
