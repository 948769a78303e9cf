"""`yourturn usage` and `export`."""

import sys
from itertools import chain, islice
from typing import Annotated

import typer
from msgspec.structs import astuple

from yourturn.cli.options import Json, StateFolder
from yourturn.cli.render import plain, print_csv, print_json, print_json_lines, print_table
from yourturn.client import Client
from yourturn.types.history import HistoryRow, UsageReport, UsageRow
from yourturn.types.units import show_duration

_WHEN = "A duration like 12h or 30d, or a date like 2025-06-01 (UTC)."
_COLUMNS = ["REQUESTS", "DONE", "REFUSED", "TOKENS IN", "TOKENS OUT", "MEAN WAIT", "TOKEN SHARE"]
_USERS_SHOWN = 50


def usage(
    since: Annotated[str, typer.Option(metavar="WHEN", help=f"{_WHEN} Rounded down to the hour.")] = "7d",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: Json = False,
    state_dir: StateFolder = None,
) -> None:
    """Show how much each user and team has used."""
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
    for warning in report.warnings:
        _warn(warning)


def export(
    since: Annotated[str | None, typer.Option(metavar="WHEN", help=f"{_WHEN} By default, all.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
    state_dir: StateFolder = None,
) -> None:
    """Print the history as CSV, a row for each request, for `simulate` or a spreadsheet."""
    with Client(state_dir=state_dir) as client:
        rows = client.export(since, on_warning=_warn)
        first = list(islice(rows, 1))  # Before the header, so that a refusal leaves no output.
        if as_json:
            print_json_lines(chain(first, rows))
        else:
            print_csv(HistoryRow.__struct_fields__, map(astuple, chain(first, rows)))
    if not first:
        print("There are no ended requests to export.", file=sys.stderr)


def _print_report(report: UsageReport) -> None:
    since = f"{report.since[:16].replace('T', ' ')} UTC"
    if not report.users:
        print(
            f"No requests since {since}. A request counts once it has ended, and --since looks further back."
        )
        return
    print(f"Requests since {since}. REFUSED includes those that expired.\n")
    print_table(
        ["USER", "TEAM", *_COLUMNS],
        ((row.user or "(others)", row.team, *_figures(row)) for row in report.users[:_USERS_SHOWN]),
    )
    if len(report.users) > _USERS_SHOWN:
        print(f"... and {len(report.users) - _USERS_SHOWN} more; --csv and --json list them all.")
    if report.teams:
        print()
        print_table(["TEAM", *_COLUMNS], ((row.team or "(none)", *_figures(row)) for row in report.teams))


def _figures(row: UsageRow) -> list[str | None]:
    return [
        *(f"{count:,}" for count in (row.requests, row.done, row.refused, row.tokens_in, row.tokens_out)),
        None if row.mean_wait_s is None else show_duration(row.mean_wait_s),
        None if row.token_share is None else f"{row.token_share:.1%}",
    ]


def _warn(warning: str) -> None:
    print(f"Warning: {plain(warning)}", file=sys.stderr)
