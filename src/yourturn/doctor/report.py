"""The doctor's answer, as `--json` prints it. Unknown is None, never 0."""

from enum import StrEnum
from typing import Any

import msgspec

from yourturn.doctor.activity import FEWEST_SAMPLES
from yourturn.doctor.snapshot import Gap


class Cause(StrEnum):
    EXCLUSIVE_ALLOCATION = "exclusive_allocation"
    VRAM_OCCUPIED = "vram_occupied"
    TAINT = "taint"
    NODE_SELECTOR = "node_selector"
    POD_AFFINITY = "pod_affinity"
    TOPOLOGY = "topology"
    VOLUME = "volume"
    CORDONED = "cordoned"
    FRAGMENTATION = "fragmentation"
    TOO_LARGE = "too_large"
    WRONG_RESOURCE = "wrong_resource"
    DEVICE_PLUGIN_MISSING = "device_plugin_missing"
    UNHEALTHY_DEVICE = "unhealthy_device"
    OTHER_RESOURCE = "other_resource"
    QUOTA = "quota"
    GATED = "gated"
    OTHER_SCHEDULER = "other_scheduler"
    ROLLOUT_DEADLOCK = "rollout_deadlock"
    INPUT_BOTTLENECK = "input_bottleneck"
    AT_CAPACITY = "at_capacity"
    UNKNOWN = "unknown"


class Blocked(msgspec.Struct, kw_only=True):
    """One thing in the way on nodes that could have served. `nodes` names the first few of `count`."""

    cause: Cause
    message: str
    nodes: list[str] = []
    count: int = 0


class Holder(msgspec.Struct, kw_only=True):
    """Who has cards that a workload wants. `utilization` is a mean, given only from enough samples."""

    kind: str
    namespace: str | None
    name: str
    node: str | None = None
    gpus: int = 0
    utilization: float | None = None
    memory_used_mib: int | None = None


class Change(msgspec.Struct, kw_only=True):
    """A step of a fix. `action` is patch (a strategic merge), replace (remake it, patched) or delete."""

    action: str
    kind: str
    namespace: str | None
    name: str
    patch: dict[str, Any] | None = None


class Workload(msgspec.Struct, kw_only=True):
    """Something that waits, or runs and starves its card. `gpus` is what one of its pods asks for."""

    kind: str
    namespace: str | None
    name: str
    cause: Cause
    causes: list[Cause]
    message: str
    fix: str | None
    owner: str | None = None  # Like `Job/train`.
    gpus: int = 0
    resource: str | None = None
    waited_s: float | None = None
    waiting_helps: bool | None = None
    blockers: list[Blocked] = []
    holders: list[Holder] = []
    changes: list[Change] = []
    commands: list[str] = []  # The changes, quoted for a shell.
    scheduler_says: str | None = None


class Finding(msgspec.Struct, frozen=True):
    code: str
    message: str


class DeviceReport(msgspec.Struct, kw_only=True):
    """One card. `utilization` is the mean of its `samples`, however few; `activity` is their course."""

    name: str
    memory_used_mib: int | None
    memory_total_mib: int | None
    utilization: float | None
    findings: list[Finding] = []
    id: str = ""
    node: str | None = None
    index: str | None = None
    allocated: bool | None = None
    holders: list[str] = []
    memory_peak_mib: int | None = None
    samples: int = 0
    activity: list[float | None] = []

    @property
    def trusted_utilization(self) -> float | None:
        """None from too few samples to judge by."""
        return self.utilization if self.samples >= FEWEST_SAMPLES else None


class Advice(msgspec.Struct, kw_only=True):
    """`kind` is time_slicing, mps, mig, release, buy and so on. `settings` is text to apply."""

    kind: str
    title: str
    message: str
    workloads: list[str] = []
    frees_cards: int | None = None
    settings: str | None = None
    caveats: list[str] = []
    estimate: str | None = None
    measure: str | None = None
    groups: list[list[str]] = []  # Who would share each card.
    buy_cards: int | None = None
    instead_of: str | None = None  # The kind that it is an alternative to; they free the same cards.


class Report(msgspec.Struct, kw_only=True):
    answer: str
    workloads: list[Workload] = []
    devices: list[DeviceReport] = []
    advice: list[Advice] = []
    sources: list[str] = []
    not_seen: list[Gap] = []
