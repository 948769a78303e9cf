"""A managed engine's backends. All offer the same, running or not, so its models keep one line each."""

from collections.abc import Sequence
from dataclasses import replace

from yourturn.core.backend import Backend, Offer
from yourturn.core.rules import EngineRules
from yourturn.types.status import BackendState


def prepare_slots(slots: Sequence[Backend], rules: EngineRules) -> None:
    apis = rules.apis.union(*(slot.offer.apis for slot in slots if slot.offer))
    for slot in slots:
        if not slot.engine:
            slot.state = BackendState.STOPPED
        slot.engine = rules
        slot.offer = replace(slot.offer or Offer(), names={name: name for name in rules.models}, apis=apis)


def share_offer(slots: Sequence[Backend], own: Backend, found: Offer) -> Offer:
    """What a replica has turned out to speak goes for all. The settings alone say which models it has."""
    assert own.offer
    apis = own.offer.apis | found.apis
    for slot in slots:
        if slot.offer and slot is not own:
            slot.offer = replace(slot.offer, apis=apis)
    return replace(own.offer, apis=apis, slots=found.slots)
