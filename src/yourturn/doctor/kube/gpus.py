"""Which resource names are GPUs, and what a node's labels say of its cards."""

import re
from dataclasses import dataclass
from functools import lru_cache

from yourturn.doctor.kube.places import Node

NVIDIA = "nvidia.com/gpu"
SHARED = "nvidia.com/gpu.shared"

_OTHERS = {
    "amd.com/gpu",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "habana.ai/gaudi",
    "volcano.sh/vgpu-number",
}
# Under nvidia.com, but not a number of cards: HAMi's memory and cores, and network devices.
_NOT_CARDS = re.compile(r"gpumem|gpucores|priority|hostdev|mlnx|rdma|roce|sriov|imex|nvswitch", re.IGNORECASE)
_PROFILE = re.compile(r"mig-(\d+g\.\d+gb(?:\.me)?)", re.IGNORECASE)
_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "amd.com/gpu.product-name",
)
_PRESENT_LABELS = ("nvidia.com/gpu.present", "feature.node.kubernetes.io/pci-10de.present")


@dataclass(frozen=True, slots=True)
class NodeGpus:
    """`cards` and `memory_mib` are of slices where MIG is `single`. Unknown is None."""

    model: str  # As nvidia-smi spells it; empty if unknown.
    cards: int | None
    memory_mib: int | None
    sharing: str  # none, time-slicing or mps.
    replicas: int  # Of each card; 1 if not shared.
    mig: str  # none, single, mixed or invalid.
    mig_capable: bool | None
    capacity: dict[str, int]  # By resource name, without those at 0.
    allocatable: dict[str, int]


@lru_cache(maxsize=1024)
def is_gpu(resource: str) -> bool:
    """Whole cards, replicas and MIG slices all count, under whatever name the device plugin gives them."""
    vendor, _, name = resource.partition("/")
    return resource in _OTHERS or (vendor == "nvidia.com" and not _NOT_CARDS.search(name))


def mig_profile(name: str) -> str | None:
    """The `1g.10gb` in a resource name or a product label."""
    found = _PROFILE.search(name)
    return found[1] if found else None


def gpu_requests(requests: dict[str, int]) -> dict[str, int]:
    return {resource: amount for resource, amount in requests.items() if amount > 0 and is_gpu(resource)}


def node_gpus(node: Node) -> NodeGpus | None:
    """None for a node with no sign of a GPU, in its resources or its labels."""
    labels = node.metadata.labels
    capacity, allocatable = (
        gpu_requests({resource: _number(amount) or 0 for resource, amount in amounts.items()})
        for amounts in (node.status.capacity, node.status.allocatable)
    )
    capacity = allocatable | capacity
    product = next((labels[key] for key in _MODEL_LABELS if labels.get(key)), "")
    cards = _number(labels.get("nvidia.com/gpu.count"))
    if not (capacity or product or cards or any(labels.get(key) == "true" for key in _PRESENT_LABELS)):
        return None
    replicas = _number(labels.get("nvidia.com/gpu.replicas")) or 1
    sharing = labels.get("nvidia.com/gpu.sharing-strategy", "none")
    if sharing == "none" and (replicas > 1 or product.endswith("-SHARED") or SHARED in capacity):
        sharing = "time-slicing"
    offered = capacity.get(NVIDIA, 0) + capacity.get(SHARED, 0)
    if sharing != "none" and replicas == 1 and cards:
        replicas = max(1, offered // cards)
    if cards is None and capacity and (sharing == "none" or replicas > 1):
        cards = sum(amount for resource, amount in capacity.items() if not mig_profile(resource)) // replicas
    return NodeGpus(
        model=_model(product),
        cards=cards or None,
        memory_mib=_number(labels.get("nvidia.com/gpu.memory")),
        sharing=sharing,
        replicas=replicas,
        mig=_mig_mode(product, capacity),
        mig_capable={"true": True, "false": False}.get(labels.get("nvidia.com/mig.capable", "")),
        capacity=capacity,
        allocatable=allocatable,
    )


def _model(product: str) -> str:
    """A label has hyphens for spaces. Only names like A100-SXM4-80GB have some of their own."""
    plain = re.sub(r"(-MIG-.*|-SHARED)$", "", product)
    return re.sub(r"(-(?:SXM\d?|PCIE)-\d+GB)|-", lambda found: found[1] or " ", plain)


def _mig_mode(product: str, capacity: dict[str, int]) -> str:
    if "-MIG-INVALID" in product:
        return "invalid"
    if any(mig_profile(resource) for resource in capacity):
        return "mixed"
    return "single" if mig_profile(product) else "none"


def _number(value: object) -> int | None:
    """The API server writes a thousand replicas as `1k`."""
    found = re.fullmatch(r"([0-9]{1,12})(k?)", str(value))
    return int(found[1]) * (1000 if found[2] else 1) if found else None
