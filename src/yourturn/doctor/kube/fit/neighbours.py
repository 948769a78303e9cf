"""Pod affinity, and anti-affinity in both directions."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from yourturn.doctor.kube.fit.blockers import NoCompanion, Repelled
from yourturn.doctor.kube.fit.index import Index, by_name, namespace_of
from yourturn.doctor.kube.fit.verdict import Verdict
from yourturn.doctor.kube.pods import Object, Pod, PodAffinity, PodTerm
from yourturn.doctor.kube.selectors import narrowed, requirements, selects

_NAME_LABEL = "kubernetes.io/metadata.name"


class Neighbours:
    def __init__(self, index: Index, namespaces: list[Object] | None) -> None:
        self._index = index
        self._namespaces = by_name(namespaces) or {}
        owners: dict[bytes, tuple[PodTerm, list[Pod]]] = {}
        for pod in index.bound:
            for term in _repulsions(pod):
                owners.setdefault(msgspec.json.encode(term), (term, []))[1].append(pod)
        # Each term is filed under one label that a pod must have to match it, if there is such a label.
        self._guards: dict[tuple[str, str] | None, list[tuple[PodTerm, list[Pod]]]] = defaultdict(list)
        for term, pods in owners.values():
            needs = requirements(term.label_selector) if term.label_selector else []
            labels = next(([(r.key, v) for v in set(r.values)] for r in needs if r.operator == "In"), [])
            for label in labels or (None,):
                self._guards[label].append((term, pods))
        self._occupied: dict[bytes, dict[str, Pod]] = {}

    def check(self, pod: Pod, verdict: Verdict) -> None:
        self._check_affinity(pod, verdict)
        repulsions = [term for term in _repulsions(pod) if self._can_judge(term, verdict)]
        for term in repulsions:
            verdict.block(self._repel(term, self._domains_with([term], term.topology_key), theirs=False))
        guarded = [
            found
            for label in (None, *pod.metadata.labels.items())
            for term, owners in self._guards.get(label, ())
            if self._matches(term, pod, verdict)
            for found in self._repel(term, self._by_domain(owners, term.topology_key), theirs=True)
        ]
        verdict.block(guarded)
        # Otherwise the scheduler skips this filter, and with it the terms of nominated pods.
        if guarded or repulsions or _attractions(pod):
            self._check_nominated(pod, repulsions, verdict)

    def _check_nominated(self, pod: Pod, repulsions: list[PodTerm], verdict: Verdict) -> None:
        """A nominated pod counts only against the very node that it was promised."""
        for other in self._index.nominated_before(pod):
            node = other.status.nominated_node_name
            clashes = [Repelled(t, other, False) for t in repulsions if self._matches(t, other, verdict)]
            clashes += [
                Repelled(t, other, True) for t in _repulsions(other) if self._matches(t, pod, verdict)
            ]
            verdict.block(
                (node, c) for c in clashes if self._index.label(node, c.term.topology_key) is not None
            )

    def _check_affinity(self, pod: Pod, verdict: Verdict) -> None:
        """A companion must match every term. The first pod of a group that selects itself needs none."""
        terms = _attractions(pod)
        if not terms or not self._index.sees_pods or not all(self._can_judge(t, verdict) for t in terms):
            return
        homes = [self._domains_with(terms, term.topology_key) for term in terms]
        is_first = not any(homes) and all(self._matches(term, pod, verdict) for term in terms)
        for term, home in zip(terms, homes, strict=True):
            domains, blocker = self._index.domains(term.topology_key), NoCompanion(term)
            allowed = {name for domain in (domains if is_first else home) for name in domains[domain]}
            verdict.block((name, blocker) for name in self._index.nodes if name not in allowed)

    def _repel(self, term: PodTerm, pods: dict[str, Pod], *, theirs: bool) -> Iterator[tuple[str, Repelled]]:
        domains = self._index.domains(term.topology_key)
        for domain, pod in pods.items():
            blocker = Repelled(term, pod, theirs)
            for name in domains[domain]:
                yield name, blocker

    def _domains_with(self, terms: list[PodTerm], key: str) -> dict[str, Pod]:
        """One pod that matches all of the terms, for each value of the label that has any."""
        question = msgspec.json.encode((terms, key))
        if question not in self._occupied:
            index = self._index
            found = [
                index.select(t.label_selector, [n for n in index.namespaces if self._covers(t, n)])
                for t in terms
            ]
            pods = [index.bound[place] for place in sorted(set.intersection(*found))]
            self._occupied[question] = self._by_domain(pods, key)
        return self._occupied[question]

    def _by_domain(self, pods: list[Pod], key: str) -> dict[str, Pod]:
        on_node = {pod.spec.node_name: pod for pod in pods}
        return {at: pod for node, pod in on_node.items() if (at := self._index.label(node, key)) is not None}

    def _matches(self, term: PodTerm, pod: Pod, verdict: Verdict) -> bool:
        return (
            selects(term.label_selector, pod.metadata.labels)
            and self._can_judge(term, verdict)
            and self._covers(term, namespace_of(pod))
        )

    def _covers(self, term: PodTerm, namespace: str) -> bool:
        if namespace in term.namespaces or term.namespace_selector is None:
            return namespace in term.namespaces
        labels = self._namespaces[namespace].metadata.labels if namespace in self._namespaces else {}
        return selects(term.namespace_selector, labels | {_NAME_LABEL: namespace})

    def _can_judge(self, term: PodTerm, verdict: Verdict) -> bool:
        needs = requirements(term.namespace_selector) if term.namespace_selector else []
        if self._namespaces or all(requirement.key == _NAME_LABEL for requirement in needs):
            return True
        verdict.cannot_tell("which pods an affinity term selects, as namespaces could not be seen")
        return False


def _attractions(pod: Pod) -> list[PodTerm]:
    return _terms(pod, pod.spec.affinity.pod_affinity if pod.spec.affinity else None)


def _repulsions(pod: Pod) -> list[PodTerm]:
    return _terms(pod, pod.spec.affinity.pod_anti_affinity if pod.spec.affinity else None)


def _terms(pod: Pod, affinity: PodAffinity | None) -> list[PodTerm]:
    """The required terms, with what they take from their own pod filled in."""
    if affinity is None:
        return []
    return [
        PodTerm(
            topology_key=term.topology_key,
            label_selector=narrowed(
                term.label_selector, pod.metadata.labels, term.match_label_keys, term.mismatch_label_keys
            ),
            namespaces=term.namespaces or ([] if term.namespace_selector else [namespace_of(pod)]),
            namespace_selector=term.namespace_selector,
        )
        for term in affinity.required
    ]
