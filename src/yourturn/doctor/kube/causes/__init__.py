"""Why each workload waits, and the smallest fix."""

from yourturn.doctor.report import Workload
from yourturn.doctor.snapshot import Snapshot


def waiting_workloads(snapshot: Snapshot) -> list[Workload]:
    return []
