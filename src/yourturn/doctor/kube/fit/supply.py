"""Which DRA devices one request could have, on each node."""

from collections import defaultdict
from dataclasses import dataclass, field

import msgspec

from yourturn.doctor.kube.fit.cel import evaluate
from yourturn.doctor.kube.fit.devices import Device, Inventory, Json
from yourturn.doctor.kube.places import DeviceClass
from yourturn.doctor.kube.pods import Toleration
from yourturn.doctor.kube.selectors import untolerated


@dataclass(slots=True)
class Supply:
    """What one node has for a request."""

    in_class: int = 0
    matching: list[Device] = field(default_factory=list)
    free: list[Device] = field(default_factory=list)
    certain: bool = True


def find_supply(
    inventory: Inventory, device_class: DeviceClass, request: Json
) -> tuple[dict[str, Supply], list[str]]:
    """With what is in doubt. A device that may match is counted, so that only a certain shortage blocks."""
    supplies: dict[str, Supply] = defaultdict(Supply)
    doubts: list[str] = []
    tolerations = msgspec.convert(request.get("tolerations") or [], list[Toleration])
    for device in inventory.devices:
        known = len(doubts)
        if not _passes(device, device_class.spec, doubts):
            continue
        matches = _passes(device, request, doubts)
        certain = len(doubts) == known
        free = request.get("adminAccess") or inventory.is_free(device)
        usable = matches and free and not untolerated(device.taints, tolerations)
        if usable and device.shareable and device.holders:
            doubts.append("how much is left of a DRA device that claims share")
        if (device.driver, device.pool) in inventory.incomplete_pools:
            doubts.append(f"what {device.driver} offers, as some of its ResourceSlices are missing")
        for node in device.nodes:
            supply = supplies[node]
            supply.in_class += 1
            supply.certain &= certain
            if matches:
                supply.matching.append(device)
            if usable:
                supply.free.append(device)
    return supplies, list(dict.fromkeys(doubts))


def _passes(device: Device, chooser: Json, doubts: list[str]) -> bool:
    view = {
        "driver": device.driver,
        "attributes": device.attributes,
        "capacity": device.capacity,
        "allowMultipleAllocations": device.shareable,
    }
    expressions = [(s.get("cel") or {}).get("expression", "") for s in chooser.get("selectors") or ()]
    answers = {expression: evaluate(expression, view) for expression in expressions}
    if False in answers.values():
        return False
    doubts += [
        f"which devices pass the selector {text}" for text, answer in answers.items() if answer is None
    ]
    return True
