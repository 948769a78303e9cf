"""Finding and killing the processes of an attempt.

While the supervisor lives they are its descendants, since it adopts orphans. For when it is killed, each
also bears a mark: a random number as its soft limit on file locks. Linux has ignored that limit since 2.4.25,
and it is inherited through fork, exec, setsid, a change of user and a cleared environment.
"""

import ctypes
import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import suppress

_RLIMIT_LOCKS = 10
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def signal_on_parents_death(number: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, number)


def new_mark() -> int:
    return 1 << 61 | int.from_bytes(os.urandom(7))


def take_mark(mark: int) -> None:
    import resource  # Windows has none, and its server imports this module too.

    with suppress(ValueError, OSError):  # Under a hard limit, which is rare.
        resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.getrlimit(_RLIMIT_LOCKS)[1]))


def marked(mark: int) -> list[int]:
    wanted = b" %d " % mark
    return [pid for pid, _ in _living() if wanted in _read(pid, "limits")]


def children(ancestor: int) -> list[int]:
    return [pid for pid, parent in _living() if parent == ancestor]


def descendants(ancestor: int) -> list[int]:
    """Parents come before their children."""
    families: dict[int, list[int]] = {}
    for pid, parent in _living():
        families.setdefault(parent, []).append(pid)
    found = families.pop(ancestor, [])
    for pid in found:
        found += families.pop(pid, ())
    return found


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def kill(pids: Iterable[int]) -> None:
    send(pids, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _living() -> Iterator[tuple[int, int]]:
    """Each process and its parent. One whose first thread has ended looks like a zombie while others run."""
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):  # noqa: PTH208
        if fields := _read(pid, "stat").rpartition(b")")[2].split():
            state, parent, threads = fields[0], fields[1], fields[17]
            if state != b"Z" or int(threads) > 1:
                yield pid, int(parent)


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.read(4096)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""
