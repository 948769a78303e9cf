"""Ended requests and their totals, as the API shows them. Unknown is None, never 0."""

from datetime import UTC, datetime, timedelta

import msgspec


class HistoryRow(msgspec.Struct, frozen=True, kw_only=True):
    """One ended request. `time` is its arrival, and `max_wait_s` the deadline that its caller set."""

    time: str
    user: str
    team: str | None
    tier: str
    model: str | None
    input_tokens: int
    output_tokens: int | None
    stream: bool
    max_wait_s: float | None
    state: str
    reason: str | None
    wait_s: float
    run_s: float | None


class HistoryPage(msgspec.Struct, frozen=True):
    """Rows in order of arrival. Pass `next` as `after` to get the following page."""

    rows: list[HistoryRow]
    next: str | None = None
    warnings: list[str] = []


class UsageRow(msgspec.Struct, frozen=True, kw_only=True):
    """A user's or a team's totals. `refused` includes expired, and `mean_wait_s` is of those that started."""

    user: str | None
    team: str | None
    requests: int
    done: int
    refused: int
    tokens_in: int
    tokens_out: int
    mean_wait_s: float | None
    token_share: float | None


class UsageReport(msgspec.Struct, frozen=True):
    """Use from `since` on, heaviest first. In `users`, a row with no user sums those too many to list."""

    since: str
    users: list[UsageRow]
    teams: list[UsageRow]
    warnings: list[str] = []


def show_time(unix_ms: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=unix_ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
