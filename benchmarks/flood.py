"""The flood on a real engine: 40 streams of 32 tokens from one user, and a light user's after 1 s and 8 s.

usage: python -m benchmarks.flood llama|ollama|ollama-1|vllm [ROUNDS]

Each round runs it direct and through a fresh `yourturn serve` with no settings, in alternating order.
A service time is how long one flood request takes on the full engine: the direct flood's length,
times the slots, over its 40 requests. Run vllm inside testbed/netns.sh.
"""

import asyncio
import sys
from functools import partial
from statistics import median

from testbed import engines
from yourturn.simulate.flood import Outcome, Plan, Target

ENGINES = {
    "llama": (engines.llama, 4),
    "ollama": (partial(engines.ollama, 4), 4),
    "ollama-1": (engines.ollama, 1),
    "vllm": (engines.vllm, 4),
}
PLAN = Plan(flood=40, tokens=32, light_at_s=(1.0, 8.0))


async def flood(url: str, plan: Plan = PLAN) -> Outcome:
    async with Target(url, engines.MODEL) as target:
        return await target.flood(plan)


def warm(url: str, slots: int) -> None:
    """Loads the model and puts the flood's prompt in every slot's cache, whatever the last run left there."""
    asyncio.run(flood(url, Plan(slots, PLAN.tokens, ())))


def run_direct(url: str, slots: int) -> Outcome:
    warm(url, slots)
    return asyncio.run(flood(url))


def run_queued(url: str, slots: int) -> Outcome:
    warm(url, slots)
    with engines.gateway("--backend", url) as server:
        return asyncio.run(flood(server.url))


def main(name: str, rounds: int) -> None:
    start, slots = ENGINES[name]
    shares, waits = [], []
    with start() as engine:
        for number in range(rounds):
            queued = run_queued(engine.url, slots) if number % 2 else None
            direct = run_direct(engine.url, slots)
            queued = queued or run_queued(engine.url, slots)
            service_s = direct.flood_done_s * slots / PLAN.flood
            shares.append(queued.tokens_per_s / direct.tokens_per_s)
            waits.append(queued.light_first_token_max_s / service_s)
            print(
                f"{name}: service time {service_s:.2f} s. Worst light first token: "
                f"{direct.light_first_token_max_s:.1f} s direct, {queued.light_first_token_max_s:.2f} s "
                f"queued. Throughput: {shares[-1]:.1%} of {direct.tokens_per_s:.1f} tokens/s.",
                flush=True,
            )
    print(f"{name}: worst wait {max(waits):.2f} service times, median throughput {median(shares):.1%}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 3)
