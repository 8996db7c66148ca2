"""An HTTP proxy on loopback that delays requests, and loses or answers those it is told to."""

import asyncio
import re
import threading
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

# The server acts on the request, and the client never hears of it.
LOSE_REPLY = "lose the reply"
# The server never sees the request.
LOSE_REQUEST = "lose the request"
# The client is hung up on at once, and the server gets the request half a second later.
DELIVER_LATE = "deliver late"

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.I)


class Request(NamedTuple):
    method: str
    # From after /v0, with its query.
    path: str
    head: bytes

    def matches(self, pattern):
        return bool(re.fullmatch(pattern, f"{self.method} {self.path}"))


def reply(status, body="", **headers):
    """A whole reply, for a rule to give in the server's place."""
    lines = [f"HTTP/1.1 {status} Status", f"Content-Length: {len(body.encode())}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", body]).encode()


def on(pattern, fate, *, times=1, skip=0):
    """A rule for some of the requests that match. A `fate` that is a function is called."""
    seen = 0

    def rule(request):
        nonlocal seen
        if not request.matches(pattern):
            return None
        seen += 1
        if not skip < seen <= skip + times:
            return None
        return fate() if callable(fate) else fate

    return rule


class Proxy:
    """Stands before the API at `api`, and is itself at `self.api`.

    `rule` is asked about each request before it is passed on. It gives None, one of the fates above
    or a `reply`. While it runs, the proxy stands still.
    """

    def __init__(self, api, *, latency=0.0, rule=None):
        self._upstream = urlsplit(api)
        self.latency = latency
        self.rule = rule
        self.requests = []

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(ready),), daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def count(self, pattern):
        return sum(request.matches(pattern) for request in self.requests)

    async def _serve(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connection, "127.0.0.1", 0, backlog=1024)
        self.api = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v0"
        ready.set()
        await self._stop.wait()
        server.close()

    async def _connection(self, from_client, to_client):
        to_server = None
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            address = self._upstream.hostname, self._upstream.port
            from_server, to_server = await asyncio.open_connection(*address)
            while await self._exchange(from_client, to_client, from_server, to_server):
                pass
        for writer in filter(None, (to_client, to_server)):
            writer.close()

    async def _exchange(self, from_client, to_client, from_server, to_server):
        """Handles one request, and says whether the connection goes on."""
        head, body = await _message(from_client)
        method, target, _ = head.decode("latin-1").split(" ", 2)
        request = Request(method, target.removeprefix("/v0"), head)
        self.requests.append(request)
        fate = self.rule and self.rule(request)
        if fate == LOSE_REQUEST:
            return False
        if isinstance(fate, bytes):
            to_client.write(fate)
            return True
        if fate == DELIVER_LATE:
            to_client.close()
            await asyncio.sleep(0.5)
        elif self.latency:
            await asyncio.sleep(self.latency)
        to_server.write(head + body)
        answer = b"".join(await _message(from_server))
        if fate in (LOSE_REPLY, DELIVER_LATE):
            return False
        to_client.write(answer)
        return True


async def _message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = _LENGTH.search(head)
    return head, await reader.readexactly(int(length[1])) if length else b""
