"""A small lab with five nodes, where five pods wait although half of the cards do nothing."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from yourturn.doctor.kube.cluster import Cluster

NOW = datetime(2026, 3, 2, 14, tzinfo=UTC)

_GPU = "nvidia.com/gpu"
_PRODUCT = "nvidia.com/gpu.product"
_PLUGIN = "nvidia-device-plugin"
_Json = dict[str, Any]


class Model(NamedTuple):
    name: str
    memory_mib: int
    cards_a_node: int

    @property
    def label(self) -> str:
        return self.name.replace(" ", "-")


A100 = Model("NVIDIA A100-SXM4-80GB", 81920, 4)
T4 = Model("Tesla T4", 15360, 1)
L4 = Model("NVIDIA L4", 23034, 2)
L40S = Model("NVIDIA L40S", 46068, 2)
NODES = {"a100-1": A100, "a100-2": A100, "t4-1": T4, "l4-1": L4, "l40s-1": L40S}

# The newest node got a taint that its users tolerate, and the device plugin does not.
_NEW_NODE = "l40s-1"
_TAINT = {"key": "team", "value": "video", "effect": "NoSchedule"}


def cluster() -> Cluster:
    running = [
        _pod("nlp/finetune-7b", 1, A100, hours=9, node="a100-1"),
        _pod("vision/resnet", 1, A100, hours=5, node="a100-1", cpus=2),
        _pod("nlp/distill", 2, A100, hours=20, node="a100-2"),
        _pod("lab/notebook-1", 1, T4, hours=74, node="t4-1"),
        _pod("search/embedder", 1, L4, hours=200, node="l4-1"),
        _pod("search/reranker", 1, L4, hours=200, node="l4-1"),
    ]
    waiting = [
        _pod("lab/notebook-2", 1, T4, hours=1.5),
        _pod("lab/notebook-3", 1, T4, hours=0.4),
        _pod("nlp/finetune-70b", 4, A100, hours=3),
        _pod("nlp/pretrain", 8, A100, hours=26),
        _pod("video/upscale", 1, L40S, hours=6, tolerations=[_TAINT]),
    ]
    plugins = [_plugin(node) for node in NODES if node != _NEW_NODE]
    seen: _Json = {field.encode_name: [] for field in msgspec.structs.fields(Cluster)}
    seen["nodes"] = [_node(name, model) for name, model in NODES.items()]
    seen["pods"] = [*running, *waiting, *plugins]
    seen["daemonSets"] = [{"metadata": _named(f"kube-system/{_PLUGIN}"), "spec": {"template": _plugin("")}}]
    return msgspec.convert(seen, Cluster)


def _node(name: str, model: Model) -> _Json:
    new = name == _NEW_NODE
    resources = {"cpu": 16 * model.cards_a_node, "memory": f"{96 * model.cards_a_node}Gi", "pods": 110}
    resources |= {} if new else {_GPU: model.cards_a_node}
    labels = {
        "kubernetes.io/hostname": name,
        _PRODUCT: model.label,
        "nvidia.com/gpu.count": str(model.cards_a_node),
        "nvidia.com/gpu.memory": str(model.memory_mib),
        "nvidia.com/mig.capable": str(model is A100).lower(),
    }
    ready = {"type": "Ready", "status": "True"}
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [_TAINT] if new else []},
        "status": {"capacity": resources, "allocatable": resources, "conditions": [ready]},
    }


def _pod(
    path: str, gpus: int, model: Model, hours: float, node: str = "", cpus: int = 4, **spec: Any
) -> _Json:
    made = f"{NOW - timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"
    limits = {_GPU: gpus, "cpu": cpus * gpus, "memory": f"{16 * gpus}Gi"}
    container = {"name": "main", "resources": {"requests": limits, "limits": limits}}
    return {
        "metadata": _named(path) | {"creationTimestamp": made},
        "spec": {
            "containers": [container],
            "nodeSelector": {_PRODUCT: model.label},
            "nodeName": node,
            **spec,
        },
        "status": {"phase": "Running", "startTime": made} if node else {"phase": "Pending"},
    }


def _plugin(node: str) -> _Json:
    owner = {"kind": "DaemonSet", "name": _PLUGIN, "controller": True}
    return {
        "metadata": _named(f"kube-system/{_PLUGIN}-{node}") | {"ownerReferences": [owner]},
        "spec": {"containers": [{"name": "plugin", "image": "nvidia/k8s-device-plugin"}], "nodeName": node},
        "status": {"phase": "Running"},
    }


def _named(path: str) -> _Json:
    namespace, name = path.split("/")
    return {"namespace": namespace, "name": name, "uid": path}
