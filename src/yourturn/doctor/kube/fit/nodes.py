"""The filters that read only the node: cordons, taints, its name and its labels."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from yourturn.doctor.kube.fit.blockers import (
    Blocker,
    Cordoned,
    OtherNode,
    Untolerated,
    WrongLabel,
    WrongNodeAffinity,
)
from yourturn.doctor.kube.fit.index import Index
from yourturn.doctor.kube.fit.verdict import Found, Verdict
from yourturn.doctor.kube.places import Node, Taint
from yourturn.doctor.kube.pods import Pod
from yourturn.doctor.kube.selectors import labels_read_by, selects_node, tolerates, unmet, untolerated

CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeFilters:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._cordoned = [name for name, node in index.nodes.items() if node.spec.unschedulable]
        self._tainted: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for name, node in index.nodes.items():
            for taint in node.spec.taints:
                self._tainted[taint.key, taint.value, taint.effect].append(name)
        self._mislabelled: dict[bytes, Found] = {}

    def check(self, pod: Pod, verdict: Verdict) -> None:
        if not tolerates(pod.spec.tolerations, CORDON):
            verdict.block((name, Cordoned()) for name in self._cordoned)
        if wanted := pod.spec.node_name:
            verdict.block((name, OtherNode(wanted)) for name in self._index.nodes if name != wanted)
        verdict.block(
            (name, blocker)
            for name, blocker in self.tainted(pod)
            if not (blocker.taint == CORDON and self._index.nodes[name].spec.unschedulable)
        )
        verdict.block(self.mislabelled(pod))

    def tainted(self, pod: Pod) -> list[tuple[str, Untolerated]]:
        taints = (Taint(key=key, value=value, effect=effect) for key, value, effect in self._tainted)
        blockers = map(Untolerated, untolerated(taints, pod.spec.tolerations))
        return [(n, b) for b in blockers for n in self._tainted[b.taint.key, b.taint.value, b.taint.effect]]

    def mislabelled(self, pod: Pod) -> Found:
        pairs, affinity = pod.spec.node_selector, pod.spec.affinity
        required = affinity.node_affinity.required if affinity and affinity.node_affinity else None

        def check(node: Node) -> Iterator[Blocker]:
            for key, wanted in pairs.items():
                if (found := node.metadata.labels.get(key)) != wanted:
                    yield WrongLabel(key, wanted, found)
            if required and not selects_node(required, node):
                misses = filter(None, (unmet(term, node) for term in required.node_selector_terms))
                yield WrongNodeAffinity(min(misses, key=len, default=[]))

        question = msgspec.json.encode((pairs, required))
        if question not in self._mislabelled:
            keys = {*pairs, *(labels_read_by(required) if required else ())}
            groups = self._index.alike(keys)
            self._mislabelled[question] = [
                (n, b) for node, names in groups for b in check(node) for n in names
            ]
        return self._mislabelled[question]
