"""How far each node is from taking a pod. The nearest node gives the main cause.

A node that the pod may use and that is merely full is nearer than a free one that an operator has fenced
off, and any node that the pod selects is nearer than one that it does not.
"""

from dataclasses import dataclass, field

from yourturn.doctor.kube.causes.scene import Scene
from yourturn.doctor.kube.fit import blockers as b
from yourturn.doctor.kube.gpus import SHARED, NodeGpus, is_gpu, mig_profile
from yourturn.doctor.report import Blocked, Cause

CROWDED = 2  # A card is free, and other pods are in the way of it.
UNHEALTHY = 7
HELD = 8
FENCED = 40  # From here on, no pod's ending opens the node.
CORDONED = 45
NEVER_ENOUGH = 100
NO_PLUGIN = 120
TOO_SMALL = 150
OTHER_NAME = 200
UNLIKELY_PLUGIN = 300  # With its plugin back, the node might still not serve.
UNSELECTED = 1_000
NO_GPU = 10_000

_BY_KIND: dict[type[b.Blocker], int] = {
    b.PortTaken: CROWDED,
    b.Repelled: CROWDED,
    b.VolumeElsewhere: CROWDED,
    b.Untolerated: FENCED,
    b.Cordoned: CORDONED,
}
_NODES_NAMED = 5
_WRONG_CARDS = (TOO_SMALL, OTHER_NAME)

_Met = tuple[int, object, Cause, b.Blocker]  # Its weight, and a key for those that are told together.


@dataclass(slots=True)
class Survey:
    distances: dict[str, int] = field(default_factory=dict)
    only_full: list[str] = field(default_factory=list)  # Nodes that would serve if they were empty.
    blocked: list[Blocked] = field(default_factory=list)


def weigh(blocker: b.Blocker, gpus: NodeGpus | None) -> tuple[int, Cause]:
    if isinstance(blocker, b.Short):
        if is_gpu(blocker.resource):
            return _weigh_gpus(blocker, gpus)
        return CROWDED if blocker.wanted <= blocker.allocatable else NEVER_ENOUGH, Cause.OTHER_RESOURCE
    if isinstance(blocker, b.ShortOfDevices):
        if not blocker.in_class:
            return NO_PLUGIN if gpus else NO_GPU, Cause.DEVICE_PLUGIN_MISSING
        if not blocker.matching:
            return OTHER_NAME, Cause.WRONG_RESOURCE
        return (TOO_SMALL, Cause.TOO_LARGE) if blocker.matching < blocker.wanted else (HELD, blocker.cause)
    if isinstance(blocker, b.Skewed) and blocker.skew is not None:
        return CROWDED, blocker.cause
    return _BY_KIND.get(type(blocker), UNSELECTED), blocker.cause


def _weigh_gpus(short: b.Short, gpus: NodeGpus | None) -> tuple[int, Cause]:
    if gpus is None:
        return NO_GPU, Cause.DEVICE_PLUGIN_MISSING
    if not gpus.capacity:
        whole = short.resource != SHARED and not mig_profile(short.resource)
        likely = whole and short.wanted <= (gpus.cards or 1) * gpus.replicas
        return NO_PLUGIN if likely else UNLIKELY_PLUGIN, Cause.DEVICE_PLUGIN_MISSING
    capacity = gpus.capacity.get(short.resource, 0)
    if not capacity:
        return OTHER_NAME, Cause.WRONG_RESOURCE
    if short.wanted > capacity:
        return TOO_SMALL, Cause.TOO_LARGE
    if short.wanted > short.allocatable:
        return FENCED - 1, Cause.UNHEALTHY_DEVICE
    if short.wanted <= short.free + capacity - short.allocatable:
        return UNHEALTHY, Cause.UNHEALTHY_DEVICE
    return HELD, Cause.EXCLUSIVE_ALLOCATION


def survey(scene: Scene, nodes: dict[str, list[b.Blocker]]) -> Survey:
    """One pass over every blocker, which a large cluster has a million of."""
    found = Survey()
    met_on: dict[str, list[_Met]] = {}
    weighed: dict[int, tuple[int, Cause, object]] = {}
    for name, blockers in nodes.items():
        gpus, distance, only_full = scene.gpus.get(name), 0, True
        met = []
        for blocker in blockers:
            key: object
            if isinstance(blocker, b.Short):
                weight, cause = weigh(blocker, gpus)
                key = blocker.resource, weight
                only_full = only_full and weight <= HELD
            else:
                if id(blocker) not in weighed or isinstance(blocker, b.ShortOfDevices):
                    weighed[id(blocker)] = (*weigh(blocker, gpus), blocker.message)
                weight, cause, key = weighed[id(blocker)]
                only_full = only_full and weight == HELD
            distance += weight
            met.append((weight, key, cause, blocker))
        found.distances[name] = distance
        if only_full:
            found.only_full.append(name)
        if distance < NO_GPU:
            met_on[name] = met
    found.blocked = _grouped(met_on, found.distances)
    return found


def _grouped(met_on: dict[str, list[_Met]], distances: dict[str, int]) -> list[Blocked]:
    """Nodes with the wrong cards, and what else is amiss on unselected ones, count only if none is nearer."""
    least = min(map(distances.__getitem__, met_on), default=0)
    groups: dict[object, tuple[Cause, b.Blocker, list[str]]] = {}
    for name, met in met_on.items():
        if distances[name] >= TOO_SMALL:
            if least < TOO_SMALL and any(entry[0] in _WRONG_CARDS for entry in met):
                continue
            if least < UNSELECTED <= distances[name]:
                met = [entry for entry in met if entry[0] == UNSELECTED]
        for _, key, cause, blocker in met:
            if key not in groups:
                groups[key] = cause, blocker, []
            groups[key][2].append(name)
    return [
        Blocked(
            cause=cause, message=_summary(cause, blocker, len(on)), nodes=on[:_NODES_NAMED], count=len(on)
        )
        for cause, blocker, on in sorted(groups.values(), key=lambda group: distances[group[2][0]])
    ]


def _summary(cause: Cause, blocker: b.Blocker, nodes: int) -> str:
    if not isinstance(blocker, b.Short):
        return blocker.message
    if cause == Cause.DEVICE_PLUGIN_MISSING:
        return "the node has GPUs, and no device plugin offers them"
    if cause == Cause.UNHEALTHY_DEVICE:
        return "the node has devices that are marked unhealthy"
    if nodes == 1 or not blocker.allocatable or blocker.resource == "pods":
        return blocker.message
    state = "has" if blocker.wanted > blocker.allocatable else "has free"
    return f"the pod needs more {blocker.resource} than the node {state}"
