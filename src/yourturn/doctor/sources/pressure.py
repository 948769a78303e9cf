"""How hard this machine's CPUs, disks and network work between two moments, and some processes on it."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import psutil

from yourturn.doctor.cards import Inputs


class _Family(NamedTuple):
    """A process and its workers. `cores` are those that it may run on."""

    own_s: float
    all_s: float
    cores: int


class _Counters(NamedTuple):
    at: float
    cpu_s: dict[str, float]
    disks_s: dict[str, float]
    links_s: dict[str, float]  # How long what each received takes at its full speed.
    families: dict[int, _Family]


class Pressure:
    def __init__(self, pids: Iterable[int]) -> None:
        self._before = self._after = _count(pids)

    def stop(self) -> None:
        self._after = _count(self._before.families)

    def inputs(self, pids: Iterable[int]) -> Inputs | None:
        before, after = self._before, self._after
        wall_s, cpu_s = after.at - before.at, _grown(before.cpu_s, after.cpu_s)
        all_s = sum(seconds for mode, seconds in cpu_s.items() if not mode.startswith("guest"))
        if wall_s <= 0 or all_s <= 0:
            return None
        busy, alone = [1 - (cpu_s["idle"] + cpu_s.get("iowait", 0)) / all_s], []
        for pid in after.families.keys() & set(pids):
            first, last = before.families[pid], after.families[pid]
            own, family = (last.own_s - first.own_s) / wall_s, (last.all_s - first.all_s) / wall_s
            busy.append(family / last.cores)
            alone.append(own if family < 1.25 else 0)
        return Inputs(
            cpu_busy=_most(busy),
            process_busy=_most(alone),
            iowait=cpu_s["iowait"] / all_s if "iowait" in cpu_s else None,
            disk_busy=_most(s / wall_s for s in _grown(before.disks_s, after.disks_s).values()),
            network_busy=_most(s / wall_s for s in _grown(before.links_s, after.links_s).values()),
        )


def _grown(before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, float]:
    return {name: max(0, after[name] - before[name]) for name in before.keys() & after.keys()}


def _most(shares: Iterable[float]) -> float | None:
    return max((min(1, max(0, share)) for share in shares), default=None)


def _count(pids: Iterable[int]) -> _Counters:
    counters = _Counters(time.monotonic(), psutil.cpu_times()._asdict(), {}, {}, {})
    with suppress(OSError, NotImplementedError):
        for name, disk in psutil.disk_io_counters(perdisk=True).items():
            if (busy_ms := getattr(disk, "busy_time", None)) is not None:
                counters.disks_s[name] = busy_ms / 1000
    with suppress(OSError):
        links = psutil.net_if_stats()
        for name, link in psutil.net_io_counters(pernic=True).items():
            if name in links and links[name].speed > 0:
                counters.links_s[name] = link.bytes_recv / (links[name].speed * 1e6 / 8)
    for pid in pids:
        with suppress(psutil.Error):
            counters.families[pid] = _family(psutil.Process(pid))
    return counters


def _family(process: psutil.Process) -> _Family:
    times = process.cpu_times()
    all_s = sum(times[:4])  # With the workers that have ended.
    for worker in process.children(recursive=True):
        with suppress(psutil.Error):
            all_s += sum(worker.cpu_times()[:4])
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return _Family(times.user + times.system, all_s, cores or 1)
