"""Topology spread constraints."""

from collections import Counter

import msgspec

from yourturn.doctor.kube.fit.blockers import Skewed
from yourturn.doctor.kube.fit.index import Index, namespace_of
from yourturn.doctor.kube.fit.nodes import NodeFilters
from yourturn.doctor.kube.fit.verdict import Verdict
from yourturn.doctor.kube.pods import LabelSelector, Pod, Spread
from yourturn.doctor.kube.selectors import narrowed, selects


class Spreading:
    def __init__(self, index: Index, node_filters: NodeFilters) -> None:
        self._index = index
        self._node_filters = node_filters
        self._peers: dict[bytes, Counter[str]] = {}

    def check(self, pod: Pod, verdict: Verdict) -> None:
        constraints = [
            c for c in pod.spec.topology_spread_constraints if c.when_unsatisfiable != "ScheduleAnyway"
        ]
        # A node that lacks any constraint's label is counted for none of them.
        unlabelled = {name for c in constraints for name in self._index.lacking(c.topology_key)}
        for constraint in constraints:
            left_out = set(unlabelled)
            if constraint.node_affinity_policy != "Ignore":
                left_out.update(name for name, _ in self._node_filters.mislabelled(pod))
            if constraint.node_taints_policy == "Honor":
                left_out.update(name for name, _ in self._node_filters.tainted(pod))
            self._check(pod, constraint, left_out, verdict)

    def _check(self, pod: Pod, constraint: Spread, left_out: set[str], verdict: Verdict) -> None:
        index, key, labels = self._index, constraint.topology_key, pod.metadata.labels
        selector = narrowed(constraint.label_selector, labels, constraint.match_label_keys)
        domain_of = index.values(key)
        counts = {domain: 0 for name, domain in domain_of.items() if name not in left_out}
        for name, count in self._peers_on(selector, namespace_of(pod)).items():
            if name not in left_out:
                counts[domain_of[name]] += count
        promised = Counter(
            other.status.nominated_node_name
            for other in index.nominated_before(pod)
            if namespace_of(other) == namespace_of(pod) and selects(selector, other.metadata.labels)
        )

        def fewest(counts: dict[str, int]) -> int:
            return min(counts.values()) if len(counts) >= (constraint.min_domains or 1) else 0

        itself, floor = selects(selector, labels), fewest(counts)
        for name, domain in domain_of.items():
            skew = counts.get(domain, 0) + itself - floor
            if name in promised and name not in left_out:
                count = counts[domain] + promised[name]
                skew = max(skew, count + itself - fewest(counts | {domain: count}))
            if skew > constraint.max_skew:
                verdict.nodes[name].append(Skewed(constraint, skew))
        verdict.block((name, Skewed(constraint, None)) for name in index.lacking(key))

    def _peers_on(self, selector: LabelSelector | None, namespace: str) -> Counter[str]:
        """Here alone, the scheduler skips terminating pods, and counts none for an empty selector."""
        question = msgspec.json.encode((selector, namespace))
        if question not in self._peers:
            places = () if selector == LabelSelector() else self._index.select(selector, [namespace])
            pods = (self._index.bound[place] for place in places)
            self._peers[question] = Counter(
                p.spec.node_name for p in pods if not p.metadata.deletion_timestamp
            )
        return self._peers[question]
