"""Whose program is at the other end of a connection within this machine. Only Linux tells."""

import os
import pwd
import socket
import struct
import sys
from functools import lru_cache

_Address = tuple[str, int]

_NO_LOGIN = "/nologin", "/false"

# From sock_diag(7). /proc/net/tcp has the same, but lists every socket at each reading.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_ANY = 0xFFFFFFFF
# Length, type and flags; then family, protocol, states, the socket's ends, and its cookie.
_QUERY = struct.Struct("=IHH8x BB2xI 36s4xII")
_ENDS = struct.Struct("!HH16s16s")
# Its type, and the socket's owner.
_REPLY = struct.Struct("=4xH74xI")


def is_another_service(client: _Address | None, server: _Address | None) -> bool:
    """Whether the client runs under an account that nobody logs in to, and that is not ours."""
    owner = _owner_of(client, server) if client and server else None
    return owner is not None and owner not in (0, os.geteuid()) and not _has_login(owner)


def _owner_of(client: _Address, server: _Address) -> int | None:
    """None if the system does not tell, or the client's socket is on another machine."""
    if sys.platform != "linux":
        return None
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    try:
        hosts = (socket.inet_pton(family, host) for host, _ in (client, server))
        ends = _ENDS.pack(client[1], server[1], *hosts)
        head = _QUERY.size, _SOCK_DIAG_BY_FAMILY, _REQUEST
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_QUERY.pack(*head, family, socket.IPPROTO_TCP, _ANY, ends, _ANY, _ANY))
            kind, owner = _REPLY.unpack_from(kernel.recv(4096, socket.MSG_DONTWAIT))
    except (OSError, struct.error):
        return None
    return owner if kind == _SOCK_DIAG_BY_FAMILY else None


@lru_cache(maxsize=256)
def _has_login(uid: int) -> bool:
    try:
        return not pwd.getpwuid(uid).pw_shell.endswith(_NO_LOGIN)
    except KeyError:
        return False
