"""The way in for commands on this machine: a Unix socket, or else an owner-only token file."""

import os
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from yourturn.config.state import StateDir
from yourturn.config.unix_users import unix_name

_LONGEST_SOCKET_PATH = 107


class Peer(NamedTuple):
    name: str
    admin: bool
    pid: int


def can_use_socket(state: StateDir) -> bool:
    """Only Linux is asked who is at the other end, and a socket is no use without knowing."""
    return sys.platform == "linux" and len(os.fsencode(state.socket)) <= _LONGEST_SOCKET_PATH


def write_token(path: Path, url: str, secret: str) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(f"{url}\n{secret}\n")


def socket_peer(request: web.BaseRequest, admin_group: str | None) -> Peer | None:
    """The Unix user who made this call, if it came through the socket."""
    connection = request.get_extra_info("socket")
    if sys.platform != "linux" or connection is None or connection.family != socket.AF_UNIX:
        return None
    import grp

    pid, uid, gid = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    name, admin = unix_name(uid), uid in (0, os.geteuid())
    if admin_group and not admin:
        with suppress(KeyError):
            admin = grp.getgrnam(admin_group).gr_gid in os.getgrouplist(name, gid)
    return Peer(name, admin, pid)
