"""`yourturn simulate`."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from yourturn.cli.options import Json
from yourturn.cli.render import print_json

_REQUESTS, _JOBS = "For a trace of requests", "For a trace of jobs"


def _option(name: str, metavar: str, about: str, panel: str | None = None) -> Any:
    return typer.Option(f"--{name}", metavar=metavar, help=about, show_default=False, rich_help_panel=panel)


def simulate(
    trace: Annotated[
        Path | None,
        typer.Argument(metavar="TRACE", help="CSV, JSON Lines or `sacct -P`. By default generated requests."),
    ] = None,
    policy: Annotated[
        list[str] | None,
        _option("policy", "A,B", "By default direct (for jobs, fifo) and the configured one."),
    ] = None,
    config: Annotated[Path | None, _option("config", "FILE", "Settings, as for `serve`.")] = None,
    engine: Annotated[
        str | None,
        _option("engine", "PRESET|FILE", "fast-256 (the default), a10g-7b, small-4, or a file.", _REQUESTS),
    ] = None,
    replicas: Annotated[
        int | None, _option("replicas", "N", "Of that engine. By default 1.", _REQUESTS)
    ] = None,
    cache: Annotated[
        str | None,
        _option("cache", "TOKENS", "Each replica's prefix cache, or `unlimited` or `off`.", _REQUESTS),
    ] = None,
    target: Annotated[
        str | None, _option("target", "TIME", "Find the fewest replicas for this p95 wait.", _REQUESTS)
    ] = None,
    speed: Annotated[
        float | None, _option("speed", "X", "Make requests arrive X times as fast.", _REQUESTS)
    ] = None,
    users: Annotated[
        int | None, _option("users", "N", "Deal the requests among N made-up users.", _REQUESTS)
    ] = None,
    model: Annotated[
        str | None, _option("model", "NAME", "Play only this model's requests.", _REQUESTS)
    ] = None,
    cluster: Annotated[
        list[str] | None, _option("cluster", "20x8", "Nodes x GPUs in each. 20x8,22x8 compares sizes.", _JOBS)
    ] = None,
    no_backfill: Annotated[
        bool, typer.Option("--no-backfill", help="Let no job pass a blocked one.", rich_help_panel=_JOBS)
    ] = False,
    gpu_type: Annotated[
        str | None, _option("gpu-type", "NAME", "The cards' type. Jobs for another are rejected.", _JOBS)
    ] = None,
    gpu_memory: Annotated[
        str | None,
        _option("gpu-memory", "SIZE", "Of a card, for jobs that share one. By default 80G.", _JOBS),
    ] = None,
    start: Annotated[
        str | None, _option("start", "DATETIME", "When the trace begins, for schedules.")
    ] = None,
    html: Annotated[Path | None, _option("html", "FILE", "Also write a report with charts.")] = None,
    as_json: Json = False,
) -> None:
    """See what each policy would do to your requests or jobs, on a simulated engine or cluster."""
    from yourturn.cli import simulate_flags as flags
    from yourturn.cli import simulate_output as output
    from yourturn.cli.simulate_plans import JobPlan, RequestPlan
    from yourturn.simulate.traces import JobTrace, open_trace

    for_requests = RequestPlan(engine, replicas, cache, target, speed, users, model)
    for_jobs = JobPlan(cluster, no_backfill, gpu_type, gpu_memory)
    settings, policies, starts_at = flags.settings(config), flags.policies(policy), flags.start(start)
    if html:
        flags.check_writable(html, inputs=(trace, config, Path(engine) if engine else None))
    with ExitStack() as stack:
        begin = stack.enter_context(output.progress())
        source = stack.enter_context(open_trace(trace, begin("Reading"))) if trace else for_requests.example()
        starts_at = starts_at or source.starts_at or time.time()
        if isinstance(source, JobTrace):
            for_requests.refuse(source)
            results, report = for_jobs.run(source, settings, policies, starts_at, begin)
        else:
            for_jobs.refuse(source)
            results, report = for_requests.run(source, settings, policies, starts_at, begin)
    if as_json:
        print_json(results)
    else:
        output.print_report(report)
    if html:
        output.write_page(html, report)
