"""Ollama. It reports neither its queue nor its slots, so its window is learned from our own requests."""

from yourturn.core.backend import Offer
from yourturn.core.window import Load
from yourturn.gateway.engines.base import Adapter, NoGauge, Probe, named_entries
from yourturn.gateway.upstream import Upstream


class Ollama(Adapter):
    name = "ollama"
    apis = frozenset({"openai", "anthropic", "ollama"})
    overload_statuses = frozenset({503})

    async def recognizes(self, probe: Probe) -> bool:
        return bool(await probe.field("/api/version", "version"))

    async def offer(self, probe: Probe) -> Offer:
        names: dict[str, str] = {}
        for entry in named_entries(await probe.field("/api/tags", "models"), "name"):
            model = entry["name"].removesuffix(":latest")
            names |= dict.fromkeys((entry["name"].lower(), model.lower()), model)
        return Offer(names, self.apis, ignores_case=True)

    async def load(self, upstream: Upstream) -> Load:
        raise NoGauge
