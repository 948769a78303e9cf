"""The report on one workload."""

import difflib
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.pods import Object, Pod
from yourturn.doctor.report import Advice, Cause, Report, Workload
from yourturn.doctor.snapshot import Snapshot
from yourturn.doctor.wording import CAUSES, full_name, listed
from yourturn.types.errors import YourturnError
from yourturn.types.names import printable
from yourturn.types.units import counted

_SHORT_KINDS = {
    "po": "pod",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
}
_NAMED = 3


class Name(NamedTuple):
    kind: str
    namespace: str | None
    name: str

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def answers_to(self, wanted: str) -> bool:
        """NAME, after its namespace, its kind as kubectl spells it, or both."""
        if wanted == self.name:
            return True
        *before, name = wanted.split("/")
        return name == self.name and all(word == self.namespace or self._is_kind(word) for word in before)

    def _is_kind(self, word: str) -> bool:
        word, kind = word.lower().partition(".")[0], self.kind.lower()
        return _SHORT_KINDS.get(word, word) in (kind, kind + "s")


class Thing(NamedTuple):
    """Anything that can be asked about. Its `state` follows its name in a sentence."""

    name: Name
    state: str
    owner: Name | None = None


def narrow(report: Report, snapshot: Snapshot, wanted: str, namespace: str | None) -> Report:
    things = {thing.name: thing for thing in _things(snapshot) if namespace in (None, thing.name.namespace)}
    for workload in report.workloads:
        kind, _, owner = (workload.owner or "").partition("/")
        name = _name(workload)
        things.setdefault(name, Thing(name, "waits", Name(kind, name.namespace, owner) if owner else None))
    matches = [name for name in things if any(up.answers_to(wanted) for up in _lineage(name, things))]
    if not matches:
        raise YourturnError(_not_found(wanted, things, namespace))
    matched = set(matches)
    workloads = [workload for workload in report.workloads if _name(workload) in matched]
    concerned = {name.path for name in matches} | holders_of(workloads)
    nodes = {holder.node for workload in workloads for holder in workload.holders if holder.node}
    return replace(
        report,
        answer=_troubled(wanted, workloads) if workloads else _untroubled([things[name] for name in matches]),
        workloads=workloads,
        devices=[
            card for card in report.devices if card.node in nodes or concerned.intersection(card.holders)
        ],
        advice=concerning(report.advice, concerned),
    )


def names_in(snapshot: Snapshot, namespace: str) -> set[str]:
    return {thing.name.path for thing in _things(snapshot) if thing.name.namespace == namespace}


def holders_of(workloads: list[Workload]) -> set[str]:
    return {full_name(holder) for workload in workloads for holder in workload.holders}


def concerning(advice: list[Advice], names: set[str]) -> list[Advice]:
    return [item for item in advice if names.intersection(item.workloads)]


def _name(workload: Workload) -> Name:
    return Name(workload.kind, workload.namespace or None, workload.name)


def _things(snapshot: Snapshot) -> Iterator[Thing]:
    cluster = snapshot.cluster or Cluster()
    for pod in cluster.pods or []:
        yield _thing("Pod", pod, _pod_state(pod))
    for kind, controllers in {
        "Job": cluster.jobs,
        "Deployment": cluster.deployments,
        "ReplicaSet": cluster.replica_sets,
        "StatefulSet": cluster.stateful_sets,
        "DaemonSet": cluster.daemon_sets,
    }.items():
        yield from (_thing(kind, controller, "has no pod") for controller in controllers or [])
    for job in snapshot.queue.jobs if snapshot.queue else []:
        yield from (Thing(Name("job", None, name), f"is {job.state}") for name in (job.id, job.name) if name)
    for card in snapshot.cards:
        for tenant in card.tenants:
            name = Name(tenant.kind, tenant.namespace, tenant.name)
            if not (tenant.kind == "Pod" and cluster.pods):
                yield Thing(name, f"is running{f' on {card.node}' if card.node else ''}")


def _thing(kind: str, item: Object, state: str) -> Thing:
    meta = item.metadata
    owner = next((Name(up.kind, meta.namespace or None, up.name) for up in meta.owner_references), None)
    return Thing(Name(kind, meta.namespace or None, meta.name), state, owner)


def _pod_state(pod: Pod) -> str:
    status, node = pod.status, pod.spec.node_name
    if status.phase in ("Succeeded", "Failed"):
        return f"has {status.phase.lower()}"
    if not node:
        return "is pending"
    containers = [*status.init_container_statuses, *status.container_statuses]
    stuck = next((c.state.waiting.reason for c in containers if c.state and c.state.waiting), "")
    if stuck or status.phase != "Running":
        return f"has a place on {node} but is not running ({stuck or status.phase})"
    return f"is running on {node}"


def _lineage(name: Name, things: dict[Name, Thing]) -> list[Name]:
    line = [name]
    while (thing := things.get(line[-1])) and thing.owner and thing.owner not in line:
        line.append(thing.owner)
    return line


def _troubled(wanted: str, workloads: list[Workload]) -> str:
    causes = list(dict.fromkeys(workload.cause for workload in workloads))
    if len(workloads) > 1:
        because = listed([CAUSES[cause].because for cause in causes])
        return f"{counted(len(workloads), 'workload')} of {wanted} wait {because}."
    name = f"{workloads[0].kind} {full_name(workloads[0])}"
    if causes == [Cause.INPUT_BOTTLENECK]:
        return f"{name} is running, but starves its GPU of input."
    return f"{name} waits {CAUSES[causes[0]].because}."


def _untroubled(things: list[Thing]) -> str:
    owners = {thing.owner for thing in things}
    leaves = [thing for thing in things if thing.name.kind == "Pod"] or [
        thing for thing in things if thing.name not in owners
    ]
    states = [f"{thing.name.kind} {thing.name.path} {thing.state}" for thing in leaves[:_NAMED]]
    more = f" (and {len(leaves) - _NAMED:,} more)" if leaves[_NAMED:] else ""
    return f"{listed(states)}{more}. Nothing was found that makes it wait for a GPU."


def _not_found(wanted: str, things: dict[Name, Thing], namespace: str | None) -> str:
    names = {up.name: up for name in things for up in _lineage(name, things)}
    last = wanted.rpartition("/")[2]
    begun = [name for name in names if last and name.startswith(last)]
    nearest = [min(begun, key=len)] if begun else difflib.get_close_matches(last.lower(), names, n=1)
    hint = (
        f"Did you mean {names[nearest[0]].path}?" if nearest else "Leave the name out to see all that wait."
    )
    where = f" in the namespace {namespace}" if namespace else ""
    return printable(f"No workload {wanted!r} was seen{where}. {hint}")
