"""The words and figures that the terminal and the page share. Names in them are not yet escaped."""

from collections.abc import Callable, Iterator

from yourturn.simulate.measure.results import Comparison, Result, Waits
from yourturn.types.units import counted, show_duration

Row = list[str]


def show_wait(seconds: float | None) -> str:
    """Finer than other durations, since these stand side by side."""
    if seconds is None:
        return "-"
    if 10 <= seconds < 1000:
        return f"{seconds:.{1 if seconds < 100 else 0}f} s"
    return show_duration(seconds)


def headline(comparison: Comparison) -> str:
    trace = comparison.trace
    return (
        f"{counted(trace.requests, 'request')} from {counted(trace.users, 'user')} over "
        f"{show_duration(trace.duration_s)}, on {comparison.replicas} x {comparison.engine}"
    )


def figures(comparison: Comparison) -> Iterator[Row]:
    """A label, and then a cell for each policy."""
    results = comparison.results

    def row(label: str, cell: Callable[[Result], str]) -> Row:
        return [label, *map(cell, results)]

    yield row("Completed", lambda r: f"{r.completed:,}")
    yield row("Rejected", lambda r: f"{r.rejected:,}")
    for cause in dict.fromkeys(cause for result in results for cause in result.causes):
        yield [f"  {cause}", *(f"{result.causes.get(cause, 0):,}" for result in results)]
    yield row("Tokens a second", lambda r: f"{r.tokens_per_s:,.0f}")
    yield row("Wait, mean", lambda r: show_wait(r.mean_wait_s))
    yield row("Wait, p50", lambda r: show_wait(r.p50_wait_s))
    yield row("Wait, p95", lambda r: show_wait(r.p95_wait_s))
    if 0 < comparison.trace.light_users < comparison.trace.users:
        yield row("Light users' wait, p50", lambda r: show_wait(r.light.p50_wait_s))
        yield row("Light users' wait, p95", lambda r: show_wait(r.light.p95_wait_s))
        if any(result.rejected for result in results):
            yield row("Light users' rejected", lambda r: _share(r.light.rejected / r.light.count))
    if len(results[0].tiers) > 1:
        for same in zip(*(result.tiers for result in results), strict=True):
            yield [f"Tier {same[0].tier}, p95", *map(_p95, same)]
    if any(result.forecasts for result in results):
        yield row("Started within eta_max", lambda r: _share(r.eta_coverage))
    if any(result.cache_hit_rate is not None for result in results):
        yield row("Prompt tokens cached", lambda r: _share(r.cache_hit_rate))
    if comparison.replicas > 1:
        yield row(
            "Busiest replica / mean", lambda r: f"{r.busiest_replica:.2f}" if r.busiest_replica else "-"
        )
    if comparison.target_s is not None:
        yield row(f"Replicas for a p95 of {show_wait(comparison.target_s)}", _replicas_needed)


def users(comparison: Comparison, most: int) -> Iterator[Row]:
    """A name, the requests sent, and then the p95 wait under each policy."""
    for same in zip(*(result.users[:most] for result in comparison.results), strict=True):
        yield [same[0].user, f"{same[0].count:,}", *map(_p95, same)]


def remarks(comparison: Comparison) -> Iterator[str]:
    trace = comparison.trace
    unmet = {r.policy: r.target.why_not for r in comparison.results if r.target and r.target.why_not}
    for why_not in dict.fromkeys(unmet.values()):
        policies = " or ".join(policy for policy in unmet if unmet[policy] == why_not)
        yield f"No number of replicas meets the target under {policies}. {why_not}"
    yield "A wait runs to the first token. A rejected request has none, so read the two together."
    if 0 < trace.light_users < trace.users:
        yield f"Light users are the {trace.light_users:,} who sent no more than the mean number of requests."
    yield from comparison.notes


def _p95(waits: Waits) -> str:
    return show_wait(waits.p95_wait_s) + (f" ({waits.rejected:,} rejected)" if waits.rejected else "")


def _replicas_needed(result: Result) -> str:
    return str((result.target and result.target.replicas) or "no number")


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
