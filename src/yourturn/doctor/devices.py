"""What is found on each card."""

from yourturn.doctor.report import DeviceReport, Workload
from yourturn.doctor.snapshot import Snapshot


def device_reports(snapshot: Snapshot) -> list[DeviceReport]:
    return []


def starved_workloads(snapshot: Snapshot) -> list[Workload]:
    return []
