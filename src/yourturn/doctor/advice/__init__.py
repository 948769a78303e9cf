"""What to do about it: share cards, release them, or buy more. See docs/sharing-cards.md."""

from yourturn.doctor.report import Advice, Workload
from yourturn.doctor.snapshot import Snapshot


def advise(snapshot: Snapshot, workloads: list[Workload]) -> list[Advice]:
    return []
