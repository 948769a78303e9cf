"""Several policies on the same traffic."""

from collections.abc import Callable, Sequence

from yourturn.simulate.measure.results import Comparison, Curves, TraceSummary
from yourturn.simulate.sizing import size
from yourturn.simulate.study import Study
from yourturn.simulate.workload import Watcher


def compare(
    study: Study,
    policies: Sequence[str],
    replicas: int = 1,
    target_s: float | None = None,
    begin: Callable[[str], Watcher | None] = lambda _: None,
) -> tuple[Comparison, list[Curves]]:
    """`begin` is given a label as each run starts."""
    runs = [study.measure(policy, replicas, begin(f"Simulating {policy}")) for policy in policies]
    results = [result for result, _ in runs]
    if target_s is not None:
        for result in results:
            result.target = size(study, result.policy, target_s, begin)
    census = study.workload.census
    light_users = min(census.users, len(census.light()) * census.one_in)
    duration_s = round(census.last_at - census.first_at, 3)
    comparison = Comparison(
        trace=TraceSummary(study.workload.trace.name, census.rows, census.users, light_users, duration_s),
        engine=study.engine.name,
        replicas=replicas,
        target_s=target_s,
        notes=list(study.notes()),
        results=results,
    )
    return comparison, [curves for _, curves in runs]
