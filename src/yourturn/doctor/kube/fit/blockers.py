"""What keeps a pod off a node: one record for each way in which a filter can fail.

`cause` is what one node can tell. Whether a shortage of cards is fragmentation or a missing device plugin
takes the whole cluster to see. `message` never names the node, so it groups the nodes that fail alike.
"""

from typing import ClassVar, Literal

import msgspec

from yourturn.doctor.kube.places import Taint
from yourturn.doctor.kube.pods import Pod, PodTerm, Requirement, Spread
from yourturn.doctor.kube.quantities import format_amount
from yourturn.doctor.kube.selectors import format_requirement, format_selector, format_taint
from yourturn.doctor.report import Cause


class Blocker(msgspec.Struct, frozen=True, gc=False):
    cause: ClassVar[Cause]

    @property
    def message(self) -> str:
        raise NotImplementedError


class Cordoned(Blocker, frozen=True):
    """Stands for the taint that goes with a cordon too."""

    cause = Cause.CORDONED

    @property
    def message(self) -> str:
        return "the node is cordoned"


class OtherNode(Blocker, frozen=True):
    cause = Cause.NODE_SELECTOR
    node_name: str

    @property
    def message(self) -> str:
        return f"the pod's nodeName is {self.node_name}"


class Untolerated(Blocker, frozen=True):
    cause = Cause.TAINT
    taint: Taint

    @property
    def message(self) -> str:
        return f"the pod does not tolerate the taint {format_taint(self.taint)}"


class WrongLabel(Blocker, frozen=True):
    """One entry of the pod's nodeSelector."""

    cause = Cause.NODE_SELECTOR
    key: str
    wanted: str
    found: str | None

    @property
    def message(self) -> str:
        found = "no such label" if self.found is None else self.found
        return f"the pod selects {self.key}={self.wanted}, and the node has {found}"


class WrongNodeAffinity(Blocker, frozen=True):
    """`unmet` is from the term that comes closest."""

    cause = Cause.NODE_SELECTOR
    unmet: list[Requirement]

    @property
    def message(self) -> str:
        needs = " and ".join(map(format_requirement, self.unmet))
        return f"the pod's node affinity needs {needs}" if needs else "the pod's node affinity is empty"


class MissingRuntimeClass(Blocker, frozen=True):
    cause = Cause.NODE_SELECTOR
    name: str

    @property
    def message(self) -> str:
        return f"the RuntimeClass {self.name} does not exist"


class PortTaken(Blocker, frozen=True):
    cause = Cause.OTHER_RESOURCE
    port: int
    protocol: str
    pod: Pod

    @property
    def message(self) -> str:
        return f"host port {self.port}/{self.protocol} is taken"


class Short(Blocker, frozen=True):
    """Too little of a resource, GPUs and `pods` included. `free` is after `promised`, which is what the
    node keeps for nominated pods of the same or a higher priority."""

    cause = Cause.OTHER_RESOURCE
    resource: str
    wanted: int
    free: int
    allocatable: int
    promised: int = 0

    @property
    def message(self) -> str:
        wanted, free, total = (
            format_amount(self.resource, count) for count in (self.wanted, self.free, self.allocatable)
        )
        if not self.allocatable:
            return f"the node offers no {self.resource}"
        if self.resource == "pods":
            return f"the node is at its limit of {total} pods"
        return f"the pod needs {wanted} {self.resource}, and {free} of {total} is free"


class NoCompanion(Blocker, frozen=True):
    cause = Cause.POD_AFFINITY
    term: PodTerm

    @property
    def message(self) -> str:
        selector = format_selector(self.term.label_selector)
        return f"the pod must share a {self.term.topology_key} with a pod that has {selector}"


class Repelled(Blocker, frozen=True):
    """Anti-affinity with `pod`. The term is that pod's if `theirs`, and else the waiting pod's."""

    cause = Cause.POD_AFFINITY
    term: PodTerm
    pod: Pod
    theirs: bool

    @property
    def message(self) -> str:
        key, selector = self.term.topology_key, format_selector(self.term.label_selector)
        if self.theirs:
            return f"another pod's anti-affinity keeps pods with {selector} out of its {key}"
        return f"the pod must not share a {key} with a pod that has {selector}"


class Skewed(Blocker, frozen=True):
    """`skew` is what the pod would bring about, or None where the node lacks the topology label."""

    cause = Cause.TOPOLOGY
    constraint: Spread
    skew: int | None

    @property
    def message(self) -> str:
        key, most = self.constraint.topology_key, self.constraint.max_skew
        if self.skew is None:
            return f"the pod spreads over {key}, a label that the node lacks"
        return f"the pod would skew its spread over {key} by {self.skew}, and maxSkew is {most}"


Problem = Literal["missing", "deleting", "unbound", "lost", "foreign", "in_use", "no_class"]
_PROBLEMS: dict[Problem, str] = {
    "missing": "does not exist",
    "deleting": "is being deleted",
    "unbound": "is not bound to a volume",
    "lost": "has lost its volume",
    "foreign": "was made for another pod",
    "in_use": "can take no more pods",
    "no_class": "names a class that does not exist",
}


class UnusableVolume(Blocker, frozen=True):
    """Holds on every node. `pod` has a ReadWriteOncePod claim `in_use`."""

    cause = Cause.VOLUME
    claim: str
    problem: Problem
    storage_class: str | None = None
    pod: Pod | None = None

    @property
    def message(self) -> str:
        return f"the PersistentVolumeClaim {self.claim} {_PROBLEMS[self.problem]}"


class VolumeElsewhere(Blocker, frozen=True):
    """`volume` is None where the claim waits for its first consumer, and can get none on this node."""

    cause = Cause.VOLUME
    claim: str
    volume: str | None

    @property
    def message(self) -> str:
        if self.volume is None:
            return f"no volume for the claim {self.claim} can be found or made on the node"
        return f"the node cannot reach {self.volume}, the volume of the claim {self.claim}"


class UnusableDeviceClaim(Blocker, frozen=True):
    """Holds on every node. `claim` is a ResourceClaim's name, or its template's."""

    cause = Cause.WRONG_RESOURCE
    claim: str
    problem: Problem
    device_class: str | None = None

    @property
    def message(self) -> str:
        which = f" ({self.device_class})" if self.device_class else ""
        return f"the ResourceClaim {self.claim} {_PROBLEMS[self.problem]}{which}"


class DevicesElsewhere(Blocker, frozen=True):
    cause = Cause.NODE_SELECTOR
    claim: str

    @property
    def message(self) -> str:
        return f"the ResourceClaim {self.claim} already has devices that the node cannot reach"


class ShortOfDevices(Blocker, frozen=True):
    """Of the class's `in_class` DRA devices on the node, `matching` pass the request's selectors and `free`
    of those can be had. With `free >= wanted`, the pod's other requests or its constraints are in the way.
    `holders` are the claims that have the rest, as (namespace, name)."""

    cause = Cause.EXCLUSIVE_ALLOCATION
    claim: str
    device_class: str
    wanted: int
    free: int
    matching: int
    in_class: int
    holders: tuple[tuple[str, str], ...] = ()

    @property
    def message(self) -> str:
        needs = f"the claim {self.claim} needs {self.wanted} of {self.device_class}"
        if not self.matching:
            return f"{needs}, and the node has none" + (" that it selects" if self.in_class else "")
        if self.free >= self.wanted:
            return f"{needs}, and no free set meets all of the pod's requests and constraints"
        return f"{needs}, and {self.free} of {self.matching} is free"
