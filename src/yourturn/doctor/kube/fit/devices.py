"""DRA devices: what the drivers publish, which nodes reach each, and which claims have them."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.fit.cel import version
from yourturn.doctor.kube.fit.index import Index, key_of
from yourturn.doctor.kube.places import ResourceClaim, Taint
from yourturn.doctor.kube.pods import NodeSelector
from yourturn.doctor.kube.quantities import parse_quantity

Json = dict[str, Any]
Counts = dict[tuple[str, str, str, str], float]  # By driver, pool, counter set and counter.


@dataclass(slots=True, eq=False)
class Device:
    driver: str
    pool: str
    name: str
    nodes: set[str]
    attributes: dict[str, Json]  # By domain, then name.
    capacity: dict[str, Json]
    taints: list[Taint]
    consumes: Counts  # Its part of a card that can be partitioned.
    shareable: bool
    holders: list[tuple[str, str]] = field(default_factory=list)  # Claims, as (namespace, name).

    def attribute(self, qualified_name: str) -> Any:
        domain, _, name = qualified_name.rpartition("/")
        return self.attributes.get(domain or self.driver, {}).get(name)


class _Domains(dict[str, Json]):
    def __missing__(self, domain: str) -> Json:
        return {}


class Inventory:
    def __init__(self, index: Index, cluster: Cluster) -> None:
        self.devices: list[Device] = []
        self.counters_left: Counts = {}
        pools = defaultdict(list)
        for item in cluster.resource_slices or ():
            pools[item.spec.get("driver", ""), item.spec.get("pool", {}).get("name", "")].append(item.spec)
        self.incomplete_pools = set()
        for (driver, pool), slices in pools.items():
            newest = max(_pool(spec, "generation") for spec in slices)
            current = [spec for spec in slices if _pool(spec, "generation") == newest]
            if len(current) < _pool(current[0], "resourceSliceCount"):
                self.incomplete_pools.add((driver, pool))
            for spec in current:
                self.counters_left |= _counts(driver, pool, spec.get("sharedCounters"), "name")
                self.devices += [_device(index, driver, pool, spec, d) for d in spec.get("devices") or ()]
        by_id = {(device.driver, device.pool, device.name): device for device in self.devices}
        for claim in cluster.resource_claims or ():
            for result in allocated_devices(claim):
                held = by_id.get((result.get("driver", ""), result.get("pool", ""), result.get("device", "")))
                if held and not result.get("adminAccess"):
                    held.holders.append(key_of(claim))
        consumed: Counter[Any] = Counter()
        for device in self.devices:
            if device.holders:
                consumed.update(device.consumes)
        self.counters_left = {key: count - consumed[key] for key, count in self.counters_left.items()}

    def is_free(self, device: Device) -> bool:
        if device.holders:
            return device.shareable
        return all(count <= self.counters_left.get(key, 0) for key, count in device.consumes.items())


def allocated_devices(claim: ResourceClaim) -> list[Json]:
    return ((claim.status.get("allocation") or {}).get("devices") or {}).get("results") or []


def reach_of(index: Index, place: Json) -> set[str]:
    """The nodes that reach a slice, a device or an allocation."""
    if name := place.get("nodeName"):
        return {name} if name in index.nodes else set()
    return index.reach(msgspec.convert(place.get("nodeSelector"), NodeSelector | None))


def _pool(spec: Json, number: str) -> int:
    return int(spec.get("pool", {}).get(number, 0))


def _device(index: Index, driver: str, pool: str, spec: Json, entry: Json) -> Device:
    body = entry.get("basic") or entry  # v1beta1 nests all but the name.
    return Device(
        driver=driver,
        pool=pool,
        name=entry.get("name", ""),
        nodes=reach_of(index, body if spec.get("perDeviceNodeSelection") else spec),
        attributes=_by_domain(driver, body.get("attributes")),
        capacity=_by_domain(driver, body.get("capacity")),
        taints=msgspec.convert(body.get("taints") or [], list[Taint]),
        consumes=_counts(driver, pool, body.get("consumesCounters"), "counterSet"),
        shareable=bool(body.get("allowMultipleAllocations")),
    )


def _by_domain(driver: str, entries: Json | None) -> dict[str, Json]:
    domains = _Domains()
    for qualified_name, typed in (entries or {}).items():
        domain, _, name = qualified_name.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = _untyped(typed)
    return domains


def _untyped(typed: Any) -> Any:
    """What cannot be read stays as it is, and so compares with nothing in a selector."""
    with suppress(ValueError):
        match typed:
            case {"string": value} | {"int": value} | {"bool": value}:
                return value
            case {"version": str(text)}:
                return version(text)
            case {"value": quantity} | (str() as quantity):
                return parse_quantity(quantity)
    return typed


def _counts(driver: str, pool: str, sets: list[Json] | None, name_field: str) -> Counts:
    return {
        (driver, pool, entry.get(name_field, ""), name): float(parse_quantity(counter.get("value", 0)))
        for entry in sets or ()
        for name, counter in (entry.get("counters") or {}).items()
    }
