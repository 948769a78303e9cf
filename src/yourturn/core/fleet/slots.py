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
        slot.offer = replace(slot.offer or Offer(), names=_names(rules, apis), apis=apis)


def share_offer(slots: Sequence[Backend], own: Backend, found: Offer) -> Offer:
    """What a replica has turned out to speak goes for all. The settings alone say which models it has."""
    assert own.offer and own.engine
    apis = own.offer.apis | found.apis
    names = _names(own.engine, apis)
    for slot in slots:
        if slot.offer and slot is not own:
            slot.offer = replace(slot.offer, names=names, apis=apis)
    return replace(own.offer, names=names, apis=apis, slots=found.slots)


def _names(rules: EngineRules, apis: frozenset[str]) -> dict[str, str]:
    """Ollama lists `smol` as `smol:latest`, and its clients ask for either."""
    names: dict[str, str] = {}
    for model in rules.models if "ollama" in apis else ():
        if ":" not in (bare := model.removesuffix(":latest")):
            names |= {bare: model, f"{bare}:latest": model}
    return names | {model: model for model in rules.models}
