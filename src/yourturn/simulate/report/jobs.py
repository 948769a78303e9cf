"""The report on a trace of jobs."""

from collections.abc import Callable, Iterator, Mapping

from yourturn.simulate.measure.job_results import ClusterResults, JobComparison, JobResult
from yourturn.simulate.measure.results import Curves
from yourturn.simulate.report import tables
from yourturn.simulate.report.tables import Captions, Report, Row, Run, Table, show_share, show_wait
from yourturn.types.units import counted, show_duration

_CAPTIONS = Captions(
    model="cluster",
    waits="Time to a job's first start, drawn as at least 1 s",
    sent="jobs each submitted",
    depth="Jobs waiting for their first start.",
    throughput_title="GPUs in use",
    throughput="Held by running jobs.",
    shares="Each user's part of the GPUs in use.",
)


def job_report(comparison: JobComparison, curves: Mapping[tuple[str, bool], Curves]) -> Report:
    trace, results = comparison.trace, _shown(comparison.clusters[0])
    return Report(
        name=trace.name,
        headline=f"{counted(trace.jobs, 'job')} from {counted(trace.users, 'user')} over "
        f"{show_duration(trace.duration_s)}, on {comparison.cluster} GPUs",
        figures=list(_figures(results, trace.users)),
        runs=[Run(_label(r), r is results[0], r.users, curves[r.policy, r.backfill]) for r in results],
        user_count=trace.users,
        users=_users(results),
        remarks=list(_remarks(comparison)),
        captions=_CAPTIONS,
        sizes=_sizes(comparison) if comparison.other_clusters else None,
        shortest_wait_s=1.0,
    )


def _shown(cluster: ClusterResults) -> list[JobResult]:
    """The baseline comes first, whether or not it was asked for."""
    return [cluster.baseline, *(result for result in cluster.results if result is not cluster.baseline)]


def _label(result: JobResult) -> str:
    return f"{result.policy} + backfill" if result.backfill else f"{result.policy}, no backfill"


def _figures(results: list[JobResult], users: int) -> Iterator[Row]:
    def row(label: str, cell: Callable[[JobResult], str]) -> Row:
        return [label, *map(cell, results)]

    yield from tables.count_rows(results)
    if any(result.timed_out for result in results):
        yield row("Ended by a time limit", lambda r: f"{r.timed_out:,}")
    if any(result.preemptions for result in results):
        yield row("Preemptions", lambda r: f"{r.preemptions:,}")
    yield row("Utilization", lambda r: show_share(r.utilization))
    yield row("Completion time, mean", lambda r: show_wait(r.mean_jct_s))
    yield from tables.wait_rows(results)
    yield row("Wait, longest", lambda r: show_wait(r.max_wait_s))
    if users > 1:
        yield row("Others' wait, mean", lambda r: show_wait(r.others.mean_wait_s))
        yield row("Others' wait, p95", lambda r: tables.show_p95(r.others))
    yield from tables.tier_rows(results)
    yield row("Had to wait", lambda r: f"{r.waited:,}")
    if any(result.waited for result in results):
        yield row("  were given an eta_max", lambda r: show_share(r.eta_given))
        yield row("  and started within it", lambda r: show_share(r.eta_coverage))


def _users(results: list[JobResult]) -> Table:
    rows = [
        [same[0].user, f"{same[0].count:,}", f"{same[0].gpu_hours:,.1f}", *map(tables.show_p95, same)]
        for same in zip(*(result.users for result in results), strict=True)
    ]
    return Table("Heaviest users", ["jobs", "GPU-hours", *(f"{_label(r)} p95" for r in results)], rows)


def _sizes(comparison: JobComparison) -> Table:
    columns: dict[str, Callable[[JobResult], str]] = {
        "policy": _label,
        "rejected": lambda r: f"{r.rejected:,}",
        "utilization": lambda r: show_share(r.utilization),
        "mean wait": lambda r: show_wait(r.mean_wait_s),
        "p95 wait": lambda r: show_wait(r.p95_wait_s),
    }
    if comparison.trace.users > 1:
        columns["others' mean wait"] = lambda r: show_wait(r.others.mean_wait_s)
    rows = [
        [cluster.cluster, *(cell(result) for cell in columns.values())]
        for cluster in comparison.clusters
        for result in _shown(cluster)
    ]
    return Table("Clusters", list(columns), rows)


def _remarks(comparison: JobComparison) -> Iterator[str]:
    trace, before = comparison.trace, comparison.results[-1]
    for other in comparison.other_clusters:
        after = other.results[-1]
        yield (
            f"From {comparison.cluster} to {other.cluster}, under {_label(after)}, the mean wait goes from "
            f"{show_wait(before.mean_wait_s)} to {show_wait(after.mean_wait_s)}, and utilization from "
            f"{show_share(before.utilization)} to {show_share(after.utilization)}."
        )
    yield "FIFO with backfill is the baseline. No policy is told a job's true run time."
    if any(result.rejected for cluster in comparison.clusters for result in _shown(cluster)):
        yield "A wait runs to the first start. A rejected job has none, so read the two together."
    if trace.users > 1:
        yield f"Others are all but {trace.heaviest_user}, who asked for the most GPU time."
    yield from comparison.notes
