"""The words and figures that the terminal and the page share. Names in them are not yet escaped."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from yourturn.simulate.measure.job_results import JobResult, JobUserResult
from yourturn.simulate.measure.results import Curves, Result, UserResult, Waits
from yourturn.types.units import show_duration

Row = list[str]


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[Row]


class Run(NamedTuple):
    """One policy's part of the charts. The baseline is what the others are there to beat."""

    label: str
    is_baseline: bool
    users: Sequence[UserResult | JobUserResult]
    curves: Curves


class Captions(NamedTuple):
    model: str
    waits: str
    sent: str
    depth: str
    throughput_title: str
    throughput: str
    shares: str


class Report(NamedTuple):
    name: str
    headline: str
    figures: list[Row]  # A label, and then a cell for each run.
    runs: list[Run]
    user_count: int
    users: Table
    remarks: list[str]
    captions: Captions
    sizes: Table | None = None
    shortest_wait_s: float = 0.0  # To draw, since the axis is logarithmic.


def show_wait(seconds: float | None) -> str:
    """Finer than other durations, since these stand side by side."""
    if seconds is None:
        return "-"
    if 10 <= seconds < 1000:
        return f"{seconds:.{1 if seconds < 100 else 0}f} s"
    if seconds >= 3 * 86400:
        return f"{seconds / 86400:.1f} d"
    return show_duration(seconds) if seconds else "0 s"


def show_p95(waits: Waits) -> str:
    return show_wait(waits.p95_wait_s) + (f" ({waits.rejected:,} rejected)" if waits.rejected else "")


def show_share(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def count_rows(results: Sequence[Result | JobResult]) -> Iterator[Row]:
    yield ["Completed", *(f"{result.completed:,}" for result in results)]
    yield ["Rejected", *(f"{result.rejected:,}" for result in results)]
    for cause in dict.fromkeys(cause for result in results for cause in result.causes):
        yield [f"  {cause}", *(f"{result.causes.get(cause, 0):,}" for result in results)]


def wait_rows(results: Sequence[Waits]) -> Iterator[Row]:
    yield ["Wait, mean", *(show_wait(result.mean_wait_s) for result in results)]
    yield ["Wait, p50", *(show_wait(result.p50_wait_s) for result in results)]
    yield ["Wait, p95", *(show_wait(result.p95_wait_s) for result in results)]


def tier_rows(results: Sequence[Result | JobResult]) -> Iterator[Row]:
    if len(results[0].tiers) > 1:
        for same in zip(*(result.tiers for result in results), strict=True):
            yield [f"Tier {same[0].tier}, p95", *map(show_p95, same)]
