"""One adapter per engine: how to recognize it, what it serves, and how loaded it is."""

from yourturn.gateway.engines.base import Adapter, Away, NoGauge, Probe
from yourturn.gateway.engines.llamacpp import LlamaCpp
from yourturn.gateway.engines.ollama import Ollama
from yourturn.gateway.engines.sglang import SGLang
from yourturn.gateway.engines.tgi import Tgi
from yourturn.gateway.engines.triton import Triton
from yourturn.gateway.engines.vllm import Vllm

# In the order they are tried. Some engines imitate Ollama's routes, so it comes late.
ADAPTERS: tuple[type[Adapter], ...] = (LlamaCpp, SGLang, Vllm, Tgi, Triton, Ollama, Adapter)

__all__ = ["ADAPTERS", "Adapter", "Away", "NoGauge", "Probe"]
