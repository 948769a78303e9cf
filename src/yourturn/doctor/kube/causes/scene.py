"""What every diagnosis looks at, worked out once for a snapshot."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property

from msgspec.structs import replace

from yourturn.doctor.activity import Use
from yourturn.doctor.kube.causes.family import Family, Ref
from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.fit import Placement
from yourturn.doctor.kube.gpus import NVIDIA, gpu_requests, node_gpus
from yourturn.doctor.kube.pods import Pod
from yourturn.doctor.kube.requests import effective_requests, holds_resources
from yourturn.doctor.report import Holder
from yourturn.types.units import counted

BUSY_PERCENT = 60
_SERVICES = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")


@dataclass(frozen=True, slots=True)
class Holding:
    pod: Pod
    owner: Ref | None
    holder: Holder
    idle: bool | None
    ends: bool | None  # By itself, some time.

    @property
    def name(self) -> str:
        return f"{self.holder.namespace}/{self.holder.name}"


@dataclass(frozen=True, slots=True)
class Tenancy:
    """Who has one resource of one node, summed up once for all the pods that wait for it."""

    holdings: list[Holding]
    idle: list[Holding]
    busy: bool
    ending: int
    maybe_ending: int


class Scene:
    def __init__(self, cluster: Cluster, use: Use) -> None:
        self.cluster = cluster
        self.use = use
        self.family = Family(cluster)
        self.placement = Placement(cluster)
        self.gpus = {name: gpus for name, node in self.placement.nodes.items() if (gpus := node_gpus(node))}
        self.schedulers = {pod.spec.scheduler_name for pod in cluster.pods or [] if pod.spec.node_name}
        self.tenancy = cache(self._tenancy)
        self._homes: dict[Ref, list[str]] = {}

    @cached_property
    def gpu_pods(self) -> dict[str, list[Pod]]:
        """By namespace, the pods that hold GPUs."""
        found = defaultdict(list)
        for pod in self.cluster.pods or []:
            if holds_resources(pod) and gpu_wish(pod)[1]:
                found[pod.metadata.namespace].append(pod)
        return found

    def holding(self, pod: Pod, gpus: int) -> Holding:
        meta, owner = pod.metadata, self.family.owner(pod)
        usage = self.use.of_pod(meta.namespace, meta.name)
        holder = Holder(
            kind="Pod",
            namespace=meta.namespace,
            name=meta.name,
            node=pod.spec.node_name,
            gpus=gpus,
            utilization=usage.utilization,
            memory_used_mib=usage.memory_used_mib,
        )
        kind = owner.kind if owner else ""
        if meta.deletion_timestamp or pod.spec.active_deadline_seconds or kind.endswith("Job"):
            return Holding(pod, owner, holder, usage.idle, ends=True)
        return Holding(pod, owner, holder, usage.idle, ends=False if kind in _SERVICES else None)

    def homes(self, pod: Pod) -> list[str]:
        """The nodes where a copy of a running pod would fit."""
        ref = Ref.to("Pod", pod)
        if ref not in self._homes:
            self._homes[ref] = self.placement.verdict(replace(pod, spec=replace(pod.spec, node_name=""))).fits
        return self._homes[ref]

    def holdings(self, node: str, resource: str) -> list[Holding]:
        return self.tenancy(node, resource).holdings

    def _tenancy(self, node: str, resource: str) -> Tenancy:
        counts = ((pod, effective_requests(pod).get(resource, 0)) for pod in self.placement.pods_on(node))
        found = [self.holding(pod, count) for pod, count in counts if count]
        return Tenancy(
            holdings=found,
            idle=[holding for holding in found if holding.idle],
            busy=all((holding.holder.utilization or 0) >= BUSY_PERCENT for holding in found),
            ending=sum(holding.holder.gpus for holding in found if holding.ends),
            maybe_ending=sum(holding.holder.gpus for holding in found if holding.ends is not False),
        )


def gpu_wish(pod: Pod) -> tuple[str | None, int]:
    return next(iter(gpu_requests(effective_requests(pod)).items()), (None, 0))


def wants_gpu(pod: Pod) -> bool:
    return bool(pod.spec.resource_claims or gpu_wish(pod)[1])


def show_gpus(count: int, resource: str) -> str:
    return counted(count, "GPU") if resource == NVIDIA else f"{count:,} {resource}"
