"""Matching measured cards with the cluster's nodes and pods, where a source did not name them."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from yourturn.doctor.cards import Card, Tenant
from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.gpus import gpu_requests, is_gpu, mig_profile, node_gpus
from yourturn.doctor.kube.pods import Pod
from yourturn.doctor.kube.requests import effective_requests, holds_resources
from yourturn.doctor.snapshot import Snapshot


class Grant(NamedTuple):
    """What a pod holds. It has no amounts where its cards come through a claim."""

    pod: Pod
    amounts: dict[str, int]

    @property
    def tenant(self) -> Tenant:
        return Tenant(kind="Pod", name=self.pod.metadata.name, namespace=self.pod.metadata.namespace)


class Holdings:
    """`cards` are the snapshot's, with the nodes and pods that follow for certain from the cluster."""

    def __init__(self, snapshot: Snapshot) -> None:
        cluster = snapshot.cluster or Cluster()
        self.sees_pods = cluster.pods is not None
        self.nodes = {node.metadata.name: gpus for node in cluster.nodes or [] if (gpus := node_gpus(node))}
        self.pods = {(pod.metadata.namespace, pod.metadata.name): pod for pod in cluster.pods or []}
        self._bound: dict[str | None, list[Pod]] = defaultdict(list)
        for pod in filter(holds_resources, self.pods.values()):
            self._bound[pod.spec.node_name].append(pod)
        slices = (each.spec for each in cluster.resource_slices or [])
        self._with_dra = {str(spec.get("nodeName")) for spec in slices if "gpu" in str(spec.get("driver"))}
        self._grants: dict[str | None, list[Grant]] = {}
        by_node: dict[str | None, list[Card]] = defaultdict(list)
        names = self._node_names(snapshot.cards)
        for card in snapshot.cards:
            node = names.get(card.node, card.node)
            by_node[node].append(card if node == card.node else replace(card, node=node))
        self.cards = [card for node, cards in by_node.items() for card in self._with_pods(node, cards)]

    def pod(self, tenant: Tenant) -> Pod | None:
        return self.pods.get((tenant.namespace or "", tenant.name)) if tenant.kind == "Pod" else None

    def grants(self, node: str | None) -> list[Grant]:
        if node not in self._grants:
            pods = filter(_asks_for_cards, self._bound.get(node, []))
            grants = (Grant(pod, gpu_requests(effective_requests(pod))) for pod in pods)
            self._grants[node] = [
                grant for grant in grants if grant.amounts or grant.pod.spec.resource_claims
            ]
        return self._grants[node]

    def serves_claims(self, node: str) -> bool:
        """Whether a DRA driver offers its cards, which then need no device plugin."""
        return node in self._with_dra or any(not grant.amounts for grant in self.grants(node))

    def _node_names(self, cards: list[Card]) -> dict[str | None, str]:
        """An exporter may give its own pod's name for the node's, and nvidia-smi gives none."""
        names: dict[str | None, str] = {}
        if hosts := {card.node for card in cards if card.node and card.node not in self.nodes}:
            names |= {node.partition(".")[0]: node for node in self.nodes}
            names |= {name: pod.spec.node_name for (_, name), pod in self.pods.items() if name in hosts}
            for card in cards:
                if card.node in hosts and (pod := next(filter(None, map(self.pod, card.tenants)), None)):
                    names[card.node] = pod.spec.node_name
        if len(self.nodes) == 1 and all(card.node is None for card in cards):
            [(name, gpus)] = self.nodes.items()
            if gpus.cards == sum(not card.mig for card in cards):
                names[None] = name
        return {host: node for host, node in names.items() if node and host not in self.nodes}

    def _with_pods(self, node: str | None, cards: list[Card]) -> list[Card]:
        gpus = self.nodes.get(node or "")
        if not gpus or any(card.parent or t.kind == "Pod" for card in cards for t in card.tenants):
            return cards
        grants = [grant for grant in self.grants(node) if not any(map(mig_profile, grant.amounts))]
        takes_all = len(grants) == 1 and grants[0].amounts == gpus.capacity
        if not (takes_all or gpus.cards == len(cards) == 1):
            return cards
        pods = [grant.tenant for grant in grants if grant.amounts]
        # The processes on such a card are those pods' own.
        return [replace(card, tenants=pods) for card in cards] if pods else cards


def _asks_for_cards(pod: Pod) -> bool:
    wishes = (each.resources for each in (*pod.spec.containers, *pod.spec.init_containers) if each.resources)
    return bool(pod.spec.resource_claims) or any(
        is_gpu(resource) for wish in wishes for resource in (*wish.limits, *wish.requests)
    )
