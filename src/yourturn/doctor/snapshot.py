"""Everything that the doctor has seen, from whatever source. This is also the format of `--save`."""

import msgspec

from yourturn.doctor.cards import Card
from yourturn.doctor.kube.cluster import Cluster
from yourturn.types.jobs import GpuStatus
from yourturn.types.tickets import TicketView

FORMAT = 1


class Gap(msgspec.Struct, frozen=True):
    """Something that could not be seen, and what would show it."""

    what: str
    remedy: str = ""


class OwnQueue(msgspec.Struct, kw_only=True):
    """A yourturn server's cards and open jobs, without their commands."""

    gpus: list[GpuStatus] = []
    jobs: list[TicketView] = []


class Snapshot(msgspec.Struct, kw_only=True):
    yourturn_snapshot: int = FORMAT
    taken_at: float | None = None  # Unix time.
    sources: list[str] = []
    gaps: list[Gap] = []
    cluster: Cluster | None = None
    cards: list[Card] = []
    queue: OwnQueue | None = None
