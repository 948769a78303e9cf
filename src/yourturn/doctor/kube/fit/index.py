"""A cluster's nodes and pods, arranged for the filters' questions."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.fit.blockers import Blocker
from yourturn.doctor.kube.fit.verdict import Found
from yourturn.doctor.kube.places import Node
from yourturn.doctor.kube.pods import LabelSelector, Object, Pod
from yourturn.doctor.kube.requests import holds_resources, is_finished
from yourturn.doctor.kube.selectors import requirements

T = TypeVar("T", bound=Object)


def namespace_of(item: Object) -> str:
    return item.metadata.namespace or "default"


def key_of(item: Object) -> tuple[str, str]:
    return namespace_of(item), item.metadata.name


def by_name(items: Iterable[T] | None) -> dict[str, T] | None:
    return None if items is None else {item.metadata.name: item for item in items}


def by_key(items: Iterable[T] | None) -> dict[tuple[str, str], T] | None:
    return None if items is None else {key_of(item): item for item in items}


class Index:
    def __init__(self, cluster: Cluster) -> None:
        self.nodes = by_name(cluster.nodes) or {}
        self.bound = [p for p in cluster.pods or () if holds_resources(p) and p.spec.node_name in self.nodes]
        self.pods_on: dict[str, list[Pod]] = {name: [] for name in self.nodes}
        self._nominated = [
            pod
            for pod in cluster.pods or ()
            if pod.status.nominated_node_name in self.nodes and not (pod.spec.node_name or is_finished(pod))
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
        self._alike: dict[frozenset[str], list[list[str]]] = {}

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
        barred = []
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
        return self.nodes[node].metadata.labels.get(key)

    def domains(self, key: str) -> dict[str, list[str]]:
        """The nodes that have each value of a label."""
        if key not in self._domains:
            domains = self._domains[key] = {}
            for name, node in self.nodes.items():
                if key in node.metadata.labels:
                    domains.setdefault(node.metadata.labels[key], []).append(name)
        return self._domains[key]

    def judge(self, keys: Iterable[str], check: Callable[[Node], Iterable[Blocker]]) -> Found:
        """Run a check that reads only these labels, once for all the nodes that agree on them."""
        read = frozenset(keys)
        if read not in self._alike:
            groups = defaultdict(list)
            for name, node in self.nodes.items():
                labels = node.metadata.labels
                groups[tuple(name if key == "metadata.name" else labels.get(key) for key in read)].append(
                    name
                )
            self._alike[read] = list(groups.values())
        return [(n, b) for names in self._alike[read] for b in check(self.nodes[names[0]]) for n in names]


def _union(sets: list[set[int]]) -> set[int]:
    return sets[0] if len(sets) == 1 else set().union(*sets)
