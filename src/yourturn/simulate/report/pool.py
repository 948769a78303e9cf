"""The report on a pool against a fixed split."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from yourturn.simulate.measure.pool_results import Arrangement, PoolComparison, PoolCurves
from yourturn.simulate.report.tables import Row, show_share, show_wait
from yourturn.types.units import counted, show_duration


class PoolReport(NamedTuple):
    name: str
    headline: str
    verdict: str
    curves: dict[str, PoolCurves]  # By label. The split is first.
    figures: list[Row]
    remarks: list[str]


def pool_report(comparison: PoolComparison) -> PoolReport:
    return PoolReport(
        name=f"{comparison.request_trace} with {comparison.job_trace}",
        headline=f"{counted(comparison.pool.requests.count, 'request')} over "
        f"{show_duration(comparison.duration_s)}, on {comparison.cluster} GPUs and {comparison.engine}",
        verdict=" ".join(_verdict(comparison)),
        curves={"split": comparison.split.curves, "pool": comparison.pool.curves},
        figures=list(_figures(comparison)),
        remarks=list(_remarks(comparison)),
    )


def _verdict(comparison: PoolComparison) -> Iterator[str]:
    if (ratio := comparison.training_ratio) is None:
        yield "In simulation, the split does no training at all."
    else:
        yield f"In simulation, the pool does {ratio:.2f} x the split's useful training."
    if (close := comparison.extra_wait.within_2s) is not None:
        yield f"{close:.2%} of requests start within 2 s of when they do in the split."


def _figures(comparison: PoolComparison) -> Iterator[Row]:
    both, extra = (comparison.split, comparison.pool), comparison.extra_wait

    def row(label: str, figure: Callable[[Arrangement], object], form: str = "") -> Row:
        return [label, *(format(figure(one), form) for one in both)]

    yield row("Useful training, GPU-hours", lambda a: a.gpu_hours.useful_training, ",.1f")
    yield row("Lost since a checkpoint", lambda a: a.gpu_hours.lost_work, ",.1f")
    yield row("Stopping and restarting", lambda a: a.gpu_hours.stopping + a.gpu_hours.restarting, ",.1f")
    yield row("Held by inference", lambda a: a.gpu_hours.inference, ",.1f")
    yield row("  loading", lambda a: a.loading_gpu_hours, ",.1f")
    yield row("Unused", lambda a: a.gpu_hours.unused, ",.1f")
    yield row("Jobs completed", lambda a: a.jobs_completed, ",")
    if any(one.job_causes for one in both):
        yield row("Jobs rejected", lambda a: sum(a.job_causes.values()), ",")
    yield row("Preemptions", lambda a: a.preemptions, ",")
    yield row("Loads", lambda a: a.loads, ",")
    yield row("Replicas, mean", lambda a: a.mean_replicas, ".2f")
    yield row("Replicas, most", lambda a: a.most_replicas)
    yield row("Requests rejected", lambda a: a.requests.rejected, ",")
    yield row("Wait, p50", lambda a: show_wait(a.requests.p50_wait_s))
    yield row("Wait, p99", lambda a: show_wait(a.p99_wait_s))
    yield ["Extra wait, within 2 s", "-", show_share(extra.within_2s)]
    yield ["Extra wait, p99", "-", show_wait(extra.p99_s)]
    yield ["Extra wait, longest", "-", show_wait(extra.max_s)]


def _remarks(comparison: PoolComparison) -> Iterator[str]:
    given = comparison.assumed
    yield (
        f"The pool has {given.min} to {given.max} replicas, with {given.spare} spare. One loads in "
        f"{show_duration(given.load_s)} (--load-time), and idles for {show_duration(given.idle_after_s)}."
    )
    saves = f"loses its work since a checkpoint taken every {show_duration(given.checkpoint_s)}"
    yield (
        f"A preempted job uses its whole grace, {saves if given.checkpoint_s else 'saves all its work'} "
        f"(--checkpoint-every), and restarts in {show_duration(given.restart_s)} (--restart-time)."
    )
    yield "Both traces begin together, and cards are counted until the last request."
    yield "A wait runs to the first token."
    if comparison.split.job_causes != comparison.pool.job_causes:
        yield "The ratio is affected by jobs that only one of them rejected, such as those too large."
    yield from comparison.notes
