"""Which controller is behind a pod, which pods a controller has, and what was last said of each."""

from collections import defaultdict
from typing import NamedTuple

from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.owners import Controller, Event, KueueWorkload
from yourturn.doctor.kube.pods import Object, Pod


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str

    @classmethod
    def to(cls, kind: str, thing: Object) -> "Ref":
        return cls(kind, thing.metadata.namespace, thing.metadata.name)

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


def parent(thing: Object) -> Ref | None:
    for owner in thing.metadata.owner_references:
        if owner.controller:
            return Ref(owner.kind, thing.metadata.namespace, owner.name)
    return None


def alive(pod: Pod) -> bool:
    return pod.status.phase not in ("Succeeded", "Failed") and not pod.metadata.deletion_timestamp


class Family:
    def __init__(self, cluster: Cluster) -> None:
        kinds = {
            "Job": cluster.jobs,
            "Deployment": cluster.deployments,
            "ReplicaSet": cluster.replica_sets,
            "StatefulSet": cluster.stateful_sets,
            "DaemonSet": cluster.daemon_sets,
        }
        self.controllers: dict[Ref, Controller] = {
            Ref.to(kind, controller): controller
            for kind, found in kinds.items()
            for controller in found or []
        }
        self._pods: dict[Ref, list[Pod]] = defaultdict(list)
        for pod in filter(alive, cluster.pods or []):
            for ref in {parent(pod), self.owner(pod)}:
                if ref:
                    self._pods[ref].append(pod)
        self._events: dict[tuple[Ref, str], Event] = {}
        for event in sorted(cluster.events or [], key=lambda e: e.last_timestamp or e.event_time or ""):
            about = event.involved_object
            self._events[Ref(about.kind, about.namespace, about.name), event.reason] = event
        self._kueue = {
            Ref(owner.kind, workload.metadata.namespace, owner.name): workload
            for workload in cluster.kueue_workloads or []
            for owner in workload.metadata.owner_references
        }

    def owner(self, pod: Pod) -> Ref | None:
        """The controller that people edit: a Deployment, not its ReplicaSet."""
        ref = parent(pod)
        if ref is None or ref.kind != "ReplicaSet":
            return ref
        if ref in self.controllers:
            return parent(self.controllers[ref]) or ref
        stem, _, revision = ref.name.rpartition("-")
        is_deployed = revision == pod.metadata.labels.get("pod-template-hash")
        return Ref("Deployment", ref.namespace, stem) if is_deployed else ref

    def pods(self, ref: Ref) -> list[Pod]:
        """Those that have not ended and are not being deleted."""
        return self._pods.get(ref, [])

    def kueue(self, ref: Ref) -> KueueWorkload | None:
        return self._kueue.get(ref)

    def last_said(self, kind: str, thing: Object, reason: str) -> str | None:
        event = self._events.get((Ref.to(kind, thing), reason))
        # An event outlives its object, whose name may have been used again.
        return event.message if event and event.involved_object.uid in ("", thing.metadata.uid) else None

    def scheduler_says(self, pod: Pod) -> str | None:
        said = (c.message for c in pod.status.conditions if c.type == "PodScheduled" and c.status == "False")
        return next(said, None) or self.last_said("Pod", pod, "FailedScheduling")
