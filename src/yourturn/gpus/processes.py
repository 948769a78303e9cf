"""Putting names to the process ids that a driver lists."""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import psutil

from yourturn.gpus.devices import Process
from yourturn.types.names import printable

_FIRST_PID_NAMESPACE = 0xEFFFFFFC  # The kernel's PROC_PID_INIT_INO.


@cache
def sees_host_pids() -> bool:
    """False in a container, where the driver may list processes by the numbers that they have outside."""
    if sys.platform != "linux":
        return True
    try:
        return Path("/proc/self/ns/pid").stat().st_ino == _FIRST_PID_NAMESPACE
    except OSError:
        return False


def identify(process: Process) -> Process:
    try:
        found = psutil.Process(process.pid)
        if found.status() == psutil.STATUS_ZOMBIE:
            return process
        name = printable(found.name()[:40])
        return replace(process, name=name, user=found.username(), local=sees_host_pids())
    except (psutil.Error, OverflowError):
        return process
