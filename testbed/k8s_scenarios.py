"""Clusters in which something waits, each with its true cause. The quick and the real tests share them."""

from typing import NamedTuple

from testbed.k8s_objects import (
    GPU,
    GPU_TAINT,
    HOST,
    PRODUCT,
    claim,
    container,
    job,
    mounting,
    node,
    pod,
    quota,
    thing,
)

ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
MIG = "nvidia.com/mig-"


class Case(NamedTuple):
    """What waits is named `waiter`. `mended` is whether a change of objects gets it scheduled."""

    cause: str
    words: list[str]
    objects: list[dict]
    mended: bool = True


def _in(key, *values):
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]}


def _near(kind, app):
    return {kind: {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}}]}}


_VOLUME = {
    "capacity": {"storage": "1Gi"},
    "accessModes": ["ReadWriteOnce"],
    "csi": {"driver": "example.com", "volumeHandle": "disk"},
    "nodeAffinity": {"required": _in(ZONE, "zone-a")},
}
_BOUND_CLAIM = claim("data", volumeName="disk") | {"status": {"phase": "Bound"}}
_BOUND_CLAIM["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
_DRIVER = "gpu.example.com"
_POOL = {"name": "n", "generation": 1, "resourceSliceCount": 1}
_SLICE = {"driver": _DRIVER, "nodeName": "n", "pool": _POOL, "devices": [{"name": "gpu-0"}]}
_PAIR = {"deviceClassName": _DRIVER, "count": 2}
_WEB = {"app": "web"}
_SPREAD = {
    "maxSkew": 1,
    "topologyKey": ZONE,
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": _WEB},
}

CASES = {
    "one holder has the only card": Case(
        "exclusive_allocation",
        ["default/notebook", "use unknown"],
        [node("n"), pod("notebook", nodeName="n"), pod("waiter")],
        mended=False,
    ),
    "a full node beside a free tainted one": Case(
        "exclusive_allocation",
        ["Elsewhere: fenced has the taint"],
        [node("n"), node("fenced", taints=[GPU_TAINT]), pod("notebook", nodeName="n"), pod("waiter")],
    ),
    "two containers add up": Case(
        "too_large",
        ["Needs 2 GPUs over its 2 containers", "largest node has 1", "never fits"],
        [node("n"), pod("waiter", containers=[container("a"), container("b")])],
        mended=False,
    ),
    "larger than any node": Case("too_large", ["largest node has 8"], [node("n", 8), pod("waiter", 16)]),
    "time-slicing renamed the resource": Case(
        "wrong_resource",
        ["Ask for nvidia.com/gpu.shared"],
        [node("n", 0, offers={GPU: "0", f"{GPU}.shared": "4"}), pod("waiter")],
    ),
    "a MIG profile that is not offered": Case(
        "wrong_resource",
        [f"Ask for {MIG}2g.20gb"],
        [
            node("n", 0, "A100", offers={f"{MIG}1g.5gb": "2", f"{MIG}2g.20gb": "1", f"{MIG}3g.40gb": "1"}),
            pod("waiter", 1, f"{MIG}1g.10gb"),
        ],
    ),
    "an unhealthy device": Case(
        "unhealthy_device",
        ["1 unhealthy device of 8", "XID"],
        [node("n", 8, healthy=7), pod("waiter", 8)],
        mended=False,
    ),
    "a pod on the bad card hides the good one": Case(
        "unhealthy_device",
        ["0 can be scheduled", "a good card may be idle"],
        [node("n", 2, healthy=1), pod("stuck", nodeName="n"), pod("waiter")],
        mended=False,
    ),
    "a taint keeps the device plugin off": Case(
        "device_plugin_missing",
        ["device plugin is not running there", "let it tolerate"],
        [node("n", 0, taints=[GPU_TAINT]), pod("waiter")],
        mended=False,
    ),
    "the volume is in another zone": Case(
        "volume",
        ["zone-a", "zone-b"],
        [
            node("cpu", 0, None, {ZONE: "zone-a"}),
            node("n", labels={ZONE: "zone-b"}),
            thing("PersistentVolume", "disk", None, spec=_VOLUME),
            _BOUND_CLAIM,
            pod("waiter", volumes=mounting("data")),
        ],
        mended=False,
    ),
    "a CPU shortage strands a card": Case(
        "other_resource",
        ["Needs 16 CPU", "short by 10", "strands 1 GPU"],
        [
            node("n"),
            pod("web", 0, cpu="26", nodeName="n"),
            pod("waiter", cpu="16", nodeSelector={PRODUCT: "T4"}),
        ],
    ),
    "free cards are fragmented": Case(
        "fragmentation",
        ["8 are free", "largest block is 2"],
        [
            *(node(f"n{i}", 8) for i in range(4)),
            *(pod(f"high-{i}", 6, nodeName=f"n{i}") for i in range(4)),
            pod("waiter", 8),
        ],
    ),
    "a companion lacks the toleration": Case(
        "taint",
        ["nvidia.com/gpu=present:NoSchedule", "key: nvidia.com/gpu, value: present, effect: NoSchedule"],
        [
            node("cpu", 0, None),
            node("n", taints=[GPU_TAINT]),
            pod("model", labels={"app": "model"}, nodeName="n"),
            pod("waiter", 0, affinity=_near("podAffinity", "model")),
        ],
    ),
    "a DRA claim for more devices than a node has": Case(
        "too_large",
        ["needs 2 of gpu.example.com", "at most 1"],
        [
            node("n", 0),
            thing("DeviceClass", _DRIVER, None, spec={}),
            thing("ResourceSlice", "n", None, spec=_SLICE),
            thing(
                "ResourceClaim", "pair", spec={"devices": {"requests": [{"name": "gpus", "exactly": _PAIR}]}}
            ),
            pod("waiter", 0, resourceClaims=[{"name": "gpus", "resourceClaimName": "pair"}]),
        ],
        mended=False,
    ),
    "a cordon": Case("cordoned", ["Uncordon n"], [node("n", unschedulable=True), pod("waiter")]),
    "a mistyped label": Case(
        "node_selector",
        ["which no node has", f"Select {PRODUCT}=NVIDIA-A100"],
        [node("a", 8), node("n", 1, "NVIDIA-A100"), pod("waiter", nodeSelector={PRODUCT: "a100"})],
    ),
    "node affinity": Case(
        "node_selector",
        ["node affinity"],
        [node("n"), pod("waiter", affinity={"nodeAffinity": {REQUIRED: _in(PRODUCT, "H100")}})],
    ),
    "anti-affinity": Case(
        "pod_affinity",
        ["default/web"],
        [
            node("n", 2),
            pod("web", labels=_WEB, nodeName="n"),
            pod("waiter", affinity=_near("podAntiAffinity", "web")),
        ],
    ),
    "no companion": Case(
        "pod_affinity", ["app=db"], [node("n"), pod("waiter", affinity=_near("podAffinity", "db"))]
    ),
    "topology spread": Case(
        "topology",
        ["maxSkew is 1"],
        [
            node("cpu", 0, None, {ZONE: "zone-a"}),
            node("n", 2, labels={ZONE: "zone-b"}),
            pod("web", labels=_WEB, nodeName="n"),
            pod("waiter", labels=_WEB, topologySpreadConstraints=[_SPREAD]),
        ],
    ),
    "several things at once": Case(
        "wrong_resource",
        ["gpu.shared", "taint", "cordoned", "short by 32"],
        [
            node("n", 0, offers={f"{GPU}.shared": "4"}, taints=[GPU_TAINT], unschedulable=True),
            pod("waiter", cpu="64"),
        ],
    ),
    "a gate": Case(
        "gated",
        ["example.com/queue"],
        [node("n"), pod("waiter", schedulingGates=[{"name": "example.com/queue"}])],
    ),
    "an absent scheduler": Case(
        "other_scheduler",
        ["volcano", "does not model", "it fits n"],
        [node("n"), pod("waiter", schedulerName="volcano")],
    ),
    "a suspended Job": Case("gated", ["suspended"], [node("n"), job("waiter", suspend=True)]),
    "a Job over its quota": Case(
        "quota", ["allows 1", "needs 2", "Raise it to 2"], [node("n", 2), quota(1), job("waiter", 2)]
    ),
    "a missing RuntimeClass": Case(
        "wrong_resource", ["RuntimeClass nvidia"], [node("n"), job("waiter", runtimeClassName="nvidia")]
    ),
}

# One busy cluster. Two Jobs are then resumed; one ends, one is suspended again, and PREEMPTOR arrives.
BUSY = [
    node("a100-1", 4, "A100"),
    node("a100-2", 4, "A100"),
    node("h100-tainted", 8, "H100", taints=[GPU_TAINT]),
    node("cordoned", 8, "L4", unschedulable=True),
    node("no-plugin", 0, "T4"),
    thing("PriorityClass", "high", None, value=1000),
    quota(1, namespace="team"),
    claim("data"),
    pod("fits-1", 3, nodeName="a100-1"),
    pod("fits-2", 3, nodeName="a100-2"),
    pod("tolerates", 4, nodeName="h100-tainted", tolerations=[{"key": GPU, "operator": "Exists"}]),
    pod("fragmented", 2),
    pod("too-big", 16),
    pod("no-toleration", nodeSelector={PRODUCT: "H100"}),
    pod("wrong-label", nodeSelector={PRODUCT: "a100"}),
    pod("no-device-plugin", nodeSelector={PRODUCT: "T4"}),
    pod("mig", 1, f"{MIG}1g.10gb"),
    pod("cpu-short", cpu="64"),
    pod("unbound-pvc", volumes=mounting("data")),
    pod("gated", schedulingGates=[{"name": "example.com/queue"}]),
    pod("other-scheduler", schedulerName="volcano"),
    job("over-quota", 2, namespace="team"),
    job("finishes", suspend=True),
    job("resuspended", suspend=True),
]
PREEMPTOR = pod("preemptor", 4, priorityClassName="high", priority=1000, nodeSelector={HOST: "a100-1"})

_ALWAYS = {
    "too-big": "too_large",
    "no-toleration": "taint",
    "wrong-label": "node_selector",
    "no-device-plugin": "device_plugin_missing",
    "mig": "wrong_resource",
    "cpu-short": "other_resource",
    "unbound-pvc": "volume",
    "gated": "gated",
    "other-scheduler": "other_scheduler",
    "over-quota": "quota",
    "fragmented": "exclusive_allocation",
}
STAGES = {
    "initial": _ALWAYS | {"fragmented": "fragmentation", "finishes": "gated", "resuspended": "gated"},
    "resumed": _ALWAYS,
    "preempting": _ALWAYS | {"resuspended": "gated", "preemptor": "exclusive_allocation"},
    "victim gone": _ALWAYS | {"resuspended": "gated"},
}
