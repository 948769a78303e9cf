"""Ended requests and jobs, and their totals, as the API shows them. Unknown is None, never 0."""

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


class JobHistoryRow(msgspec.Struct, frozen=True, kw_only=True):
    """One ended job. `time` is its submission, `wait_s` runs to its first start, `run_s` sums attempts."""

    time: str
    job_id: str
    user: str
    team: str | None
    tier: str
    name: str | None
    gpus: int
    vram_mib: int | None
    gpu_type: str | None
    cpus: int | None
    mem_mib: int | None
    time_limit_s: float | None
    estimate_s: float | None
    preemptible: bool
    state: str
    reason: str | None
    exit_code: int | None
    attempts: int
    wait_s: float
    run_s: float | None


class JobHistoryPage(msgspec.Struct, frozen=True):
    """Rows in order of submission. Pass `next` as `after` to get the following page."""

    rows: list[JobHistoryRow]
    next: str | None = None
    warnings: list[str] = []


class UsageRow(msgspec.Struct, frozen=True, kw_only=True):
    """A user's or a team's totals. `refused` includes expired, and `mean_wait_s` is of those that started.

    `jobs` counts those that first started in the period. `gpu_hours` includes the jobs that are running.
    """

    user: str | None
    team: str | None
    requests: int
    done: int
    refused: int
    tokens_in: int
    tokens_out: int
    mean_wait_s: float | None
    token_share: float | None
    jobs: int = 0
    gpu_hours: float = 0.0


class UsageReport(msgspec.Struct, frozen=True):
    """Use from `since` on, heaviest first. In `users`, a row with no user sums those too many to list."""

    since: str
    users: list[UsageRow]
    teams: list[UsageRow]
    warnings: list[str] = []


def show_time(unix_ms: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=unix_ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
