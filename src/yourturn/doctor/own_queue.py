"""Why the jobs of our own queue wait."""

from yourturn.doctor.report import Workload
from yourturn.doctor.snapshot import Snapshot


def waiting_jobs(snapshot: Snapshot) -> list[Workload]:
    return []
