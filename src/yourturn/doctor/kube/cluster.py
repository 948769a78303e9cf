"""A cluster's objects, by kind."""

from yourturn.doctor.kube.owners import Controller, Event, KueueWorkload, Quota
from yourturn.doctor.kube.places import (
    DeviceClass,
    Node,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
    RuntimeClass,
    StorageClass,
    Volume,
    VolumeClaim,
)
from yourturn.doctor.kube.pods import Object, Part, Pod


class Cluster(Part):
    """None is a kind that could not be seen, which is not the same as having none of it."""

    nodes: list[Node] | None = None
    pods: list[Pod] | None = None
    namespaces: list[Object] | None = None
    jobs: list[Controller] | None = None
    deployments: list[Controller] | None = None
    replica_sets: list[Controller] | None = None
    stateful_sets: list[Controller] | None = None
    daemon_sets: list[Controller] | None = None
    quotas: list[Quota] | None = None
    events: list[Event] | None = None
    volume_claims: list[VolumeClaim] | None = None
    volumes: list[Volume] | None = None
    storage_classes: list[StorageClass] | None = None
    runtime_classes: list[RuntimeClass] | None = None
    resource_slices: list[ResourceSlice] | None = None
    resource_claims: list[ResourceClaim] | None = None
    resource_claim_templates: list[ResourceClaimTemplate] | None = None
    device_classes: list[DeviceClass] | None = None
    kueue_workloads: list[KueueWorkload] | None = None
