"""What has been measured of a card. Unknown is None, never 0."""

import msgspec


class Sample(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    at: float | None = None  # Unix time.
    utilization: float | None = None  # 0 to 100.
    memory_used_mib: int | None = None


class Tenant(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A pod, a job of ours or a process on a card. `memory_mib` is its own peak, where that is known."""

    kind: str  # Pod, job or process.
    name: str
    namespace: str | None = None
    memory_mib: int | None = None


class Card(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A card, or a MIG instance of the card `parent`. Samples are oldest first."""

    id: str
    model: str = ""
    node: str | None = None
    index: str | None = None
    parent: str | None = None
    memory_total_mib: int | None = None
    memory_reserved_mib: int | None = None
    unified: bool = False
    fault: str | None = None
    tenants: list[Tenant] = []
    samples: list[Sample] = []
