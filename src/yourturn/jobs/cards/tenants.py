"""Who is on each card: the job that was given it, a job that strayed, or somebody outside the queue."""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from yourturn.core.jobs.job import Job
from yourturn.gpus.devices import Device, Process
from yourturn.types.units import show_size

LINGER_S = 15.0  # For which the driver may still show the processes and memory of a job that has ended.
_MUCH_MIB = 1024


class Stray(NamedTuple):
    job: Job
    process: Process
    device: Device


class _Owner(NamedTuple):
    job: Job
    cards: frozenset[str]  # As they were, since a job loses its bookings when it is preempted.
    seen_at: float


def cards_of(job: Job) -> list[str]:
    return [card for booking in job.bookings for card in booking.cards]


class Tenants:
    def __init__(self, processes: Callable[[Job], Awaitable[set[int]]]) -> None:
        self._processes = processes
        self._owners: dict[int, _Owner] = {}
        self._held_at: dict[str, float] = {}
        self._strangers: set[int] = set()
        self._old_strangers: set[int] = set()

    def note_held(self, card_ids: Iterable[str], now: float) -> None:
        self._held_at.update(dict.fromkeys(card_ids, now))

    async def update(self, devices: Iterable[Device], running: Sequence[Job], now: float) -> None:
        """Call it after the reading, so that a process that has only just started is known to its job."""
        listed = {process.pid for device in devices for process in _workers(device)}
        cards = {job: frozenset(cards_of(job)) for job in running}
        for held in cards.values():
            self.note_held(held, now)
        owners = {
            pid: owner._replace(seen_at=now) if cards.get(owner.job) == owner.cards else owner
            for pid, owner in self._owners.items()
            if pid in listed and now - owner.seen_at < LINGER_S
        }
        for job in sorted(running, key=lambda job: not cards[job]):
            # One that was a stranger twice can only turn out to be ours on a card that we hold.
            unknown = listed - owners.keys()
            if not cards[job]:
                unknown -= self._strangers & self._old_strangers
            if unknown:
                owners |= dict.fromkeys(unknown & await self._processes(job), _Owner(job, cards[job], now))
        self._owners = owners
        self._old_strangers, self._strangers = self._strangers, listed - owners.keys()

    def strays(self, device: Device) -> list[Stray]:
        return [
            Stray(owner.job, process, device)
            for process in _workers(device)
            if (owner := self._owners.get(process.pid)) and device.id not in owner.cards
        ]

    def intrusion(
        self, device: Device, seen: Mapping[str, Device], holders: Sequence[Job], now: float
    ) -> str | None:
        """Why the card is not free, beyond what is booked on it."""
        for job, process, _ in self.strays(device):
            return f"is in use by a job of {job.user}'s that was not given it (pid {process.pid})"
        # Whoever holds a whole card may use it from a second terminal too.
        welcome = {job.user for job in holders if not job.needs.vram_mib}
        strangers = [p for p in _workers(device) if p.pid not in self._owners and p.user not in welcome]
        if self._lately_held(device.id, now):
            # Ours may go by another namespace's number, or have ended before its job was asked about it.
            strangers = [p for p in strangers if p.local and p.pid in self._old_strangers]
        if strangers:
            largest = max(strangers, key=lambda process: process.memory_mib or 0)
            more = f" and {len(strangers) - 1} more" if len(strangers) > 1 else ""
            return f"is in use by {largest}{more}, outside the queue"
        return self._hidden_use(device, seen, now)

    def _hidden_use(self, device: Device, seen: Mapping[str, Device], now: float) -> str | None:
        """From inside a container, the driver may list no process at all."""
        sharing = [device, *(seen[name] for name in device.siblings if name in seen)]
        if device.memory_used_mib is None or any(self._lately_held(one.id, now) for one in sharing):
            return None
        listed_mib = sum(process.memory_mib or 0 for one in sharing for process in one.processes or ())
        if (hidden_mib := device.memory_used_mib - listed_mib) >= _MUCH_MIB:
            return f"has {show_size(hidden_mib << 20)} in use outside the queue, by no process that is listed"
        return None

    def _lately_held(self, card_id: str, now: float) -> bool:
        return now - self._held_at.get(card_id, -math.inf) < LINGER_S


def _workers(device: Device) -> list[Process]:
    return [process for process in device.processes or () if not process.harmless]
