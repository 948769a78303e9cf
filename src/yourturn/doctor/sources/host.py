"""This machine's cards through NVML, watched for a while."""

import asyncio
import re
import socket
import time
from collections.abc import Iterator

from yourturn.doctor.cards import Card, Sample, Tenant
from yourturn.doctor.join import merge_cards
from yourturn.doctor.snapshot import Gap
from yourturn.doctor.sources.pressure import Pressure
from yourturn.gpus.devices import Device, Reading
from yourturn.gpus.nvml import NvmlReader
from yourturn.gpus.probe import Probe

_PROFILE = re.compile(r"\d+g\.\d+gb\S*")


def read_host(seconds: float = 10.0, every_s: float = 0.25) -> tuple[list[Card], list[Gap]]:
    return asyncio.run(_watch(max(1, round(seconds / every_s)), every_s))


async def _watch(count: int, every_s: float) -> tuple[list[Card], list[Gap]]:
    reader = NvmlReader()
    probe = Probe(reader.read)
    last = await probe.read()
    if last.error:
        return [], [Gap(f"This machine's cards: {last.error}", "Run it where nvidia-smi works.")]
    pressure = Pressure([pid for device in last.devices for pid in _pids(device)])
    looks, gaps = list(_cards(last)), []
    for _ in range(count - 1):
        await asyncio.sleep(every_s)
        if (reading := await probe.read()).error:
            gaps.append(Gap(f"This machine's cards, part of the time: {reading.error}"))
            break
        looks += _cards(last := reading)
    else:
        reader.close()  # Only a driver that answers: one that hangs would hang this too.
    pressure.stop()
    seen = {card.id: card for card in merge_cards(looks)}
    pids = {device.id: _pids(device) for device in last.devices}
    cards = list(_cards(last))
    for card in cards:
        course, present = seen.get(card.id, card), {tenant.name for tenant in card.tenants}
        card.samples, card.tenants = course.samples, [t for t in course.tenants if t.name in present]
        card.inputs = pressure.inputs(pids.get(card.id, []))
    if any(device.parent for device in last.devices):
        gaps.append(Gap("MIG instances' activity, which NVML does not give", "Use dcgm-exporter's metrics."))
    if not cards:
        gaps.append(Gap("This machine's cards: the NVIDIA driver lists none"))
    return cards, gaps


def _pids(device: Device) -> list[int]:
    return [process.pid for process in device.processes or () if process.local and not process.harmless]


def _cards(reading: Reading) -> Iterator[Card]:
    at, node = time.time(), socket.gethostname()
    counted: set[str] = set()
    for device in reading.devices:
        if device.id in counted:
            continue
        counted.update(device.siblings)
        together = [other for other in reading.devices if other is device or other.id in device.siblings]
        profile = _PROFILE.search(device.type) if device.parent else None
        yield Card(
            id=device.id,
            model=device.type.partition(" MIG")[0],
            node=node,
            index=device.index,
            parent=device.parent,
            profile=profile[0] if profile else None,
            memory_total_mib=device.memory_total_mib,
            memory_reserved_mib=device.memory_reserved_mib,
            unified=device.unified,
            fault=device.fault,
            tenants=[
                Tenant(kind="process", name=str(each), memory_mib=each.memory_mib, desktop=each.harmless)
                for other in together
                for each in other.processes or ()
            ],
            samples=[Sample(at, device.utilization, device.memory_used_mib)],
        )
    for index, fault in reading.unreadable.items():
        yield Card(id=f"{node}/gpu{index}", node=node, index=index, fault=fault)
