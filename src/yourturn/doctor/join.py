"""One card from all that several sources say of it."""

from collections.abc import Hashable, Iterable

import msgspec

from yourturn.doctor.cards import Card, Inputs, Sample, Tenant

_PLAIN = [name for name in Card.__struct_fields__ if name not in ("tenants", "samples", "inputs")]


def merge_cards(cards: Iterable[Card]) -> list[Card]:
    """By UUID, in order of first sight. Where sources disagree, the first counts."""
    groups: list[list[Card]] = []
    known: dict[Hashable, list[Card]] = {}
    for card in cards:
        keys = _keys(card)
        group = next((known[key] for key in keys if key in known), None)
        if group is None:
            groups.append(group := [])
        group.append(card)
        known.update(dict.fromkeys(keys, group))
    return [group[0] if len(group) == 1 else _merged(group) for group in groups]


def _keys(card: Card) -> list[Hashable]:
    """Only NVML gives a MIG instance's UUID. It shares the instance's slot with nvidia-smi."""
    slot = (card.index or "").partition(":")[2]
    return [card.id.lower(), *([(card.parent.lower(), slot)] if card.parent and slot else [])]


def _merged(cards: list[Card]) -> Card:
    merged = msgspec.structs.replace(cards[0])
    for card in cards[1:]:
        _fill(merged, card, _PLAIN)
    merged.tenants = merge_tenants(tenant for card in cards for tenant in card.tenants)
    merged.samples = _samples(cards)
    if inputs := [card.inputs for card in cards if card.inputs]:
        merged.inputs = Inputs()
        for more in inputs:
            _fill(merged.inputs, more, Inputs.__struct_fields__)
    return merged


def _fill(target: object, source: object, names: Iterable[str]) -> None:
    for name in names:
        if (value := getattr(target, name)) is None or value is False or value == "":
            setattr(target, name, getattr(source, name))


def merge_tenants(tenants: Iterable[Tenant]) -> list[Tenant]:
    """Each once, at its largest."""
    found: dict[Hashable, Tenant] = {}
    for tenant in tenants:
        key = (tenant.kind, tenant.namespace, tenant.name)
        if key not in found or (tenant.memory_mib or 0) > (found[key].memory_mib or 0):
            found[key] = tenant
    return list(found.values())


def _samples(cards: list[Card]) -> list[Sample]:
    """A moment counts once, whoever saw it. Samples with no time keep their order, and go first."""
    samples = [sample for card in cards for sample in card.samples]
    timed: dict[float, Sample] = {}
    for sample in samples:
        if sample.at is not None:
            other = timed.get(sample.at, sample)
            timed[sample.at] = Sample(
                sample.at,
                sample.utilization if other.utilization is None else other.utilization,
                sample.memory_used_mib if other.memory_used_mib is None else other.memory_used_mib,
            )
    return [sample for sample in samples if sample.at is None] + [timed[at] for at in sorted(timed)]
