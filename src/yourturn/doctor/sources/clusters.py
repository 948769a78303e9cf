"""Joining the objects of several dumps, and saying what they leave out."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.pods import Object
from yourturn.doctor.snapshot import Gap
from yourturn.doctor.sources.kinds import KINDS


def merge_clusters(clusters: Iterable[Cluster]) -> Cluster:
    """An object given twice counts once, as it was given last."""
    found: dict[str, dict[object, Object]] = {}
    for cluster in clusters:
        for kind in KINDS:
            if (items := getattr(cluster, kind.field)) is not None:
                known = found.setdefault(kind.field, {})
                known.update(
                    ((item.metadata.namespace, item.metadata.name or id(item)), item) for item in items
                )
    merged = Cluster()
    for field, known in found.items():
        setattr(merged, field, list(known.values()))
    return merged


def left_out(cluster: Cluster) -> list[Gap]:
    """A dump cannot tell "none" from "not asked for", so this names only what the answer would have used."""
    specs = [pod.spec for pod in cluster.pods or [] if not pod.spec.node_name]
    owners = {owner.kind for pod in cluster.pods or [] for owner in pod.metadata.owner_references}
    used = {"Node", "Pod"} | (owners & {"Job", "ReplicaSet"})
    if "ReplicaSet" in owners:
        used.add("Deployment")
    if any(volume.persistent_volume_claim for spec in specs for volume in spec.volumes):
        used |= {"PersistentVolumeClaim", "PersistentVolume", "StorageClass"}
    if any(spec.resource_claims for spec in specs):
        used |= {"ResourceClaim", "ResourceSlice", "DeviceClass"}
    missing = [kind.plural for kind in KINDS if kind.name in used and getattr(cluster, kind.field) is None]
    if not missing:
        return []
    remedy = f"Add the output of `kubectl get {','.join(missing)} -A -o json` with --from."
    return [Gap(f"The dumps have no {', '.join(missing)}.", remedy)]


def newest_time(cluster: Cluster) -> float | None:
    """A dump does not say when it was taken, but it was no earlier than this."""
    stamps = {event.last_timestamp or event.event_time for event in cluster.events or []}
    for kind in KINDS:
        stamps.update(item.metadata.creation_timestamp for item in getattr(cluster, kind.field) or [])
    times = []
    for stamp in filter(None, stamps):
        with suppress(ValueError):
            moment = datetime.fromisoformat(stamp)
            times.append(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    return max(times, default=None)
