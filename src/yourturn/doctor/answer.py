"""The report in two sentences: what is wrong, and what would help."""

from collections import Counter

from yourturn.doctor.activity import IDLE_PERCENT
from yourturn.doctor.report import Advice, Cause, DeviceReport, Workload
from yourturn.doctor.snapshot import Snapshot
from yourturn.doctor.wording import CAUSES, listed
from yourturn.types.units import counted

_CAUSES_NAMED = 3
# Behind these there may be a true shortage, which only measured use can rule out.
_MAYBE_SHORT = {Cause.AT_CAPACITY, Cause.EXCLUSIVE_ALLOCATION, Cause.VRAM_OCCUPIED}
_UNDECIDED = {Cause.UNKNOWN, Cause.TOO_LARGE, Cause.OTHER_SCHEDULER, Cause.GATED}


def answer(
    snapshot: Snapshot,
    workloads: list[Workload],
    devices: list[DeviceReport],
    advice: list[Advice],
    namespace: str | None = None,
) -> str:
    waiting = [workload for workload in workloads if workload.cause is not Cause.INPUT_BOTTLENECK]
    where = f" in {namespace}" if namespace else ""
    wrong = _why_they_wait(waiting, devices, where) if waiting else _none_wait(snapshot, devices, where)
    helps = [*_what_helps(waiting, advice), *_starved(len(workloads) - len(waiting))]
    second = "; ".join(helps)
    return f"{wrong}. {second[:1].upper()}{second[1:]}." if second else f"{wrong}."


def _why_they_wait(waiting: list[Workload], devices: list[DeviceReport], where: str) -> str:
    opening = f"{counted(len(waiting), 'workload')}{where} {'waits' if len(waiting) == 1 else 'wait'}"
    if idle := _idle(devices):
        opening = f"{idle} while {opening}"
    counts = Counter(workload.cause for workload in waiting).most_common()
    if len(counts) == 1:
        return f"{opening} {CAUSES[counts[0][0]].because}"
    named = counts if len(counts) <= _CAUSES_NAMED + 1 else counts[:_CAUSES_NAMED]
    parts = [f"{count:,} {CAUSES[cause].because}" for cause, count in named]
    if others := sum(count for _, count in counts[len(named) :]):
        parts.append(f"{others:,} for other reasons")
    return f"{opening}: {listed(parts)}"


def _none_wait(snapshot: Snapshot, devices: list[DeviceReport], where: str) -> str:
    cluster, idle = snapshot.cluster, _idle(devices)
    if snapshot.queue or (cluster and cluster.pods is not None):
        opening = f"Nothing{' that could be seen' if snapshot.gaps else ''}{where} waits for a GPU"
        return f"{opening}, and {idle}" if idle else opening
    unseen = "no pods or queue could be seen, so what waits is unknown"
    if not devices:
        return unseen.capitalize()
    troubled = sum(bool(device.findings) for device in devices)
    read = f"Read {counted(len(devices), 'card')}" + (f", {troubled:,} with findings" if troubled else "")
    return f"{idle or read}; {unseen}"


def _idle(devices: list[DeviceReport]) -> str | None:
    means = [mean for device in devices if (mean := device.trusted_utilization) is not None]
    idle = sum(mean < IDLE_PERCENT for mean in means)
    if not idle:
        return None
    return f"{idle:,} of {counted(len(means), 'measured card')} {'sits' if idle == 1 else 'sit'} idle"


def _what_helps(waiting: list[Workload], advice: list[Advice]) -> list[str]:
    helps = []
    if freed := _cards_freed(advice):
        helps.append(f"the advice would free {counted(freed, 'card')}")
    causes = {cause for workload in waiting for cause in (workload.cause, *workload.causes)}
    if any(item.kind == "buy" for item in advice):
        helps.append("some of this work needs more cards than there are")
    elif causes and not causes & (_MAYBE_SHORT | _UNDECIDED):
        helps.append("a shortage of GPUs is not the cause")
    return helps


def _cards_freed(advice: list[Advice]) -> int:
    """Advice on the same workloads is another way to free the same cards, and counts once."""
    freed, moved = 0, set[str]()
    for item in sorted(advice, key=lambda item: -(item.frees_cards or 0)):
        if moved.isdisjoint(item.workloads):
            freed += item.frees_cards or 0
            moved.update(item.workloads)
    return freed


def _starved(count: int) -> list[str]:
    if count == 1:
        return ["1 running workload starves its GPU of input"]
    return [f"{count:,} running workloads starve their GPUs of input"] if count else []
