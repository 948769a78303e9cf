"""llama.cpp's server. /props gives its exact number of slots."""

from dataclasses import replace

from yourturn.core.backend import Offer
from yourturn.core.window import Load
from yourturn.gateway.engines.base import Adapter, NoGauge, Probe
from yourturn.gateway.upstream import Upstream


class LlamaCpp(Adapter):
    name = "llama.cpp"
    apis = frozenset({"openai", "anthropic"})
    overload_statuses = frozenset({503})
    # It closes a connection after a stream without saying so, and a request that raced that close
    # could not safely be sent again.
    reuses_connections = False
    # Its last chunk has `timings`, which `include_usage` would move to a chunk that we then hide.
    needs_usage_option = False
    # It looks only after a second in which none of its slots has produced a result.
    misses_hangups = True

    async def recognizes(self, probe: Probe) -> bool:
        return await probe.owned_by("llamacpp") or isinstance(await probe.field("/props", "total_slots"), int)

    async def offer(self, probe: Probe) -> Offer:
        offer = await super().offer(probe)
        names = dict(offer.names)
        for model in await probe.models():
            if isinstance(aliases := model.get("aliases"), list):
                names |= {alias: model["id"] for alias in aliases if isinstance(alias, str)}
        slots = await probe.field("/props", "total_slots")
        is_router = await probe.field("/props", "role") == "router"  # It loads one of many models by name.
        slots = slots if isinstance(slots, int) and slots > 0 and not is_router else None
        return replace(offer, names=names, slots=slots, ignores_name=not is_router)

    async def load(self, upstream: Upstream) -> Load:
        raise NoGauge  # A scrape blocks while a prompt is read, and in older builds wakes a sleeping model.
