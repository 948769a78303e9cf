"""What the example's cards did in the last two hours. The node with no device plugin exports nothing."""

from collections.abc import Callable
from random import Random

from yourturn.doctor.cards import Card, Inputs, Sample, Tenant
from yourturn.doctor.example.cluster import NODES, NOW

_STEP_S = 60
_STEPS = 121

_Habit = Callable[[int, Random], float]


def _idle(step: int, chance: Random) -> float:
    return 0


def _training(step: int, chance: Random) -> float:
    checkpoint = step % 50 == 37
    return 30 if checkpoint else chance.uniform(92, 100)


def _starved(step: int, chance: Random) -> float:
    return chance.uniform(85, 100) if chance.random() < 0.4 else chance.uniform(0, 4)


def _serving(rush: range) -> _Habit:
    return lambda step, chance: chance.uniform(25, 45) if step in rush else chance.uniform(3, 12)


# Node, index, holder, MiB in use and habit.
_CARDS: list[tuple[str, int, str | None, int, _Habit]] = [
    ("a100-1", 0, "nlp/finetune-7b", 71_300, _training),
    ("a100-1", 1, "vision/resnet", 46_900, _starved),
    ("a100-1", 2, None, 0, _idle),
    ("a100-1", 3, None, 0, _idle),
    ("a100-2", 0, "nlp/distill", 64_800, _training),
    ("a100-2", 1, "nlp/distill", 64_100, _training),
    ("a100-2", 2, None, 0, _idle),
    ("a100-2", 3, None, 0, _idle),
    ("t4-1", 0, "lab/notebook-1", 1_130, _idle),
    ("l4-1", 0, "search/embedder", 4_300, _serving(rush=range(15, 40))),
    ("l4-1", 1, "search/reranker", 6_200, _serving(rush=range(75, 95))),
]


def cards() -> list[Card]:
    chance, start = Random(1), NOW.timestamp() - _STEP_S * (_STEPS - 1)
    return [
        Card(
            id=f"GPU-example-{node}-{index}",
            model=NODES[node].name,
            node=node,
            index=str(index),
            memory_total_mib=NODES[node].memory_mib,
            tenants=[_tenant(holder)] if holder else [],
            inputs=Inputs(cpu_throttled=0.82) if habit is _starved else None,
            samples=[
                Sample(start + step * _STEP_S, round(habit(step, chance)), used_mib) for step in range(_STEPS)
            ],
        )
        for node, index, holder, used_mib, habit in _CARDS
    ]


def _tenant(path: str) -> Tenant:
    namespace, name = path.split("/")
    return Tenant(kind="Pod", namespace=namespace, name=name)
