"""The filters for PersistentVolumeClaims: whether they can be used at all, and from which nodes."""

from collections import defaultdict
from collections.abc import Iterator

from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.fit.blockers import Problem, UnusableVolume, VolumeElsewhere
from yourturn.doctor.kube.fit.index import Index, by_key, by_name, is_made_for, key_of, namespace_of
from yourturn.doctor.kube.fit.verdict import Verdict
from yourturn.doctor.kube.places import Node, StorageClass, Volume, VolumeClaim
from yourturn.doctor.kube.pods import NodeSelector, NodeTerm, Pod, Requirement
from yourturn.doctor.kube.quantities import amount
from yourturn.doctor.kube.selectors import selects

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BOUND = "pv.kubernetes.io/bind-completed"
_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")
# Each label that ties a volume to a place, and the one that a node may have in its stead.
_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


class Volumes:
    def __init__(self, index: Index, cluster: Cluster) -> None:
        self._index = index
        self._claims = by_key(cluster.volume_claims)
        self._volumes = by_name(cluster.volumes)
        self._classes = by_name(cluster.storage_classes)
        self._users = {(namespace_of(pod), name): pod for pod in index.bound for name in _claim_names(pod)}
        self._in_class: dict[str, list[Volume]] = defaultdict(list)
        for volume in sorted(cluster.volumes or (), key=_size):
            if not volume.metadata.deletion_timestamp:
                self._in_class[volume.spec.storage_class_name].append(volume)

    def check(self, pod: Pod, verdict: Verdict) -> None:
        waiting = []
        for claim in self._claims_of(pod, verdict):
            name, storage_class = claim.metadata.name, claim.spec.storage_class_name
            if "ReadWriteOncePod" in claim.spec.access_modes:
                self._check_sole_use(pod, claim, verdict)
            if claim.spec.volume_name and (
                claim.status.phase == "Bound" or _BOUND in claim.metadata.annotations
            ):
                self._check_bound(claim, verdict)
            elif claim.spec.volume_name or not storage_class:
                verdict.block_everywhere(UnusableVolume(name, "unbound", storage_class))
            elif self._classes is None:
                verdict.cannot_tell(
                    f"whether the claim {name} will bind, as StorageClasses could not be seen"
                )
            elif storage_class not in self._classes:
                verdict.block_everywhere(UnusableVolume(name, "no_class", storage_class))
            elif self._classes[storage_class].volume_binding_mode != "WaitForFirstConsumer":
                verdict.block_everywhere(UnusableVolume(name, "unbound", storage_class))
            else:
                waiting.append((claim, self._classes[storage_class]))
        taken: set[tuple[str, str]] = set()
        for claim, its_class in sorted(waiting, key=lambda pair: _request(pair[0])):
            self._block_outside(self._could_bind(claim, its_class, taken, verdict), claim, verdict)

    def _claims_of(self, pod: Pod, verdict: Verdict) -> Iterator[VolumeClaim]:
        ephemeral = [f"{pod.metadata.name}-{v.name}" for v in pod.spec.volumes if v.ephemeral is not None]
        for name in dict.fromkeys((*_claim_names(pod), *ephemeral)):
            if self._claims is None:
                verdict.cannot_tell(f"where the claim {name} can be used, as volume claims could not be seen")
            elif name in ephemeral and not pod.metadata.uid:
                verdict.cannot_tell("where an ephemeral volume can be made, as its claim comes with the pod")
            elif (claim := self._claims.get((namespace_of(pod), name))) is None:
                verdict.block_everywhere(UnusableVolume(name, "missing"))
            elif problem := _problem(claim, pod if name in ephemeral else None):
                verdict.block_everywhere(UnusableVolume(name, problem, claim.spec.storage_class_name))
            else:
                yield claim

    def _check_sole_use(self, pod: Pod, claim: VolumeClaim, verdict: Verdict) -> None:
        name, storage_class = claim.metadata.name, claim.spec.storage_class_name
        if user := self._users.get(key_of(claim)):
            verdict.block_everywhere(UnusableVolume(name, "in_use", storage_class, user))
            return
        verdict.block(
            (other.status.nominated_node_name, UnusableVolume(name, "in_use", storage_class, other))
            for other in self._index.nominated_before(pod)
            if namespace_of(other) == namespace_of(pod) and name in _claim_names(other)
        )

    def _check_bound(self, claim: VolumeClaim, verdict: Verdict) -> None:
        name = claim.metadata.name
        if self._volumes is None:
            verdict.cannot_tell(f"where the claim {name} can be used, as PersistentVolumes could not be seen")
        elif (volume := self._volumes.get(claim.spec.volume_name)) is None:
            verdict.block_everywhere(UnusableVolume(name, "lost", claim.spec.storage_class_name))
        else:
            reach = self._reach(volume)
            if not volume.metadata.labels.keys().isdisjoint(_ZONE_LABELS):
                groups = self._index.alike(_ZONE_LABELS)
                reach = reach & {name for node, names in groups if _in_zone(volume, node) for name in names}
            self._block_outside(reach, claim, verdict)

    def _could_bind(
        self, claim: VolumeClaim, storage_class: StorageClass, taken: set[tuple[str, str]], verdict: Verdict
    ) -> set[str]:
        """The nodes with a volume for the claim, or where one can be made. On each node the smallest that
        fits is `taken`, and so is lost to the pod's larger claims."""
        terms = [
            NodeTerm(
                match_expressions=[Requirement(key=r.key, operator="In", values=r.values) for r in needs]
            )
            for needs in (topology.match_label_expressions for topology in storage_class.allowed_topologies)
        ]
        allowed = self._index.reach(NodeSelector(node_selector_terms=terms) if terms else None)
        made = set() if storage_class.provisioner in _NO_PROVISIONER else allowed
        if selected := claim.metadata.annotations.get(_SELECTED_NODE):
            return made & {selected}
        if self._volumes is None and len(made) < len(self._index.nodes):
            what = f"which volumes suit the claim {claim.metadata.name}"
            verdict.cannot_tell(f"{what}, as PersistentVolumes could not be seen")
            return self._index.reach(None)
        volumes = [volume for volume in self._in_class[storage_class.metadata.name] if _holds(volume, claim)]
        reserved = [volume for volume in volumes if _is_reserved_for(volume, claim)]
        found: set[str] = set()
        for volume in reserved[:1] or [volume for volume in volumes if _is_on_offer(volume, claim)]:
            nodes = {
                name for name in self._reach(volume) - found if (name, volume.metadata.name) not in taken
            }
            taken.update((name, volume.metadata.name) for name in nodes)
            found |= nodes
        return found | made

    def _reach(self, volume: Volume) -> set[str]:
        affinity = volume.spec.node_affinity
        return self._index.reach(affinity.required if affinity else None)

    def _block_outside(self, reach: set[str], claim: VolumeClaim, verdict: Verdict) -> None:
        blocker = VolumeElsewhere(claim.metadata.name, claim.spec.volume_name or None)
        verdict.block((name, blocker) for name in self._index.nodes if name not in reach)


def _claim_names(pod: Pod) -> list[str]:
    return [v.persistent_volume_claim.claim_name for v in pod.spec.volumes if v.persistent_volume_claim]


def _problem(claim: VolumeClaim, owner: Pod | None) -> Problem | None:
    if claim.status.phase == "Lost":
        return "lost"
    if claim.metadata.deletion_timestamp:
        return "deleting"
    return "foreign" if owner and not is_made_for(claim, owner) else None


def _in_zone(volume: Volume, node: Node) -> bool:
    """A node with no zone or region at all is taken to be in a cluster of one zone."""
    labels = node.metadata.labels
    return labels.keys().isdisjoint(_ZONE_LABELS) or all(
        labels.get(key, labels.get(newer)) in volume.metadata.labels[key].split("__")
        for key, newer in _ZONE_LABELS.items()
        if key in volume.metadata.labels
    )


def _size(volume: Volume) -> int:
    return amount("storage", volume.spec.capacity.get("storage", 0))


def _request(claim: VolumeClaim) -> int:
    return amount("storage", claim.spec.resources.requests.get("storage", 0)) if claim.spec.resources else 0


def _holds(volume: Volume, claim: VolumeClaim) -> bool:
    return _size(volume) >= _request(claim) and volume.spec.volume_mode == claim.spec.volume_mode


def _is_reserved_for(volume: Volume, claim: VolumeClaim) -> bool:
    to = volume.spec.claim_ref
    return to is not None and (to.namespace, to.name) == key_of(claim) and to.uid in ("", claim.metadata.uid)


def _is_on_offer(volume: Volume, claim: VolumeClaim) -> bool:
    return (
        volume.spec.claim_ref is None
        and volume.status.phase == "Available"
        and set(claim.spec.access_modes) <= set(volume.spec.access_modes)
        and (claim.spec.selector is None or selects(claim.spec.selector, volume.metadata.labels))
    )
