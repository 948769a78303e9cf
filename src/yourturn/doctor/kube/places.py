"""What a pod is placed on or tied to: nodes, volumes and DRA devices."""

from typing import Any

import msgspec

from yourturn.doctor.kube.pods import (
    Amounts,
    Condition,
    LabelSelector,
    NodeSelector,
    Object,
    Part,
    Requirement,
    Resources,
    Toleration,
)


class Taint(Part):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(Part):
    unschedulable: bool = False
    taints: list[Taint] = []


class NodeStatus(Part):
    capacity: Amounts = {}
    allocatable: Amounts = {}
    conditions: list[Condition] = []


class Node(Object):
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)


class Phase(Part):
    phase: str = ""


class VolumeClaimSpec(Part):
    volume_name: str = ""
    storage_class_name: str | None = None
    access_modes: list[str] = []
    resources: Resources | None = None
    selector: LabelSelector | None = None
    volume_mode: str = "Filesystem"


class VolumeClaim(Object):
    spec: VolumeClaimSpec = msgspec.field(default_factory=VolumeClaimSpec)
    status: Phase = msgspec.field(default_factory=Phase)


class VolumeAffinity(Part):
    required: NodeSelector | None = None


class ClaimReference(Part):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class VolumeSpec(Part):
    capacity: Amounts = {}
    access_modes: list[str] = []
    volume_mode: str = "Filesystem"
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeAffinity | None = None
    storage_class_name: str = ""


class Volume(Object):
    spec: VolumeSpec = msgspec.field(default_factory=VolumeSpec)
    status: Phase = msgspec.field(default_factory=Phase)


class Topology(Part):
    match_label_expressions: list[Requirement] = []  # With no operator: each means In.


class StorageClass(Object):
    allowed_topologies: list[Topology] = []
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"


class RuntimeScheduling(Part):
    node_selector: dict[str, str] = {}
    tolerations: list[Toleration] = []


class Overhead(Part):
    pod_fixed: Amounts = {}


class RuntimeClass(Object):
    overhead: Overhead | None = None
    scheduling: RuntimeScheduling | None = None


class ResourceSlice(Object):
    spec: dict[str, Any] = {}


class ResourceClaim(Object):
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


class ResourceClaimTemplate(Object):
    spec: dict[str, Any] = {}


class DeviceClass(Object):
    spec: dict[str, Any] = {}
