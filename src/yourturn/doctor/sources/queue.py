"""A yourturn server's cards and open jobs."""

import os
import time
from pathlib import Path

from msgspec.structs import replace

from yourturn.client.synchronous import Client
from yourturn.doctor.cards import Card, Sample, Tenant
from yourturn.doctor.snapshot import Gap, OwnQueue
from yourturn.types.errors import Refused, Unreachable
from yourturn.types.jobs import GpuStatus
from yourturn.types.tickets import TicketView

_MOST_JOBS = 1000


def read_queue(
    url: str | None = None, key: str | None = None, state_dir: str | Path | None = None
) -> tuple[OwnQueue | None, list[Card], list[Gap]]:
    """To find no server is a gap only where one was named."""
    try:
        with Client(url, key, state_dir=state_dir, timeout=10) as client:
            gpus, page = client.status().gpus, client.line(_MOST_JOBS, kind="job")
    except (Unreachable, Refused) as error:
        missed = isinstance(error, Refused) or url or state_dir or os.environ.get("YOURTURN_URL")
        return None, [], [Gap("yourturn's job queue", str(error))] if missed else []
    gaps = []
    if (more := (page.total or 0) - len(page.tickets)) > 0:
        gaps.append(Gap(f"The last {more:,} jobs in yourturn's line"))
    if any(gpu.fake for gpu in gpus):
        gaps.append(Gap("Real cards: those of yourturn's server are pretended"))
    jobs = [_without_command(ticket) for ticket in page.tickets]
    return OwnQueue(gpus=gpus, jobs=jobs), [_card(gpu, time.time()) for gpu in gpus], gaps


def _without_command(ticket: TicketView) -> TicketView:
    job = ticket.job and replace(ticket.job, command=None, workdir=None, warnings=[])
    return replace(ticket, job=job)


def _card(gpu: GpuStatus, at: float) -> Card:
    return Card(
        id=gpu.id,
        model=gpu.type,
        index=gpu.index,
        memory_total_mib=gpu.memory_total_mib,
        fault=(gpu.detail or "is unhealthy") if gpu.state == "unhealthy" else None,
        tenants=[Tenant(kind="job", name=name) for name in gpu.jobs or [f"of {user}" for user in gpu.users]],
        samples=[Sample(at, gpu.utilization, gpu.memory_used_mib)],
    )
