"""The processes below this one. It must have SIGCHLD blocked."""

import os
import signal
import time
from contextlib import suppress

from yourturn.jobs.supervisor import tree

ENDING = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)

_KILLING_S = 10.0
_LOOK_AGAIN_S = 0.1


def reap() -> dict[int, int]:
    """The children that have ended, and their exit codes as a shell would give them."""
    codes = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(ended[1])
            codes[ended[0]] = code if code >= 0 else 128 - code
    return codes


def ask_to_end(pids: list[int], number: int) -> None:
    tree.send(pids, number)
    tree.send(pids, signal.SIGCONT)


def end_descendants(grace_s: float) -> list[int]:
    """Returns those that outlast SIGKILL: another user's, through sudo, or stuck in a driver."""
    kill_at = time.monotonic() + grace_s
    ask_to_end(left := tree.descendants(os.getpid()), signal.SIGTERM)
    while left and (now := time.monotonic()) < kill_at + _KILLING_S:
        if now >= kill_at:
            tree.kill(left)
        signal.sigtimedwait({signal.SIGCHLD}, _LOOK_AGAIN_S)
        left = tree.descendants(os.getpid())
    reap()
    return left
