"""What is worth saying of one measured card."""

from collections.abc import Iterator

from yourturn.doctor import activity
from yourturn.doctor.cards import Card
from yourturn.doctor.report import Finding
from yourturn.doctor.wording import size
from yourturn.types.units import show_duration

_HELD_MIB = 512  # Below this is a display, or MIG's own bookkeeping.
_PROGRAMS_XIDS = {13, 31, 43, 45, 68, 109}  # The device plugin ignores these too.
_XIDS = {
    48: "a double-bit memory error",
    63: "a memory row to remap",
    64: "a failure to remap memory",
    74: "an NVLink error",
    79: "it fell off the bus",
    94: "a contained memory error",
    95: "an uncontained memory error",
    119: "its firmware did not answer",
}


def holders(card: Card) -> list[str]:
    return [f"{t.namespace}/{t.name}" if t.namespace else t.name for t in card.tenants if not t.desktop]


def watched(card: Card) -> str:
    count, span_s = len(activity.readings(card)), activity.span_s(card)
    return f"{count:,} samples" + (f" over {show_duration(span_s)}" if span_s else "")


def findings(card: Card, allocated: bool | None) -> list[Finding]:
    return [*_health(card), *_layout(card), *(() if card.mig else _use(card, allocated))]


def _health(card: Card) -> Iterator[Finding]:
    if card.fault:
        yield Finding("unhealthy", f"It {card.fault}.")
    if card.xid in _PROGRAMS_XIDS:
        yield Finding(
            "program_xid", f"Its last error was XID {card.xid}, which is usually a program's fault."
        )
    elif card.xid:
        meaning = f" ({_XIDS[card.xid]})" if card.xid in _XIDS else ""
        yield Finding("xid", f"Its last error was XID {card.xid}{meaning}. `dmesg` on its node says when.")


def _layout(card: Card) -> Iterator[Finding]:
    if card.mig:
        yield Finding("mig", "It is in MIG mode, so work runs only on its instances.")
    elif card.unified:
        yield Finding("unified_memory", "Its memory is unified: it has none but the machine's.")
    elif card.memory_total_mib is None and not card.fault:
        yield Finding("unknown_memory", "Its memory is unknown: no source gave its size.")


def _use(card: Card, allocated: bool | None) -> Iterator[Finding]:
    mean = activity.mean(card)
    idle = mean is not None and mean < activity.IDLE_PERCENT
    desktop = sum(tenant.memory_mib or 0 for tenant in card.tenants if tenant.desktop)
    held = (activity.memory_used(card) or 0) - desktop
    only_desktop = bool(card.tenants) and not holders(card)
    holds = held >= _HELD_MIB and not (only_desktop and not desktop)
    by = f" by {', '.join(holders(card)[:3])}" if holders(card) else ""
    if idle and allocated:
        memory = f", with {size(held)} in use" if holds else ""
        yield Finding(
            "allocated_idle", f"It is held{by}{memory}, and was {mean:.0f}% busy in {watched(card)}."
        )
    elif idle and holds:
        yield Finding("memory_held", f"{size(held)} is held{by} with next to no activity in {watched(card)}.")
    # An empty card can read as fully busy, so activity with no memory in use is not use.
    works = mean is not None and not idle and not only_desktop and activity.peak(card) != 0
    if allocated is False and (holds or works):
        what = f"has {size(held)} in use" if holds else f"was {mean:.0f}% busy"
        yield Finding("used_unallocated", f"Nothing is allocated on it, yet it {what}{by}.")
