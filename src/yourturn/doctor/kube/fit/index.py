"""A cluster's nodes and pods, arranged for the filters' questions."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.places import Node, ResourceClaim
from yourturn.doctor.kube.pods import LabelSelector, NodeSelector, NodeTerm, Object, Pod, Requirement
from yourturn.doctor.kube.requests import holds_resources, is_finished
from yourturn.doctor.kube.selectors import labels_read_by, requirements, selects_node

T = TypeVar("T", bound=Object)


def namespace_of(item: Object) -> str:
    return item.metadata.namespace or "default"


def key_of(item: Object) -> tuple[str, str]:
    return namespace_of(item), item.metadata.name


def is_made_for(item: Object, pod: Pod) -> bool:
    """A manifest with no uids is given the benefit of the doubt."""
    owners = item.metadata.owner_references
    return not pod.metadata.uid or any(owner.controller and owner.uid == pod.metadata.uid for owner in owners)


def by_name(items: Iterable[T] | None) -> dict[str, T] | None:
    return None if items is None else {item.metadata.name: item for item in items}


def by_key(items: Iterable[T] | None) -> dict[tuple[str, str], T] | None:
    return None if items is None else {key_of(item): item for item in items}


class Index:
    def __init__(self, cluster: Cluster) -> None:
        self.sees_pods = cluster.pods is not None
        self.nodes = by_name(cluster.nodes) or {}
        self.bound = [p for p in cluster.pods or () if holds_resources(p) and p.spec.node_name in self.nodes]
        self.pods_on: dict[str, list[Pod]] = {name: [] for name in self.nodes}
        claims = by_key(cluster.resource_claims)
        self._nominated = [
            pod
            for pod in cluster.pods or ()
            if pod.status.nominated_node_name in self.nodes and _is_queued(pod, claims)
        ]
        # Sets of places in `bound`.
        self._in_namespace: dict[str, set[int]] = defaultdict(set)
        self._labelled: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for place, pod in enumerate(self.bound):
            self.pods_on[pod.spec.node_name].append(pod)
            self._in_namespace[namespace_of(pod)].add(place)
            for key, value in pod.metadata.labels.items():
                self._labelled[key][value].add(place)
        self._domains: dict[str, dict[str, list[str]]] = {}
        self._values: dict[str, dict[str, str]] = {}
        self._alike: dict[frozenset[str], list[tuple[Node, list[str]]]] = {}
        self._reaches: dict[bytes, set[str]] = {}

    @property
    def namespaces(self) -> Iterable[str]:
        return self._in_namespace

    def nominated_before(self, pod: Pod) -> list[Pod]:
        """Pods that were promised a node by preemption, and that this one may not overtake there."""
        priority, key = pod.spec.priority, key_of(pod)
        return [
            other for other in self._nominated if other.spec.priority >= priority and key_of(other) != key
        ]

    def select(self, selector: LabelSelector | None, namespaces: Iterable[str]) -> set[int]:
        """The places in `bound` of the pods that match."""
        if selector is None:
            return set()
        needed = [_union([self._in_namespace[name] for name in namespaces if name in self._in_namespace])]
        barred: list[set[int]] = []
        for requirement in requirements(selector):
            values = self._labelled.get(requirement.key, {})
            named = requirement.values if requirement.operator in ("In", "NotIn") else values
            places = _union([values[value] for value in named if value in values])
            (barred if requirement.operator in ("NotIn", "DoesNotExist") else needed).append(places)
        found = set.intersection(*sorted(needed, key=len))
        for places in barred:
            found = found - places
        return found

    def label(self, node: str, key: str) -> str | None:
        return self.values(key).get(node)

    def values(self, key: str) -> dict[str, str]:
        """A label's value, on each node that has it."""
        if key not in self._values:
            nodes = self.nodes.items()
            self._values[key] = {
                n: node.metadata.labels[key] for n, node in nodes if key in node.metadata.labels
            }
        return self._values[key]

    def lacking(self, key: str) -> set[str]:
        return self.nodes.keys() - self.values(key).keys()

    def domains(self, key: str) -> dict[str, list[str]]:
        """The nodes that have each value of a label."""
        if key not in self._domains:
            domains = self._domains[key] = {}
            for name, value in self.values(key).items():
                domains.setdefault(value, []).append(name)
        return self._domains[key]

    def alike(self, keys: Iterable[str]) -> list[tuple[Node, list[str]]]:
        """Groups of nodes that agree on these labels, each with one node to judge for all."""
        read = frozenset(keys)
        if read not in self._alike:
            groups: dict[tuple[str | None, ...], tuple[Node, list[str]]] = {}
            for name, node in self.nodes.items():
                values = tuple(name if key == "metadata.name" else self.label(name, key) for key in read)
                groups.setdefault(values, (node, []))[1].append(name)
            self._alike[read] = list(groups.values())
        return self._alike[read]

    def reach(self, selector: NodeSelector | None) -> set[str]:
        """The nodes that a volume's or a device's selector allows: with none, all. The set is shared."""
        question = msgspec.json.encode(selector)
        if question not in self._reaches:
            self._reaches[question] = set(self.nodes) if selector is None else self._reach(selector)
        return self._reaches[question]

    def _reach(self, selector: NodeSelector) -> set[str]:
        match selector.node_selector_terms:
            case [NodeTerm(match_expressions=[Requirement(operator="In") as only], match_fields=[])]:
                # The usual form, and there may be a local volume like this for every node.
                return {name for value in only.values for name in self.domains(only.key).get(value, ())}
        groups = self.alike(labels_read_by(selector))
        return {name for node, names in groups if selects_node(selector, node) for name in names}


def _is_queued(pod: Pod, claims: dict[tuple[str, str], ResourceClaim] | None) -> bool:
    """A nomination holds only for a pod in the scheduler's queue, so not with a gate or a missing claim."""
    named = (c.resource_claim_name for c in pod.spec.resource_claims + pod.status.resource_claim_statuses)
    lacks_claim = claims is not None and any(n and (namespace_of(pod), n) not in claims for n in named)
    return not (pod.spec.node_name or is_finished(pod) or pod.spec.scheduling_gates or lacks_claim)


def _union(sets: list[set[int]]) -> set[int]:
    return sets[0] if len(sets) == 1 else set().union(*sets)
