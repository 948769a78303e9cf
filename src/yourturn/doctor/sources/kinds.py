"""The kinds of object that the doctor reads. The RBAC role lists the same ones."""

import unicodedata
from dataclasses import dataclass

from yourturn.doctor.kube import owners, places
from yourturn.doctor.kube.pods import Object, Pod


@dataclass(frozen=True)
class Kind:
    name: str
    group: str
    plural: str
    field: str  # Of Cluster.
    type: type[Object]
    namespaced: bool = True


DRA, KUEUE = "resource.k8s.io", "kueue.x-k8s.io"

KINDS = (
    Kind("Node", "", "nodes", "nodes", places.Node, namespaced=False),
    Kind("Pod", "", "pods", "pods", Pod),
    Kind("Namespace", "", "namespaces", "namespaces", Object, namespaced=False),
    Kind("Event", "", "events", "events", owners.Event),
    Kind("ResourceQuota", "", "resourcequotas", "quotas", owners.Quota),
    Kind("PersistentVolumeClaim", "", "persistentvolumeclaims", "volume_claims", places.VolumeClaim),
    Kind("PersistentVolume", "", "persistentvolumes", "volumes", places.Volume, namespaced=False),
    Kind("Job", "batch", "jobs", "jobs", owners.Controller),
    Kind("Deployment", "apps", "deployments", "deployments", owners.Controller),
    Kind("ReplicaSet", "apps", "replicasets", "replica_sets", owners.Controller),
    Kind("StatefulSet", "apps", "statefulsets", "stateful_sets", owners.Controller),
    Kind("DaemonSet", "apps", "daemonsets", "daemon_sets", owners.Controller),
    Kind("StorageClass", "storage.k8s.io", "storageclasses", "storage_classes", places.StorageClass, False),
    Kind("RuntimeClass", "node.k8s.io", "runtimeclasses", "runtime_classes", places.RuntimeClass, False),
    Kind("ResourceSlice", DRA, "resourceslices", "resource_slices", places.ResourceSlice, namespaced=False),
    Kind("DeviceClass", DRA, "deviceclasses", "device_classes", places.DeviceClass, namespaced=False),
    Kind("ResourceClaim", DRA, "resourceclaims", "resource_claims", places.ResourceClaim),
    Kind(
        "ResourceClaimTemplate",
        DRA,
        "resourceclaimtemplates",
        "resource_claim_templates",
        places.ResourceClaimTemplate,
    ),
    Kind("Workload", KUEUE, "workloads", "kueue_workloads", owners.KueueWorkload),
)
_BY_NAME = {kind.name: kind for kind in KINDS}


def find_kind(name: str, api_version: str) -> Kind | None:
    """The group counts too: Volcano has a Job of its own, and Longhorn a Node."""
    kind = _BY_NAME.get(name)
    return kind if kind and (not api_version or api_version.rpartition("/")[0] == kind.group) else None


def find_misspelt(name: str) -> str | None:
    """Unknown kinds are passed over, but a `pod` must not be."""
    plain = unicodedata.normalize("NFKC", name).strip(" .").casefold()
    return next((known for known in _BY_NAME if known != name and known.casefold() == plain), None)
