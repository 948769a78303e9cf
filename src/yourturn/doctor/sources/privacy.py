"""Free text that the types let through, and that could hold a secret. It goes as each object is read, so
a saved snapshot gives the same answer as its sources."""

import re
from typing import Any

from yourturn.doctor.kube.causes.crashes import OUT_OF_VRAM
from yourturn.doctor.kube.owners import Controller, Event
from yourturn.doctor.kube.places import DeviceClass, ResourceClaim, ResourceClaimTemplate
from yourturn.doctor.kube.pods import Meta, Object, Pod

_ANNOTATIONS = re.compile(
    r"deployment\.kubernetes\.io/(revision|desired-replicas|max-replicas)"
    r"|storageclass\.(beta\.)?kubernetes\.io/is-default-class"
    r"|volume\.(beta\.)?kubernetes\.io/(selected-node|storage-class|storage-provisioner)"
    r"|pv\.kubernetes\.io/bind-completed"
    r"|resource\.kubernetes\.io/pod-claim-name"
    r"|scheduler\.alpha\.kubernetes\.io/node-selector"
    r"|scheduling\.k8s\.io/group-name"
    r"|kueue\.x-k8s\.io/(queue-name|workload|podset-\w+-topology)"
    r"|gpu-fraction|gpu-memory"
)
# Others quote probes, hooks and commands.
_EVENT_REASONS = {
    *("FailedScheduling", "FailedCreate", "FailedBinding", "ProvisioningFailed", "Preempted"),
    *("NotTriggerScaleUp", "TriggeredScaleUp", "UnexpectedAdmissionError", "FailedResourceClaimCreation"),
}


def is_wanted(item: Object) -> bool:
    return not isinstance(item, Event) or item.reason in _EVENT_REASONS


def scrub(item: Object) -> None:
    _scrub_meta(item.metadata)
    if isinstance(item, Controller):
        scrub(item.spec.template)
    elif isinstance(item, Pod):
        for status in item.status.container_statuses + item.status.init_container_statuses:
            for state in filter(None, (status.state, status.last_state)):
                for stop in filter(None, (state.waiting, state.terminated)):
                    match = OUT_OF_VRAM.search(stop.message)  # The rest is the container's own log.
                    stop.message = match[0] if match else ""
    elif isinstance(item, ResourceClaim | ResourceClaimTemplate | DeviceClass):
        item.spec = _without_driver_data(item.spec)
        if isinstance(item, ResourceClaim):
            item.status = _without_driver_data(item.status)


def _scrub_meta(meta: Meta) -> None:
    if meta.annotations:
        meta.annotations = {
            key: text for key, text in meta.annotations.items() if _ANNOTATIONS.fullmatch(key)
        }


def _without_driver_data(value: Any) -> Any:
    if isinstance(value, dict):
        kept = (key for key in value if key not in ("config", "data", "annotations"))
        return {key: _without_driver_data(value[key]) for key in kept}
    return list(map(_without_driver_data, value)) if isinstance(value, list) else value
