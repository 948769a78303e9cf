"""`yourturn` with a wall clock that the soak can move, and a count of its live objects that it can read.

usage: launcher.py PANEL ARGUMENT...

PANEL is a file that both map into memory. No other process sees the clock move.
"""

import ctypes
import importlib
import mmap
import runpy
import sys
import threading
import time
from pathlib import Path

# At their real sizes these tables take longer than a soak to fill, and filling looks like a leak.
_SMALLER = (
    ("core.affinity", "_MOST_MARKS", 200),
    ("core.jobs.run_times", "_MOST_KINDS", 50),
    # The busy tier's idle accounts still reach their greatest number first, so both bounds are tried.
    ("core.policies.base", "_IDLE_KEPT_S", 200),
    ("server.pulse.timeline", "_JOBS_KEPT", 50),
    ("server.pulse.steps", "_USERS_A_STEP", 10),
)


class Panel(ctypes.Structure):
    _fields_ = (("offset_s", ctypes.c_int64), ("blocks", ctypes.c_int64))

    @classmethod
    def at(cls, path):
        with Path(path).open("a+b") as file:
            file.truncate(ctypes.sizeof(cls))
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))


def keep_counting(panel):
    while True:
        panel.blocks = sys.getallocatedblocks()
        threading.Event().wait(0.5)


def shrink_tables():
    for path, name, size in _SMALLER:
        module = importlib.import_module(f"yourturn.{path}")
        assert getattr(module, name) > size
        setattr(module, name, size)


def main():
    panel, true_ns = Panel.at(sys.argv.pop(1)), time.time_ns
    time.time_ns = lambda: true_ns() + panel.offset_s * 10**9
    time.time = lambda: time.time_ns() / 1e9
    shrink_tables()
    threading.Thread(target=keep_counting, args=[panel], daemon=True).start()
    runpy.run_module("yourturn", run_name="__main__")


if __name__ == "__main__":
    main()
