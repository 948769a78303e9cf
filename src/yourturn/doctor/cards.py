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
    desktop: bool = False  # A compositor, a browser or the like, which is not work.


class Inputs(msgspec.Struct, kw_only=True, omit_defaults=True):
    """How hard the things that feed a card were pressed while it was watched, each from 0 to 1."""

    cpu_throttled: float | None = None  # Periods in which its tenants met their CPU limit.
    cpu_busy: float | None = None  # The machine's cores.
    process_busy: float | None = None  # Time in which a tenant with no workers kept just one core busy.
    iowait: float | None = None
    disk_busy: float | None = None  # The busiest disk.
    network_busy: float | None = None  # The fullest link, of its speed.
    pcie_busy: float | None = None  # What the card receives, of its link's speed.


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
    profile: str | None = None  # A MIG instance's, like `1g.10gb`.
    mig: bool = False  # It is cut into instances, and does no work as a whole.
    xid: int | None = None  # The last error that the driver logged, however long ago.
    inputs: Inputs | None = None
