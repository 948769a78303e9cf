"""The report on a trace of requests."""

from collections.abc import Callable, Iterator, Sequence

from yourturn.simulate.measure.results import Comparison, Curves, Result
from yourturn.simulate.report import tables
from yourturn.simulate.report.tables import Captions, Report, Row, Run, Table, show_share, show_wait
from yourturn.simulate.study import DIRECT
from yourturn.types.units import counted, show_duration

_CAPTIONS = Captions(
    model="engine",
    waits="Time to the first token",
    sent="requests each sent",
    depth="Requests waiting, in the gateway or in an engine.",
    throughput_title="Throughput",
    throughput="Tokens read and generated in a second.",
    shares="Each user's part of what the engines did, with an output token counted as two prompt tokens.",
)


def request_report(comparison: Comparison, curves: Sequence[Curves]) -> Report:
    trace = comparison.trace
    return Report(
        name=trace.name,
        headline=f"{counted(trace.requests, 'request')} from {counted(trace.users, 'user')} over "
        f"{show_duration(trace.duration_s)}, on {comparison.replicas} x {comparison.engine}",
        figures=list(_figures(comparison)),
        runs=[
            Run(result.policy, result.policy == DIRECT, result.users, its_curves)
            for result, its_curves in zip(comparison.results, curves, strict=True)
        ],
        user_count=trace.users,
        users=_users(comparison.results),
        remarks=list(_remarks(comparison)),
        captions=_CAPTIONS,
    )


def _figures(comparison: Comparison) -> Iterator[Row]:
    results = comparison.results

    def row(label: str, cell: Callable[[Result], str]) -> Row:
        return [label, *map(cell, results)]

    yield from tables.count_rows(results)
    yield row("Tokens a second", lambda r: f"{r.tokens_per_s:,.0f}")
    yield from tables.wait_rows(results)
    if 0 < comparison.trace.light_users < comparison.trace.users:
        yield row("Light users' wait, p50", lambda r: show_wait(r.light.p50_wait_s))
        yield row("Light users' wait, p95", lambda r: show_wait(r.light.p95_wait_s))
        if any(result.rejected for result in results):
            yield row("Light users' rejected", lambda r: show_share(r.light.rejected / r.light.count))
    yield from tables.tier_rows(results)
    if any(result.forecasts for result in results):
        yield row("Started within eta_max", lambda r: show_share(r.eta_coverage))
    if any(result.cache_hit_rate is not None for result in results):
        yield row("Prompt tokens cached", lambda r: show_share(r.cache_hit_rate))
    if comparison.replicas > 1:
        yield row(
            "Busiest replica / mean", lambda r: f"{r.busiest_replica:.2f}" if r.busiest_replica else "-"
        )
    if comparison.target_s is not None:
        yield row(f"Replicas for a p95 of {show_wait(comparison.target_s)}", _replicas_needed)


def _users(results: list[Result]) -> Table:
    rows = [
        [same[0].user, f"{same[0].count:,}", *map(tables.show_p95, same)]
        for same in zip(*(result.users for result in results), strict=True)
    ]
    return Table("Busiest users", ["requests", *(f"{result.policy} p95" for result in results)], rows)


def _remarks(comparison: Comparison) -> Iterator[str]:
    trace = comparison.trace
    unmet = {r.policy: r.target.why_not for r in comparison.results if r.target and r.target.why_not}
    for why_not in dict.fromkeys(unmet.values()):
        policies = " or ".join(policy for policy in unmet if unmet[policy] == why_not)
        yield f"No number of replicas meets the target under {policies}. {why_not}"
    yield "A wait runs to the first token. A rejected request has none, so read the two together."
    if 0 < trace.light_users < trace.users:
        yield f"Light users are the {trace.light_users:,} who sent no more than the mean number of requests."
    yield from comparison.notes


def _replicas_needed(result: Result) -> str:
    return str((result.target and result.target.replicas) or "no number")
