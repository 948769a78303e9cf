"""What one look at a machine's cards gives. Whatever could not be read is None, never 0."""

from dataclasses import dataclass, field

# A desktop's compositor and browsers hold some hundreds of MiB each, and some are listed as computing too.
_DESKTOP_MIB = 2048


@dataclass(frozen=True, kw_only=True)
class Process:
    """`name` and `user` are None where no such process can be seen from here.

    `local` says that it is alive, and that `pid` is certainly the number that it has here.
    """

    pid: int
    memory_mib: int | None = None
    graphics: bool = False
    name: str | None = None
    user: str | None = None
    local: bool = False

    @property
    def harmless(self) -> bool:
        """Part of a desktop, or MPS's server, whose clients are listed themselves."""
        if self.graphics:
            return (self.memory_mib or 0) < _DESKTOP_MIB
        return (self.name or "").startswith("nvidia-cuda-mps")

    def __str__(self) -> str:
        user = f", user {self.user}" if self.user else ""
        return f"{self.name or 'a process'} (pid {self.pid}{user})"


@dataclass(frozen=True, kw_only=True)
class Device:
    """A card, or a MIG instance of the card `parent`, with an index like `0:1`.

    `siblings` are the other compute instances of its GPU instance, which all report the same memory.
    A `unified` card has no memory but the machine's. `fault` says why it cannot be used, as in "has fallen
    off the bus".
    """

    id: str
    index: str
    type: str
    parent: str | None = None
    siblings: tuple[str, ...] = ()
    unified: bool = False
    memory_total_mib: int | None = None
    memory_reserved_mib: int | None = None
    memory_used_mib: int | None = None
    utilization: int | None = None
    processes: tuple[Process, ...] | None = None
    fault: str | None = None

    @property
    def card_index(self) -> str:
        return self.index.partition(":")[0]

    @property
    def listed_mib(self) -> int | None:
        """What its processes hold together."""
        sizes = [process.memory_mib for process in self.processes or ()]
        return None if self.processes is None or None in sizes else sum(filter(None, sizes))

    @property
    def usable_mib(self) -> int | None:
        """Without what the driver keeps, and its even part of memory that it shares."""
        if self.memory_total_mib is None:
            return None
        return (self.memory_total_mib - (self.memory_reserved_mib or 0)) // (1 + len(self.siblings))


@dataclass(frozen=True)
class Reading:
    """`unreadable` has the faults of cards that could not be read, by index. `error` says why there
    is nothing at all."""

    devices: tuple[Device, ...] = ()
    unreadable: dict[str, str] = field(default_factory=dict)
    error: str | None = None
