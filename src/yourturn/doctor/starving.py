"""Work that leaves its card waiting for input, and what the evidence says that it waits for."""

import re
from statistics import fmean
from typing import NamedTuple

from yourturn.doctor import activity
from yourturn.doctor.cards import Card, Tenant
from yourturn.doctor.findings import watched
from yourturn.doctor.holdings import Holdings
from yourturn.doctor.kube.pods import Pod
from yourturn.doctor.report import Cause, Workload
from yourturn.doctor.wording import listed

# These work when they are asked to, so their gaps are no fault.
_ON_DEMAND = re.compile(
    r"vllm|sglang|triton|ollama|llama[-_.]?(server|cpp)|text-(generation|embeddings)|torchserve|kserve"
    r"|tensorflow/serving|lmdeploy|nvcr\.io/nim/|jupyter|notebook|comfyui",
    re.IGNORECASE,
)


class _Sign(NamedTuple):
    field: str
    least: float
    culprit: str
    evidence: str
    fix: str


_LOCAL_DISK = "Keep its data on a local disk, or in larger files."
_SIGNS = (
    _Sign("cpu_throttled", 0.25, "CPU", "it met its CPU limit in {} of periods", "Raise its CPU limit."),
    _Sign("cpu_busy", 0.9, "CPU", "the CPUs were {} busy", "Give it more CPUs, or prepare its data ahead."),
    _Sign("process_busy", 0.95, "CPU", "it kept one core {} busy, alone", "Load data in worker processes."),
    _Sign("iowait", 0.1, "storage", "the CPUs waited for storage {} of the time", _LOCAL_DISK),
    _Sign("disk_busy", 0.8, "storage", "a disk was {} busy", "Keep its data on a faster disk, or in memory."),
    _Sign("network_busy", 0.7, "the network", "a link was {} full", _LOCAL_DISK),
    _Sign("pcie_busy", 0.4, "PCIe", "the card's link was {} full", "Send less, and copy while it computes."),
)


def starves(card: Card, holdings: Holdings) -> bool:
    return bool(activity.bursty(card)) and not any(_on_demand(t, holdings.pod(t)) for t in _workers(card))


def starved(holdings: Holdings) -> list[Workload]:
    """On a card that several share, it is not known whose the jumps are."""
    groups: dict[tuple[str, str | None, str], list[Card]] = {}
    for card in holdings.cards:
        if len(workers := _workers(card)) < 2 and starves(card, holdings):
            key = (
                (workers[0].kind, workers[0].namespace, workers[0].name)
                if workers
                else ("GPU", None, card.id)
            )
            groups.setdefault(key, []).append(card)
    return [_workload(*key, cards, holdings) for key, cards in groups.items()]


def _workers(card: Card) -> list[Tenant]:
    """Processes count only where no pod or job stands for them."""
    named = [tenant for tenant in card.tenants if tenant.kind != "process"]
    return named or [tenant for tenant in card.tenants if not tenant.desktop]


def _on_demand(tenant: Tenant, pod: Pod | None) -> bool:
    if pod is None:
        return bool(_ON_DEMAND.search(tenant.name))
    owners = {owner.kind for owner in pod.metadata.owner_references}
    if any(kind.endswith("Job") for kind in owners):
        return False
    return "ReplicaSet" in owners or any(
        container.reserves_memory or _ON_DEMAND.search(f"{tenant.name} {container.image}")
        for container in pod.spec.containers
    )


def _workload(kind: str, namespace: str | None, name: str, cards: list[Card], holdings: Holdings) -> Workload:
    mean = fmean(value for card in cards for value in activity.readings(card))
    message = f"Its GPU keeps jumping between idle and busy: {mean:.0f}% on average in {watched(cards[0])}. "
    signs = [
        (sign, share)
        for sign in _SIGNS
        if (share := max(getattr(card.inputs, sign.field, None) or 0 for card in cards)) >= sign.least
    ]
    if signs:
        culprits = listed(list(dict.fromkeys(sign.culprit for sign, _ in signs)))
        evidence = "; ".join(sign.evidence.format(f"{share:.0%}") for sign, share in signs)
        message += f"It seems to wait for {culprits}: {evidence}."
        fix = " ".join(dict.fromkeys(sign.fix for sign, _ in signs))
    else:
        message += "Unless it serves requests, it waits for input. Nothing measured says for what."
        fix = "Time its data loading with a profiler. --prometheus and --host look at what feeds a card."
    pod = holdings.pods.get((namespace or "", name))
    return Workload(
        kind=kind,
        namespace=namespace,
        name=name,
        cause=Cause.INPUT_BOTTLENECK,
        causes=[Cause.INPUT_BOTTLENECK],
        message=message,
        fix=fix,
        owner=next((f"{up.kind}/{up.name}" for up in pod.metadata.owner_references), None) if pod else None,
        gpus=len(cards),
    )
