"""The evidence, arranged for advice: cards that can stand in for each other, and the load on each."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from yourturn.doctor import activity
from yourturn.doctor.cards import Card, Tenant
from yourturn.doctor.kube.gpus import NVIDIA, NodeGpus, node_gpus
from yourturn.doctor.kube.pods import Pod
from yourturn.doctor.snapshot import Snapshot
from yourturn.types.units import counted

HEADROOM = 1.1  # Samples miss short peaks.


@dataclass(slots=True, eq=False)
class Load:
    """Whatever holds one card. `peak_mib` counts what vLLM reserves, whether or not that was seen."""

    name: str
    card: Card
    mean: float | None
    peak_mib: int | None
    vllm: bool
    movable: bool  # It has this card to itself, and no other.
    readings: bytes = b""

    @property
    def need_mib(self) -> int:
        assert self.peak_mib is not None
        return int(self.peak_mib * HEADROOM)


@dataclass(eq=False)
class Pool:
    """The sound cards of one model: in a cluster, or on the one `host` that has no Kubernetes."""

    model: str
    total_mib: int | None
    kubernetes: bool
    host: str | None
    cards: list[Card] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)

    @property
    def name(self) -> str:
        return (self.model or "GPU") + (f" on {self.host}" if self.host else "")

    def count(self, cards: int, quality: str = "") -> str:
        """Like `2 idle Tesla T4 cards`."""
        noun = " ".join(filter(None, [quality, self.model, "card"]))
        return counted(cards, noun) + (f" on {self.host}" if self.host else "")

    @property
    def room_mib(self) -> int:
        return (self.total_mib or 0) - max(card.memory_reserved_mib or 0 for card in self.cards)


class Fleet:
    def __init__(self, snapshot: Snapshot) -> None:
        cluster = snapshot.cluster
        nodes = (cluster and cluster.nodes) or []
        self.nodes = {node.metadata.name: gpus for node in nodes if (gpus := node_gpus(node))}
        self.pods = {(p.metadata.namespace, p.metadata.name): p for p in (cluster and cluster.pods) or []}
        self.cards = [card for card in snapshot.cards if not card.mig]
        self.parents = {card.id: card for card in snapshot.cards if card.mig}
        self.faulty = {card.node for card in self.cards if card.fault}
        self.faulty |= {name for name, gpus in self.nodes.items() if gpus.allocatable != gpus.capacity}
        self._cards_held = Counter(
            _identity(tenant, card) for card in self.cards for tenant in card.tenants if not tenant.desktop
        )
        self.pools = self._pools()
        self._pools_on: dict[str | None, dict[Pool, None]] = defaultdict(dict)
        for pool in self.pools:
            for card in pool.cards:
                self._pools_on[card.node][pool] = None

    def pools_on(self, node: str | None) -> list[Pool]:
        """With no node named, those of the machines that have no Kubernetes."""
        if node is None:
            return [pool for pool in self.pools if not pool.kubernetes]
        return list(self._pools_on.get(node, ()))

    def can_be_shared(self, card: Card) -> bool:
        """A whole NVIDIA card that is not shared yet, on a node with no sick one."""
        gpus = self.nodes.get(card.node or "")
        return card.parent is None and card.node not in self.faulty and (gpus is None or _plain(gpus))

    def reserves(self, namespace: str | None, name: str) -> float | None:
        """The part of a card that this pod's vLLM takes."""
        pod = self.pods.get((namespace or "", name))
        return _reserved(pod) if pod else None

    def _pools(self) -> list[Pool]:
        in_cluster = {*self.nodes, *(c.node for c in self.cards for t in c.tenants if t.kind == "Pod")}
        pools: dict[tuple[str, int | None, bool, str | None], Pool] = {}
        for card in self.cards:
            if card.fault:
                continue
            gpus, kubernetes = self.nodes.get(card.node or ""), card.node in in_cluster
            total_mib = card.memory_total_mib or (gpus.memory_mib if gpus else None)
            model, host = card.model or (gpus.model if gpus else ""), None if kubernetes else card.node
            # A total that is the sum of used and free memory differs a little from card to card.
            key = model, total_mib and round(total_mib / 1024), kubernetes, host
            pool = pools.get(key) or pools.setdefault(key, Pool(model, total_mib, kubernetes, host))
            pool.total_mib = total_mib and min(total_mib, pool.total_mib or total_mib)
            pool.cards.append(card)
            if load := self._load(card, total_mib):
                pool.loads.append(load)
        return list(pools.values())

    def _load(self, card: Card, total_mib: int | None) -> Load | None:
        tenants = [tenant for tenant in card.tenants if not tenant.desktop]
        owners = [tenant for tenant in tenants if tenant.kind != "process"]
        if not (named := owners or tenants):
            return None
        reserves = sum(self.reserves(t.namespace, t.name) or 0 for t in owners if t.kind == "Pod")
        sizes = activity.peak(card), sum(t.memory_mib or 0 for t in named), int(reserves * (total_mib or 0))
        return Load(
            name=" + ".join(map(_name, named)),
            card=card,
            mean=activity.mean(card),
            peak_mib=None if sizes[0] is None and not any(sizes) else max(size or 0 for size in sizes),
            vllm=bool(reserves) or any("vllm" in t.name.lower() for t in tenants if t.kind == "process"),
            movable=len(owners) <= 1
            and all(self._cards_held[_identity(tenant, card)] == 1 for tenant in named)
            and self.can_be_shared(card),
        )


def _plain(gpus: NodeGpus) -> bool:
    return gpus.sharing == "none" and gpus.mig in ("none", "mixed") and NVIDIA in gpus.capacity


def _reserved(pod: Pod) -> float | None:
    return sum(container.reserves_memory or 0 for container in pod.spec.containers) or None


def _identity(tenant: Tenant, card: Card) -> tuple[str | None, ...]:
    return tenant.kind, tenant.namespace, tenant.name, card.node


def _name(tenant: Tenant) -> str:
    if tenant.kind == "job":
        return f"job {tenant.name}"
    return f"{tenant.namespace}/{tenant.name}" if tenant.namespace else tenant.name
