"""The CPUs and memory that this process and its children may use."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil


def usable_cpus(root: Path = Path("/")) -> int:
    counts = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for group in _cgroups(root, "cpu"):
        match _numbers(group / "cpu.max") or _numbers(
            group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"
        ):
            case [quota, period]:
                counts.append(math.ceil(quota / period))
    return min(counts)


def usable_memory_mib(root: Path = Path("/")) -> int:
    sizes = [psutil.virtual_memory().total]
    for group in _cgroups(root, "memory"):
        sizes += _numbers(group / "memory.max", group / "memory.limit_in_bytes")
    return min(sizes) >> 20


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Ours and those above it, under version 1 or 2. In a container only the topmost may exist."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                yield root / "sys/fs/cgroup" / (controller if controllers else "") / group


def _numbers(*files: Path) -> list[int]:
    """No limit is written `max` or -1, and is left out."""
    return [int(word) for file in files for word in _text(file).split() if word.isdigit()]


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""
