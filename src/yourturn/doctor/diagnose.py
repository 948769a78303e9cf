"""From a snapshot to a report."""

from collections.abc import Iterator

from msgspec.structs import replace

from yourturn.doctor import activity
from yourturn.doctor.advice import advise
from yourturn.doctor.answer import answer
from yourturn.doctor.devices import device_reports, starved_workloads
from yourturn.doctor.holdings import Holdings
from yourturn.doctor.kube.causes import waiting_workloads
from yourturn.doctor.narrow import concerning, holders_of, names_in, narrow
from yourturn.doctor.own_queue import waiting_jobs
from yourturn.doctor.report import DeviceReport, Report
from yourturn.doctor.snapshot import Gap, Snapshot
from yourturn.doctor.wording import RANK
from yourturn.types.units import counted


def diagnose(snapshot: Snapshot, only: str | None = None, namespace: str | None = None) -> Report:
    """`only` names one workload, or its owner. A name that matches nothing raises `YourturnError`."""
    workloads = [*waiting_workloads(snapshot), *waiting_jobs(snapshot), *starved_workloads(snapshot)]
    workloads.sort(key=lambda workload: (RANK[workload.cause], -(workload.waited_s or 0)))
    devices = device_reports(snapshot)
    matched = replace(snapshot, cards=Holdings(snapshot).cards)
    advice = advise(matched, workloads)  # Every namespace competes for the same cards.
    if namespace:
        workloads = [workload for workload in workloads if workload.namespace == namespace]
        advice = concerning(advice, names_in(snapshot, namespace) | holders_of(workloads))
    report = Report(
        answer=answer(snapshot, workloads, devices, advice, namespace),
        workloads=workloads,
        devices=devices,
        advice=advice,
        sources=snapshot.sources,
        not_seen=list(dict.fromkeys([*snapshot.gaps, *_unmeasured(snapshot, devices)])),
    )
    return report if only is None else narrow(report, snapshot, only, namespace)


def _unmeasured(snapshot: Snapshot, devices: list[DeviceReport]) -> Iterator[Gap]:
    """A source tells of its own failures. This is what no source was asked for, or gave too little of."""
    if not snapshot.cards:
        yield Gap("How much the cards are used.", "Add --prometheus URL, --metrics FILE|URL or --host.")
        return
    measured = {card.id for card in snapshot.cards}
    if silent := [device for device in devices if device.id not in measured]:
        first, *others = dict.fromkeys(device.node for device in silent)
        nodes = f"{first} and {counted(len(others), 'other node')}" if others else first
        yield Gap(f"The use of {counted(len(silent), 'card')} on {nodes}.", "Run dcgm-exporter there.")
    if brief := sum(activity.mean(card) is None for card in snapshot.cards if not card.mig):
        what = f"Activity over time on {counted(brief, 'card')}, for lack of samples."
        yield Gap(what, "--prometheus URL and --host give more.")
