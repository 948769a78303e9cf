"""CPU time of the doctor's advice for a made-up fleet: python -m benchmarks.advice [CARDS [SAMPLES]]"""

import random
import sys
import time

from yourturn.doctor.advice import advise
from yourturn.doctor.cards import Card, Sample, Tenant
from yourturn.doctor.snapshot import Snapshot


def card(number: int, samples: int, chance: random.Random) -> Card:
    """A fifth are idle, a fifth busy, a fifth busy for a third of the time, and the rest light."""
    rush, memory_mib = chance.randrange(samples), 1024 * chance.choice([2, 5, 8, 20, 60])
    habit = chance.choice(
        [
            lambda _: 0.0,
            lambda _: chance.uniform(80, 100),
            lambda step: 90.0 * ((step + rush) % samples < samples / 3),
            *[lambda _: chance.uniform(0, 14)] * 2,
        ]
    )
    return Card(
        id=f"GPU-{number}",
        model="NVIDIA H100 80GB HBM3",
        node=f"node-{number // 8}",
        memory_total_mib=81559,
        tenants=[Tenant(kind="Pod", namespace="ml", name=f"pod-{number}")],
        samples=[Sample(30.0 * step, habit(step), memory_mib) for step in range(samples)],
    )


def main(cards: int = 8000, samples: int = 120) -> None:
    chance = random.Random(1)
    snapshot = Snapshot(cards=[card(number, samples, chance) for number in range(cards)])
    began = time.process_time()
    advice = advise(snapshot, [])
    print(f"{cards:,} cards of {samples} samples: {time.process_time() - began:.2f} s")
    for item in advice:
        print(f"  {item.title}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
