"""The phrases that refusals and explanations share."""

from collections.abc import Iterable, Mapping

from yourturn.core.rules import Holder
from yourturn.types.units import show_size

_MOST_NAMED = 4


def subject(holder: Holder) -> str:
    return "You have" if holder.kind == "user" else f"Team {holder.name} has"


def show_gpus(milli_gpus: int) -> str:
    return f"{milli_gpus / 1000:g} GPU{'' if milli_gpus == 1000 else 's'}"


def show_mib(mib: int) -> str:
    return show_size(mib << 20)


def is_are(count: int) -> str:
    return "is" if count == 1 else "are"


def show_kept(kept: Mapping[Holder, int]) -> str:
    return " and ".join(f"{n} {is_are(n)} reserved for {who.kind} {who.name}" for who, n in kept.items())


def show_jobs(ids: Iterable[str]) -> str:
    names = sorted(ids, key=lambda name: (len(name), name))
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1:,} more"]
    return f"jobs {', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else f"job {names[0]}"
