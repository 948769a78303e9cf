"""`yourturn usage` and `export`."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Annotated

import typer
from msgspec import Struct
from msgspec.structs import astuple

from yourturn.cli.options import Json, StateFolder
from yourturn.cli.render import print_csv, print_json, print_json_lines, print_table, tell, warn
from yourturn.client import Client
from yourturn.types.errors import YourturnError
from yourturn.types.history import HistoryRow, JobHistoryRow, UsageReport, UsageRow
from yourturn.types.units import show_duration

_WHEN = "A duration like 12h or 30d, or a date like 2025-06-01 (UTC)."
_OF_JOBS = ["JOBS", "GPU HOURS"]
_OF_REQUESTS = ["REQUESTS", "DONE", "REFUSED", "TOKENS IN", "TOKENS OUT", "MEAN WAIT", "TOKEN SHARE"]
_USERS_SHOWN = 50


def usage(
    since: Annotated[str, typer.Option(metavar="WHEN", help=f"{_WHEN} Rounded down to the hour.")] = "7d",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: Json = False,
    state_dir: StateFolder = None,
) -> None:
    """Show how much each user and team has used, in tokens and in GPU hours."""
    if as_csv and as_json:
        raise typer.BadParameter("give --csv or --json, not both.")
    with Client(state_dir=state_dir) as client:
        report = client.usage(since)
    if as_json:
        print_json(report)
    elif as_csv:
        kinds = (("user", report.users), ("team", report.teams))
        rows = ((kind, *astuple(row)) for kind, group in kinds for row in group)
        print_csv(["kind", *UsageRow.__struct_fields__], rows)
    else:
        _print_report(report)
    warn(*report.warnings)


def export(
    since: Annotated[str | None, typer.Option(metavar="WHEN", help=f"{_WHEN} By default, all.")] = None,
    jobs: Annotated[
        bool | None,
        typer.Option("--jobs/--requests", help="By default requests, or jobs if no request has ended."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
    state_dir: StateFolder = None,
) -> None:
    """Print the history as CSV, a row for each request or job, for `simulate` or a spreadsheet."""
    with Client(state_dir=state_dir) as client:
        of_requests = None if jobs else _if_any(client.export(since, on_warning=warn))
        of_jobs = (
            None if jobs is False or of_requests else _if_any(client.export_jobs(since, on_warning=warn))
        )
        if of_requests and jobs is None and _has_jobs(client, since):
            tell("These are the requests. Give --jobs for the jobs.")
        rows = of_requests or of_jobs or iter(())
        if as_json:
            print_json_lines(rows)
        else:
            kind = JobHistoryRow if jobs or rows is of_jobs else HistoryRow
            print_csv(kind.__struct_fields__, map(astuple, rows))
    if not (of_requests or of_jobs):
        what = {None: "requests or jobs", True: "jobs", False: "requests"}[jobs]
        tell(f"There are no ended {what} to export.")


def _has_jobs(client: Client, since: str | None) -> bool:
    with suppress(YourturnError):  # A server from before jobs does not know the question.
        return any(client.export_jobs(since, on_warning=str))
    return False


def _if_any(rows: Iterator[Struct]) -> Iterator[Struct] | None:
    """Reads the first row now, so that a refusal leaves no output."""
    first = next(rows, None)
    return None if first is None else chain([first], rows)


def _print_report(report: UsageReport) -> None:
    since = f"{report.since[:16].replace('T', ' ')} UTC"
    if not report.users:
        print(
            f"No requests or jobs since {since}. A request counts once it has ended and a job once it has "
            "started, and --since looks further back."
        )
        return
    has_jobs = any(row.jobs or row.gpu_hours for row in report.users)
    has_requests = any(row.requests for row in report.users) or not has_jobs
    headers = _OF_REQUESTS * has_requests + _OF_JOBS * has_jobs

    def figures(row: UsageRow) -> list[str | None]:
        return _request_figures(row) * has_requests + [f"{row.jobs:,}", f"{row.gpu_hours:,.2f}"] * has_jobs

    title = " and ".join(["requests"] * has_requests + ["jobs"] * has_jobs).capitalize()
    print(f"{title} since {since}.{' REFUSED includes those that expired.' * has_requests}\n")
    print_table(
        ["USER", "TEAM", *headers],
        ((row.user or "(others)", row.team, *figures(row)) for row in report.users[:_USERS_SHOWN]),
    )
    if len(report.users) > _USERS_SHOWN:
        print(f"... and {len(report.users) - _USERS_SHOWN} more; --csv and --json list them all.")
    if report.teams:
        print()
        print_table(["TEAM", *headers], ((row.team or "(none)", *figures(row)) for row in report.teams))


def _request_figures(row: UsageRow) -> list[str | None]:
    return [
        *(f"{count:,}" for count in (row.requests, row.done, row.refused, row.tokens_in, row.tokens_out)),
        None if row.mean_wait_s is None else show_duration(row.mean_wait_s),
        None if row.token_share is None else f"{row.token_share:.1%}",
    ]
