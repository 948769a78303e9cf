"""Cards and their holders, in the few words that both reports use."""

from typing import NamedTuple

from yourturn.doctor.report import Blocked, DeviceReport, Holder
from yourturn.doctor.wording import full_name, size
from yourturn.types.units import counted

UNKNOWN = "unknown"
_NODES_NAMED = 3


class Share(NamedTuple):
    """One measure over all the cards on which it is known."""

    title: str
    percent: float | None
    detail: str


def shares(devices: list[DeviceReport]) -> list[Share]:
    # A card that is cut into instances is counted through them.
    devices = [device for device in devices if all(finding.code != "mig" for finding in device.findings)]
    held = [device.allocated for device in devices if device.allocated is not None]
    memory = [
        (device.memory_used_mib, device.memory_total_mib)
        for device in devices
        if device.memory_used_mib is not None and device.memory_total_mib
    ]
    used, total = sum(used for used, _ in memory), sum(total for _, total in memory)
    busy = [mean for device in devices if (mean := device.trusted_utilization) is not None]
    return [
        Share("Allocated", _percent(sum(held), len(held)), f"{sum(held):,} of {counted(len(held), 'card')}"),
        Share("Memory", _percent(used, total), f"{used / 1024:,.0f} of {total / 1024:,.0f} GiB"),
        Share("Activity", sum(busy) / len(busy) if busy else None, f"mean of {counted(len(busy), 'card')}"),
    ]


def in_order(devices: list[DeviceReport], room: int) -> list[DeviceReport]:
    """Where there is not room for all, those with findings go first."""
    return devices if len(devices) <= room else sorted(devices, key=lambda device: not device.findings)


def show_place(device: DeviceReport) -> str:
    index = None if device.index is None else f"#{device.index}"
    return " ".join(filter(None, [device.node, index])) or device.id or device.name


def show_allocation(device: DeviceReport) -> str:
    if not device.holders:
        return {True: "yes", False: "free", None: UNKNOWN}[device.allocated]
    return device.holders[0] + (f" +{len(device.holders) - 1}" if device.holders[1:] else "")


def show_memory(device: DeviceReport) -> str:
    used, total = device.memory_used_mib, device.memory_total_mib
    if used is None:
        return UNKNOWN
    return f"{used / 1024:.1f}{f' of {total / 1024:.0f}' if total else ''} GiB"


def show_activity(device: DeviceReport) -> str:
    if device.utilization is None:
        return UNKNOWN
    few = "one sample" if device.samples == 1 else counted(device.samples, "sample")
    return f"{device.utilization:.0f}%" + (f" in {few}" if device.trusted_utilization is None else "")


def show_blocker(blocked: Blocked) -> str:
    named = blocked.nodes[:_NODES_NAMED]
    more = f" and {blocked.count - len(named):,} more" if blocked.count > len(named) else ""
    return f"{', '.join(named)}{more}: {blocked.message}" if named else blocked.message


def show_holder(holder: Holder) -> str:
    facts = [counted(holder.gpus, "GPU") + (f" on {holder.node}" if holder.node else "")]
    facts.append("use unknown" if holder.utilization is None else f"{holder.utilization:.0f}% busy")
    if holder.memory_used_mib is not None:
        facts.append(size(holder.memory_used_mib))
    return f"{full_name(holder)}: {', '.join(facts)}"


def _percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None
