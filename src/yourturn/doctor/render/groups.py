"""Workloads that tell the same story, so that it is told once."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from yourturn.doctor.report import Cause, Workload
from yourturn.doctor.wording import CAUSES, RANK, full_name
from yourturn.types.units import counted, show_duration

_WAITING = {True: "waiting can help", False: "waiting will not help"}


class Group(NamedTuple):
    """The first member speaks for all."""

    members: list[Workload]

    @property
    def first(self) -> Workload:
        return self.members[0]

    @property
    def title(self) -> str:
        return CAUSES[self.first.cause].title

    @property
    def name(self) -> str:
        return f"{self.first.kind} {full_name(self.first)}"

    @property
    def others(self) -> str:
        return f"and {len(self.members) - 1:,} like it" if self.members[1:] else ""

    @property
    def facts(self) -> list[str]:
        first, many = self.first, len(self.members) > 1
        facts = []
        if first.gpus:
            facts.append(counted(first.gpus, "GPU") + (" each" if many else ""))
        if waits := [member.waited_s for member in self.members if member.waited_s]:
            facts.append(f"waited {'up to ' if many else ''}{show_duration(max(waits))}")
        if first.waiting_helps is not None and first.cause is not Cause.INPUT_BOTTLENECK:
            facts.append(_WAITING[first.waiting_helps])
        return facts


def group_alike(workloads: list[Workload]) -> list[Group]:
    """In the order of diagnosis, and within a cause the largest first."""
    alike: dict[Hashable, list[Workload]] = defaultdict(list)
    for workload in workloads:
        alike[_story(workload)].append(workload)
    return sorted(
        map(Group, alike.values()), key=lambda group: (RANK[group.first.cause], -len(group.members))
    )


def leading(groups: list[Group], count: int) -> tuple[list[Group], list[Group]]:
    """The groups to show, and the rest: one of every cause, then more in turns up to `count`."""
    seen: Counter[Cause] = Counter()
    turns = []
    for place, group in enumerate(groups):
        turns.append((seen[group.first.cause], -len(group.members), place))
        seen[group.first.cause] += 1
    chosen = {place for *_, place in sorted(turns)[: max(count, len(seen))]}
    return (
        [group for place, group in enumerate(groups) if place in chosen],
        [group for place, group in enumerate(groups) if place not in chosen],
    )


def tally(workloads: list[Workload]) -> list[tuple[str, int]]:
    counts = Counter(workload.cause for workload in workloads)
    return [(CAUSES[cause].title, count) for cause, count in counts.most_common()]


def _story(workload: Workload) -> Hashable:
    own_name = re.compile(rf"(?<![\w-]){re.escape(workload.name)}(?![\w-])")
    told = (own_name.sub("", text) for text in (workload.message, workload.fix or ""))
    return (workload.kind, tuple(workload.causes), workload.gpus, workload.waiting_helps, *told)
