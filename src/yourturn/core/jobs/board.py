"""The pool at one moment, real or foreseen: what is booked, by whom, and what the rules then allow."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from yourturn.core.jobs.job import Job
from yourturn.core.jobs.layout import Place
from yourturn.core.jobs.room import Room
from yourturn.core.rules import Holder, Rules
from yourturn.types.reasons import Code


class Limit(NamedTuple):
    """One that a job would break. GPUs are counted in thousandths."""

    code: Code
    holder: Holder
    held: int
    most: int


@dataclass(slots=True)
class Board:
    rules: Rules
    room: Room
    milli_gpus: Counter[Holder] = field(default_factory=Counter)
    running: Counter[Holder] = field(default_factory=Counter)

    def copy(self) -> "Board":
        return Board(self.rules, self.room.copy(), self.milli_gpus.copy(), self.running.copy())

    def book(self, job: Job, place: Place, sign: int = +1) -> None:
        self.room.book(job.needs, place, sign)
        milli_gpus, running, change = self.milli_gpus, self.running, sign * job.milli_gpus
        for holder in job.holders:
            if count := running.get(holder, 0) + sign:
                milli_gpus[holder], running[holder] = milli_gpus.get(holder, 0) + change, count
            else:
                del milli_gpus[holder], running[holder]

    def release(self, job: Job, place: Place) -> None:
        self.book(job, place, -1)

    def limit(self, job: Job) -> Limit | None:
        """Of its user, its team or its lane. A lane may always run one job."""
        for holder, limits in self.rules.limits(job.user):
            if limits.max_running is not None and self.running[holder] >= limits.max_running:
                return Limit(Code.RUNNING_LIMIT, holder, self.running[holder], limits.max_running)
            held, most = self.milli_gpus[holder], limits.max_milli_gpus
            if most is not None and job.milli_gpus and held + job.milli_gpus > most:
                return Limit(Code.GPU_LIMIT, holder, held, most)
        if job.lane is not None and (lane := self.rules.lanes.get(job.lane)) and lane.share < 1:
            holder = Holder("lane", job.lane)
            held, most = self.milli_gpus[holder], round(1000 * lane.share * len(self.room.layout.cards))
            if held and held + job.milli_gpus > most:
                return Limit(Code.LANE_FULL, holder, held, most)
        return None

    def is_limited(self, job: Job) -> bool:
        """Whether it counts against any limit."""
        return job.lane is not None or any(
            limits.max_running is not None or limits.max_milli_gpus is not None
            for _, limits in self.rules.limits(job.user)
        )

    def is_reserved_for(self, job: Job, rival: Job) -> bool:
        """Whether its team's idle reserve, which the rival may not use, is enough for it."""
        if job.team is None or job.team == rival.team or not job.needs.gpus:
            return False
        idle = self._unused(Holder("team", job.team), self.rules.reserved_gpus.get(job.team, 0))
        return job.needs.gpus * job.needs.nodes <= idle

    def owed_to(self, tier: str) -> int:
        """The cards of its reserve that a tier is not using. A reserve never takes the last card."""
        size = len(self.room.layout.cards)
        reserve = min(size - 1, math.ceil(self.rules.tier(tier).reserve * size - 1e-9))
        return self._unused(Holder("tier", tier), reserve)

    def kept_from(self, job: Job) -> dict[Holder, int]:
        """The cards that it must leave free: for higher tiers, and for other teams."""
        rules = self.rules
        if not job.needs.gpus:
            return {}
        kept = {Holder("tier", tier): self.owed_to(tier) for tier in rules.all_above(job.tier)}
        for team, cards in rules.reserved_gpus.items():
            if team != job.team:
                kept[Holder("team", team)] = self._unused(Holder("team", team), cards)
        return {holder: cards for holder, cards in kept.items() if cards}

    def fit(self, job: Job, usable: int, *also: "Board", but: int = 0, last: int = 0) -> Place | None:
        """Where it could run on this board and on the others too, within their reserves."""
        room, within = self.room, usable & ~but
        for other in also:
            room |= other.room
        for board in (self, *also) if self.rules.reserves or self.rules.reserved_gpus else ():
            kept, free = sum(board.kept_from(job).values()), board.room.free & usable
            if kept and free.bit_count() - kept < job.needs.gpus * job.needs.nodes:
                if not job.needs.vram_mib:
                    return None
                within &= ~free
        return room.place(job.needs, within, last)

    def _unused(self, holder: Holder, cards: int) -> int:
        return max(0, cards - self.milli_gpus[holder] // 1000)
