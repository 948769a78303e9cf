"""A report on each card, whether it was measured or is known only from its node."""

from collections.abc import Iterator
from statistics import fmean

from yourturn.doctor import activity
from yourturn.doctor.cards import Card
from yourturn.doctor.findings import findings, holders, watched
from yourturn.doctor.holdings import Grant, Holdings
from yourturn.doctor.kube.gpus import NodeGpus, mig_profile
from yourturn.doctor.report import DeviceReport, Finding, Workload
from yourturn.doctor.snapshot import Snapshot
from yourturn.doctor.starving import starved, starves

_POINTS = 60
_MOST_CARDS = 256  # Of a node. More than that are replicas that no label tells of.
_UNHEALTHY = Finding("unhealthy", "Its node's device plugin counts one such card as unhealthy.")
_NOT_OFFERED = Finding("not_offered", "Its node offers no GPU resource, so no pod can ask for it.")


def device_reports(snapshot: Snapshot) -> list[DeviceReport]:
    holdings = Holdings(snapshot)
    ours = {gpu.id for gpu in snapshot.queue.gpus} if snapshot.queue else set()
    named = {card.node for card in holdings.cards if any(tenant.kind == "Pod" for tenant in card.tenants)}
    named.discard(None)
    reports = [
        _measured(card, _allocated(card, holdings, card.id in ours or card.node in named), holdings)
        for card in holdings.cards
    ]
    measured = {card.node for card in holdings.cards}
    for node, gpus in holdings.nodes.items():
        if node not in measured:
            grants = holdings.grants(node) if holdings.sees_pods else None
            reports += _from_node(node, gpus, grants, by_claim=holdings.serves_claims(node))
    return reports


def starved_workloads(snapshot: Snapshot) -> list[Workload]:
    return starved(Holdings(snapshot))


def _allocated(card: Card, holdings: Holdings, holders_are_named: bool) -> bool | None:
    if any(tenant.kind != "process" for tenant in card.tenants):
        return True
    if card.mig:
        return None
    if holders_are_named:
        return False
    if not (gpus := holdings.nodes.get(card.node or "")) or not holdings.sees_pods:
        return None
    grants = holdings.grants(card.node)
    held = sum(sum(grant.amounts.values()) for grant in grants)
    return False if not grants else True if 0 < sum(gpus.capacity.values()) <= held else None


def _measured(card: Card, allocated: bool | None, holdings: Holdings) -> DeviceReport:
    found, readings = findings(card, allocated), activity.readings(card)
    if starves(card, holdings):
        found.append(Finding("starved", f"It keeps jumping between idle and busy, in {watched(card)}."))
    model = card.model or "GPU"
    return DeviceReport(
        name=f"{model} MIG {card.profile or 'instance'}" if card.parent else model,
        id=card.id,
        node=card.node,
        index=card.index,
        memory_used_mib=activity.memory_used(card),
        memory_peak_mib=activity.peak(card),
        memory_total_mib=card.memory_total_mib,
        utilization=round(fmean(readings), 1) if readings else None,
        findings=found,
        allocated=allocated,
        holders=holders(card),
        samples=len(readings),
        activity=_thinned([sample.utilization for sample in card.samples]),
    )


def _thinned(values: list[float | None]) -> list[float | None]:
    if len(values) <= _POINTS:
        return values
    parts = (values[n * len(values) // _POINTS : (n + 1) * len(values) // _POINTS] for n in range(_POINTS))
    known = ([value for value in part if value is not None] for part in parts)
    return [round(fmean(part), 1) if part else None for part in known]


def _from_node(
    node: str, gpus: NodeGpus, grants: list[Grant] | None, *, by_claim: bool
) -> Iterator[DeviceReport]:
    """The objects say how many cards each pod holds but not which, so these have no index."""
    model = gpus.model or "GPU"

    def blank(resource: str, number: int) -> DeviceReport:
        profile = mig_profile(resource)
        return DeviceReport(
            name=f"{model} MIG {profile or 'instance'}" if profile or gpus.mig == "single" else model,
            id=f"{node}/{resource}/{number}",
            node=node,
            memory_used_mib=None,
            memory_total_mib=None if profile else gpus.memory_mib,
            utilization=None,
        )

    if not gpus.capacity:
        for number in range(min(gpus.cards or 1, _MOST_CARDS)):
            (report := blank("gpu", number)).findings = [] if by_claim else [_NOT_OFFERED]
            yield report
    for resource, capacity in gpus.capacity.items():
        count = min(max(1, capacity // gpus.replicas), _MOST_CARDS)
        healthy = -(-gpus.allocatable.get(resource, 0) // gpus.replicas)
        seats = [
            f"{grant.pod.metadata.namespace}/{grant.pod.metadata.name}"
            for grant in grants or []
            for _ in range(min(grant.amounts.get(resource, 0), _MOST_CARDS))
        ]
        certain = grants is not None and all(grant.amounts for grant in grants)
        for number in range(count):
            report = blank(resource, number)
            report.holders = list(dict.fromkeys(seats[number::count]))
            report.allocated = True if report.holders else False if certain else None
            report.findings = [_UNHEALTHY] if number >= healthy else []
            yield report
