"""The filter for DRA: a pod's ResourceClaims, and extended resources that a DeviceClass stands in for."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import msgspec

from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.fit.allocation import Option, Rule, can_allocate
from yourturn.doctor.kube.fit.blockers import DevicesElsewhere, Problem, ShortOfDevices, UnusableDeviceClaim
from yourturn.doctor.kube.fit.devices import Inventory, Json, reach_of
from yourturn.doctor.kube.fit.index import Index, by_key, by_name, is_made_for, namespace_of
from yourturn.doctor.kube.fit.room import Room
from yourturn.doctor.kube.fit.supply import Supply, find_supply
from yourturn.doctor.kube.fit.verdict import Verdict
from yourturn.doctor.kube.places import ResourceClaim
from yourturn.doctor.kube.pods import Pod
from yourturn.doctor.kube.requests import effective_requests

_MOST_CONSUMERS = 256
_CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"

Asks = list[tuple[str, Json]]  # Each unallocated claim's name, and its `spec.devices`.
Refusals = list[tuple[str, int, ShortOfDevices]]  # The node, and the claim's place in the asks.


class Claims:
    def __init__(self, index: Index, room: Room, cluster: Cluster) -> None:
        self._index, self._room, self._cluster = index, room, cluster
        self._claims = by_key(cluster.resource_claims)
        self._templates = by_key(cluster.resource_claim_templates)
        self._classes = by_name(cluster.device_classes) or {}
        # The class behind each extended resource. Of two that give one name, the newer wins.
        self.extended = {_CLASS_RESOURCE + name: name for name in self._classes}
        for item in sorted(self._classes.values(), key=lambda item: item.metadata.creation_timestamp or ""):
            if resource := item.spec.get("extendedResourceName"):
                self.extended[resource] = item.metadata.name
        self._supplies: dict[bytes, tuple[dict[str, Supply], list[str]]] = {}
        self._answers: dict[bytes, tuple[Refusals, list[str]]] = {}

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self._index, self._cluster)

    def check(self, pod: Pod, verdict: Verdict) -> None:
        asks = list(self._unallocated(pod, verdict))
        wanted = {r: count for r, count in effective_requests(pod).items() if r in self.extended}
        if not (asks or wanted):
            return
        if self._cluster.device_classes is None or self._cluster.resource_slices is None:
            verdict.cannot_tell("which DRA devices there are, as their classes or slices could not be seen")
            return
        if self._claims is None:
            verdict.cannot_tell("which DRA devices are taken, as ResourceClaims could not be seen")
        asks = [(name, spec) for name, spec in asks if self._has_classes(name, spec, verdict)]
        # A node's device plugin, where it has one, serves an extended resource in place of DRA.
        groups = defaultdict(list)
        for node, offered in self._room.allocatable.items():
            groups[tuple(r for r in wanted if not offered.get(r)) if wanted else ()].append(node)
        for resources, nodes in groups.items():
            more = [
                (r, {"requests": [{"deviceClassName": self.extended[r], "count": wanted[r]}]})
                for r in resources
            ]
            self._allocate(asks + more, nodes, verdict)

    def _unallocated(self, pod: Pod, verdict: Verdict) -> Iterator[tuple[str, Json]]:
        made = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
        seen = set()
        for entry in pod.spec.resource_claims:
            name, template = (
                entry.resource_claim_name or made.get(entry.name),
                entry.resource_claim_template_name,
            )
            if name and name not in seen:
                seen.add(name)
                yield from self._existing(name, pod, bool(template), verdict)
            elif template and entry.name not in made:
                if self._templates is None:
                    verdict.cannot_tell(f"what {template} asks for, as claim templates could not be seen")
                elif found := self._templates.get((namespace_of(pod), template)):
                    yield template, (found.spec.get("spec") or {}).get("devices") or {}
                else:
                    verdict.block_everywhere(UnusableDeviceClaim(template, "missing"))

    def _existing(self, name: str, pod: Pod, its_own: bool, verdict: Verdict) -> Iterator[tuple[str, Json]]:
        if self._claims is None:
            verdict.cannot_tell(f"what the claim {name} asks for, as ResourceClaims could not be seen")
        elif (claim := self._claims.get((namespace_of(pod), name))) is None:
            verdict.block_everywhere(UnusableDeviceClaim(name, "missing"))
        elif problem := _problem(claim, pod, its_own):
            verdict.block_everywhere(UnusableDeviceClaim(name, problem))
        elif (allocation := claim.status.get("allocation")) is not None:
            reach = reach_of(self._index, allocation)
            verdict.block((node, DevicesElsewhere(name)) for node in self._index.nodes if node not in reach)
        else:
            yield name, claim.spec.get("devices") or {}

    def _has_classes(self, name: str, spec: Json, verdict: Verdict) -> bool:
        named = {way.get("deviceClassName", "") for r in spec.get("requests") or () for _, way in _ways(r)}
        for missing in sorted(named - self._classes.keys()):
            verdict.block_everywhere(UnusableDeviceClaim(name, "no_class", missing))
        return named <= self._classes.keys()

    def _allocate(self, asks: Asks, nodes: list[str], verdict: Verdict) -> None:
        if not asks:
            return
        specs = [spec for _, spec in asks]
        question = msgspec.json.encode((specs, nodes))
        if question not in self._answers:
            doubts: list[str] = []
            self._answers[question] = list(self._refusals(specs, nodes, doubts)), list(dict.fromkeys(doubts))
        refusals, doubts = self._answers[question]
        verdict.block((n, msgspec.structs.replace(short, claim=asks[i][0])) for n, i, short in refusals)
        for doubt in doubts:
            verdict.cannot_tell(doubt)

    def _refusals(
        self, specs: list[Json], nodes: list[str], doubts: list[str]
    ) -> Iterator[tuple[str, int, ShortOfDevices]]:
        places = [(place, r) for place, spec in enumerate(specs) for r in spec.get("requests") or ()]
        requests = [[self._option(i, specs[i], *way, doubts) for way in _ways(r)] for i, r in places]
        for node in nodes:
            possible = can_allocate(requests, node, self.inventory.counters_left)
            if possible is None:
                doubts.append("whether the DRA requests can all be met, as there are too many ways to try")
            elif not possible:
                # Each request's closest option. Where none is short alone, they are so together.
                closest = [min((_shortage(option, node) for option in ways), key=_lack) for ways in requests]
                every = [(node, place, short) for (place, _), short in zip(places, closest, strict=True)]
                yield from [refusal for refusal in every if _lack(refusal[2]) > 0] or every

    def _option(self, claim: int, spec: Json, names: set[str], way: Json, doubts: list[str]) -> Option:
        rules = tuple(
            Rule(
                claim,
                place,
                c.get("matchAttribute") or c.get("distinctAttribute", ""),
                "distinctAttribute" in c,
            )
            for place, c in enumerate(spec.get("constraints") or ())
            if not c.get("requests") or names & set(c["requests"])
        )
        question = msgspec.json.encode(
            [way.get(k) for k in ("deviceClassName", "selectors", "tolerations", "adminAccess")]
        )
        if question not in self._supplies:
            self._supplies[question] = find_supply(self.inventory, self._classes[way["deviceClassName"]], way)
        supply, its_doubts = self._supplies[question]
        doubts += its_doubts
        if way.get("capacity"):
            doubts.append("whether a DRA device has enough of the capacity that is asked for")
        number = None if way.get("allocationMode") == "All" else int(way.get("count") or 1)
        return Option(way["deviceClassName"], number, bool(way.get("adminAccess")), rules, supply)


def _problem(claim: ResourceClaim, pod: Pod, its_own: bool) -> Problem | None:
    if claim.metadata.deletion_timestamp:
        return "deleting"
    if its_own and not is_made_for(claim, pod):
        return "foreign"
    others = [user for user in claim.status.get("reservedFor") or () if user.get("uid") != pod.metadata.uid]
    return "in_use" if len(others) >= _MOST_CONSUMERS else None


def _ways(request: Json) -> list[tuple[set[str], Json]]:
    """Each way to meet a request, with the names that constraints know it by. v1beta1 has no `exactly`."""
    name = request.get("name", "")
    alternatives = [({name, f"{name}/{way.get('name')}"}, way) for way in request.get("firstAvailable") or ()]
    return alternatives or [({name}, request.get("exactly") or request)]


def _shortage(option: Option, node: str) -> ShortOfDevices:
    supply, wanted = option.on(node)
    holders = tuple(dict.fromkeys(holder for device in supply.matching for holder in device.holders))
    counts = len(supply.free), len(supply.matching), supply.in_class
    return ShortOfDevices("", option.device_class, wanted, *counts, holders)


def _lack(shortage: ShortOfDevices) -> int:
    return shortage.wanted - shortage.free
