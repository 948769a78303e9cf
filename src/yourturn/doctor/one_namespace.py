"""The report on one namespace. Cards and advice stay, since every namespace shares the cards."""

import difflib

from msgspec.structs import replace

from yourturn.doctor.answer import answer
from yourturn.doctor.report import Report
from yourturn.doctor.snapshot import Snapshot
from yourturn.types.errors import YourturnError


def in_namespace(report: Report, snapshot: Snapshot, namespace: str) -> Report:
    workloads = [workload for workload in report.workloads if workload.namespace == namespace]
    if workloads:
        return replace(report, workloads=workloads, answer=answer(snapshot, workloads, report.devices, []))
    if not (cluster := snapshot.cluster) or cluster.pods is None:
        return replace(report, workloads=[], answer=f"The pods of the namespace {namespace} were not seen.")
    known = [item.metadata.name for item in cluster.namespaces or []]
    if known and namespace not in known:
        hint = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(namespace, known, 1))
        raise YourturnError(f"The cluster has no namespace {namespace}.{hint}")
    return replace(report, workloads=[], answer=f"Nothing waits for a GPU in the namespace {namespace}.")
