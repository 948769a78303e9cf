"""From a snapshot to a report."""

from yourturn.doctor import activity
from yourturn.doctor.advice import advise
from yourturn.doctor.answer import answer
from yourturn.doctor.devices import device_reports, starved_workloads
from yourturn.doctor.kube.causes import waiting_workloads
from yourturn.doctor.narrow import concerning, holders_of, names_in, narrow
from yourturn.doctor.own_queue import waiting_jobs
from yourturn.doctor.report import Report
from yourturn.doctor.snapshot import Gap, Snapshot
from yourturn.doctor.wording import RANK


def diagnose(snapshot: Snapshot, only: str | None = None, namespace: str | None = None) -> Report:
    """`only` names one workload, or its owner. A name that matches nothing raises `YourturnError`."""
    workloads = [*waiting_workloads(snapshot), *waiting_jobs(snapshot), *starved_workloads(snapshot)]
    workloads.sort(key=lambda workload: (RANK[workload.cause], -(workload.waited_s or 0)))
    devices = device_reports(snapshot)
    advice = advise(snapshot, workloads)  # Every namespace competes for the same cards.
    if namespace:
        workloads = [workload for workload in workloads if workload.namespace == namespace]
        advice = concerning(advice, names_in(snapshot, namespace) | holders_of(workloads))
    report = Report(
        answer=answer(snapshot, workloads, devices, advice, namespace),
        workloads=workloads,
        devices=devices,
        advice=advice,
        sources=snapshot.sources,
        not_seen=list(dict.fromkeys([*snapshot.gaps, *_unmeasured(snapshot)])),
    )
    return report if only is None else narrow(report, snapshot, only, namespace)


def _unmeasured(snapshot: Snapshot) -> list[Gap]:
    """A source tells of its own failures. This is what no source was asked for, or gave too little of."""
    if not snapshot.cards:
        return [Gap("How much the cards are used.", "Add --prometheus URL, --metrics FILE|URL or --host.")]
    cards = [card for card in snapshot.cards if not card.mig]
    if brief := sum(activity.mean(card) is None for card in cards):
        what = f"Activity over time on {brief:,} of {len(cards):,} cards, for lack of samples."
        return [Gap(what, "--prometheus URL and --host give more.")]
    return []
