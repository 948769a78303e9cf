"""Which cards are in the pool: those found or pretended, narrowed or added to by `jobs.devices`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from yourturn.config.jobs import DeviceSettings
from yourturn.gpus.devices import Device, Reading

_FAKE_MIB = 24 << 10


def fake_reading(count: int) -> Reading:
    """CUDA finds no card by these ids, so a job never takes a real one by mistake."""
    return Reading(
        tuple(
            Device(id=f"GPU-fake-{index}", index=str(index), type="fake", memory_total_mib=_FAKE_MIB)
            for index in range(count)
        )
    )


class Inventory:
    """`seen` is every card found, and `pool` those that jobs may have. Both go by id."""

    def __init__(self, wanted: Sequence[DeviceSettings] | None) -> None:
        self.seen: dict[str, Device] = {}
        self.pool: dict[str, Device] = {}
        self._reading = Reading()
        self._meant: dict[str, set[str]] = {}  # By each index or UUID in the settings.
        self.configure(wanted)

    @property
    def needs_reading(self) -> bool:
        return self._named is None or bool(self._named)

    def configure(self, wanted: Sequence[DeviceSettings] | None) -> None:
        self._named = None if wanted is None else [entry.id for entry in wanted if entry.type is None]
        self.declared = {entry.id: entry for entry in wanted or () if entry.type is not None}
        self._choose()

    def update(self, reading: Reading, held: Callable[[str], bool]) -> None:
        """A card that is no longer listed stays, with a fault, unless it was only divided anew."""
        self._reading = reading
        found = {device.id: device for device in reading.devices}
        cards = {device.parent or device.id for device in reading.devices}
        for old in self.seen.values():
            if old.id not in found and ((old.parent or old.id) not in cards or held(old.id)):
                fault = reading.unreadable.get(old.card_index, "is no longer listed by the driver")
                if reading.error:
                    fault = f"cannot be read: {reading.error}"
                found[old.id] = replace(
                    old, fault=fault, memory_used_mib=None, utilization=None, processes=None
                )
        self.seen = dict(sorted(found.items(), key=lambda item: [int(n) for n in item[1].index.split(":")]))
        self._choose()

    def find(self, target: str) -> str | None:
        """By UUID or index, which may be written like `gpu0`. A lost card's index may have passed on."""
        for name in (target.lower(), target.lower().removeprefix("gpu").lstrip(": ")):
            named = [d for d in self.pool.values() if name in (d.id.lower(), d.index.lower())]
            if named:
                return min(named, key=lambda device: device.fault is not None).id
        return None

    def env(self, card_ids: Iterable[str]) -> dict[str, str]:
        """What shows a job these cards, and hides the others from it."""
        values: dict[str, list[str]] = {"CUDA_VISIBLE_DEVICES": []}
        for entry in self.declared.values():
            values |= {name: [] for name in entry.env if "VISIBLE" in name}
        for card_id in card_ids:
            own = self.declared[card_id].env if card_id in self.declared else None
            for name, value in (own or {"CUDA_VISIBLE_DEVICES": card_id}).items():
                values.setdefault(name, []).append(value)
        return {name: ",".join(dict.fromkeys(parts)) for name, parts in values.items()}

    def warnings(self) -> list[str]:
        found = []
        if not self.pool:
            why = self._reading.error or "the NVIDIA driver lists none that can be used"
            if self.seen or not self.needs_reading:
                why = "jobs.devices leaves none"
            found.append(f"No GPU found: {why}. Jobs that need no GPU still run.")
        known = {device.card_index for device in self.seen.values()}
        for index, fault in self._reading.unreadable.items():
            if index not in known and (self._named is None or index in self._named):
                found.append(f"GPU {index} {fault}, so it is not in the pool. See what nvidia-smi says.")
        there = ", ".join(device.index for device in self.seen.values()) or "none"
        found += [
            f"jobs.devices names {name}, but no card has that index or UUID (found: {there}). "
            "Correct it, or give it a type to declare another accelerator."
            for name in self._named or ()
            if not self._meant[name]
        ]
        return found

    def _choose(self) -> None:
        # An index keeps meaning the card that it first meant: numbers shift when a card drops out.
        known = {*self.seen, *(device.parent for device in self.seen.values())}
        self._meant = {
            name: self._meant.get(name, set()) & known or self._ids_for(name.lower())
            for name in self._named or ()
        }
        meant = set().union(*self._meant.values())
        self.pool = {
            device.id: device
            for device in self.seen.values()
            if self._named is None or device.id in meant or device.parent in meant
        }
        for entry in self.declared.values():
            memory_mib = entry.memory >> 20 if entry.memory else None
            self.pool[entry.id] = Device(
                id=entry.id, index=entry.id, type=entry.type or "", memory_total_mib=memory_mib
            )

    def _ids_for(self, name: str) -> set[str]:
        ids = set()
        for device in self.seen.values():
            if name in (device.id.lower(), device.index):
                ids.add(device.id)
            elif device.parent and name in (device.parent.lower(), device.card_index):
                ids.add(device.parent)
        return ids
