"""A model of an inference engine: iteration-level batching, a FIFO queue and a pool of KV tokens.

It has no clock. A driver calls `begin_step`, lets the time pass, and calls `end_step`. A step touches
only the sequences that start or finish in it, however large the batch.
"""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from heapq import heappop, heappush

from yourturn.core.window import Load
from yourturn.simulate.cache import PrefixCache


@dataclass(frozen=True, slots=True)
class EngineSpec:
    step_s: float
    per_sequence_s: float  # Added to a step for each sequence that decodes in it.
    per_prompt_token_s: float
    prompt_tokens_per_step: int
    max_sequences: int
    pool_tokens: int  # A sequence reserves its input and output on admission.
    cache_tokens: float | None = None  # Of the prefix cache, which may be infinite. By default as the pool.

    @property
    def cache_size(self) -> float:
        return self.pool_tokens if self.cache_tokens is None else self.cache_tokens


PRESETS = {
    # Invented constants, for an engine that is large and quick.
    "fast-256": EngineSpec(0.008, 0.00005, 0.00004, 8192, 256, 400_000),
    # Fitted to the run of Llama-2-7B on an A10G that Sheng et al. (OSDI 2024) recorded.
    "a10g-7b": EngineSpec(0.0265, 0.0002, 0.0002, 4096, 256, 10_000),
    # Invented constants, for a desktop engine.
    "small-4": EngineSpec(0.02, 0.001, 0.0002, 2048, 4, 16_384),
}


@dataclass(slots=True, eq=False)
class Sequence:
    prompt_tokens: int
    output_tokens: int
    blocks: tuple[int, ...] = ()
    cached: int = 0
    read: int = 0
    first_step: int | None = None  # The one that gives its first token.

    @property
    def size(self) -> int:
        return self.prompt_tokens + self.output_tokens


class Engine:
    def __init__(self, spec: EngineSpec) -> None:
        self.spec = spec
        self.waiting: OrderedDict[Sequence, None] = OrderedDict()
        self.running: dict[Sequence, None] = {}
        self._cache = PrefixCache(spec.cache_size)
        self._reserved = 0
        self._step = 0  # The number of the one under way, or else of the next.
        self._half_read: Sequence | None = None
        self._starting: list[Sequence] = []
        self._ending: defaultdict[int, list[Sequence]] = defaultdict(list)  # By their last step.
        self._last_steps: list[int] = []  # A heap of those keys.

    @property
    def busy(self) -> bool:
        return bool(self.waiting or self.running)

    def load(self) -> Load:
        return Load(len(self.waiting), len(self.running), self._reserved / self.spec.pool_tokens)

    def generated(self, sequence: Sequence, steps_on: int = 0) -> int:
        """Its output so far, or as it will be that many steps on."""
        if sequence.first_step is None:
            return 0
        return min(sequence.output_tokens, self._step + steps_on - sequence.first_step)

    def add(self, sequence: Sequence) -> None:
        if sequence.size > self.spec.pool_tokens:
            raise ValueError(f"{sequence.size} tokens do not fit in a pool of {self.spec.pool_tokens}")
        self.waiting[sequence] = None

    def drop(self, sequence: Sequence) -> None:
        self.waiting.pop(sequence, None)
        if sequence in self.running:
            del self.running[sequence]
            self._reserved -= sequence.size
        if sequence is self._half_read:
            self._half_read = None

    def begin_step(self) -> float:
        """Fill the batch, and return how long this step takes."""
        spec = self.spec
        decoding = len(self.running) - (self._half_read is not None)
        budget = spec.prompt_tokens_per_step
        while budget and (sequence := self._half_read or self._admit()):
            chunk = min(budget, sequence.prompt_tokens - sequence.read)
            sequence.read += chunk
            budget -= chunk
            self._half_read = sequence if sequence.read < sequence.prompt_tokens else None
            if not self._half_read:
                self._start(sequence)
        prompt_tokens = spec.prompt_tokens_per_step - budget
        return spec.step_s + decoding * spec.per_sequence_s + prompt_tokens * spec.per_prompt_token_s

    def steps_alike(self) -> int:
        """How many steps, from the one just begun, only decode the same batch, unless work comes or goes."""
        if self._starting or self._half_read:
            return 1
        return self._last_steps[0] - self._step + 1

    def end_step(self, count: int = 1) -> tuple[list[Sequence], list[Sequence]]:
        """End that many alike. Returns the sequences whose prompt is now read, and those that finished."""
        self._step += count
        started = [sequence for sequence in self._starting if sequence in self.running]
        self._starting.clear()
        finished = []
        if self._last_steps and self._last_steps[0] < self._step:
            finished = [s for s in self._ending.pop(heappop(self._last_steps)) if s in self.running]
            for sequence in finished:
                self.drop(sequence)
        return started, finished

    def _admit(self) -> Sequence | None:
        if not self.waiting or len(self.running) >= self.spec.max_sequences:
            return None
        head = next(iter(self.waiting))
        if self._reserved + head.size > self.spec.pool_tokens:
            return None
        del self.waiting[head]
        self.running[head] = None
        self._reserved += head.size
        if head.blocks:
            head.read = head.cached = min(head.prompt_tokens, self._cache.read(head.blocks))
        return head

    def _start(self, sequence: Sequence) -> None:
        sequence.first_step = self._step
        self._starting.append(sequence)
        last_step = self._step + max(0, sequence.output_tokens - 1)
        if last_step not in self._ending:
            heappush(self._last_steps, last_step)
        self._ending[last_step].append(sequence)
