"""vLLM. Its gauges are on by default, and its optional queue caps answer 503 before a request starts."""

from yourturn.gateway.engines.base import Adapter, Probe


class Vllm(Adapter):
    name = "vllm"
    priority_order = "low-first"
    apis = frozenset({"openai", "anthropic"})
    overload_statuses = frozenset({503})

    async def recognizes(self, probe: Probe) -> bool:
        if await probe.status("/v1/models") == 401:  # Its API key guards /v1, and not these.
            return bool(await probe.field("/version", "version")) and await probe.status("/ping") == 200
        return await probe.owned_by("vllm")
