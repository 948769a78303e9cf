"""`yourturn simulate`."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from yourturn.cli.options import Json
from yourturn.cli.render import print_json


def _option(name: str, metavar: str, about: str) -> Any:
    return typer.Option(f"--{name}", metavar=metavar, help=about, show_default=False)


def simulate(
    trace: Annotated[
        Path | None,
        typer.Argument(metavar="TRACE", help="CSV or JSON Lines. By default a generated example."),
    ] = None,
    policy: Annotated[
        list[str] | None, _option("policy", "A,B", "By default direct (no gateway) and the configured one.")
    ] = None,
    config: Annotated[Path | None, _option("config", "FILE", "Settings, as for `serve`.")] = None,
    engine: Annotated[
        str, _option("engine", "PRESET|FILE", "fast-256 (the default), a10g-7b, small-4, or a file.")
    ] = "fast-256",
    replicas: Annotated[int, _option("replicas", "N", "Of that engine. By default 1.")] = 1,
    cache: Annotated[
        str | None, _option("cache", "TOKENS", "Each replica's prefix cache, or `unlimited` or `off`.")
    ] = None,
    target: Annotated[
        str | None, _option("target", "TIME", "Find the fewest replicas for this p95 wait.")
    ] = None,
    speed: Annotated[float, _option("speed", "X", "Make requests arrive X times as fast.")] = 1.0,
    users: Annotated[int | None, _option("users", "N", "Deal the requests among N made-up users.")] = None,
    model: Annotated[str | None, _option("model", "NAME", "Play only this model's requests.")] = None,
    start: Annotated[
        str | None, _option("start", "DATETIME", "When the trace begins, for schedules.")
    ] = None,
    html: Annotated[Path | None, _option("html", "FILE", "Also write a report with charts.")] = None,
    as_json: Json = False,
) -> None:
    """See what each policy would do to your traffic, on a simulated engine."""
    from yourturn.cli import simulate_flags as flags
    from yourturn.cli import simulate_output as output
    from yourturn.simulate.comparison import compare
    from yourturn.simulate.study import Study
    from yourturn.simulate.timetable import Timetable
    from yourturn.simulate.traces import open_trace
    from yourturn.simulate.workload import Workload, overloading_example

    flags.check_numbers(replicas, users, speed)
    settings, choice = flags.settings(config), flags.engine(engine, cache)
    policies, target_s, starts_at = flags.policies(policy, settings), flags.target(target), flags.start(start)
    if html:
        flags.check_writable(html, inputs=(trace, config, Path(engine)))
    with ExitStack() as stack:
        begin = stack.enter_context(output.progress())
        source = (
            stack.enter_context(open_trace(trace, begin("Reading")))
            if trace
            else overloading_example(choice.spec)
        )
        workload = Workload(source, model=model, users=users, speed=speed, watcher=begin("Counting users"))
        timetable = Timetable(settings, starts_at or source.starts_at or time.time(), speed)
        comparison, curves = compare(Study(workload, choice, timetable), policies, replicas, target_s, begin)
    if as_json:
        print_json(comparison)
    else:
        output.print_comparison(comparison)
    if html:
        output.write_page(html, comparison, curves)
