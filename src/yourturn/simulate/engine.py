"""A model of an inference engine: iteration-level batching, a FIFO queue and a pool of KV tokens.

It has no clock. A driver calls `begin_step`, lets the time pass, and calls `end_step`.
"""

from dataclasses import dataclass

from yourturn.core.window import Load


@dataclass(frozen=True, slots=True)
class EngineSpec:
    step_s: float
    per_sequence_s: float  # Added to a step for each sequence that decodes in it.
    per_prompt_token_s: float
    prompt_tokens_per_step: int
    max_sequences: int
    pool_tokens: int  # A sequence reserves its input and output on admission.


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
    read: int = 0
    generated: int = 0

    @property
    def size(self) -> int:
        return self.prompt_tokens + self.output_tokens

    @property
    def finished(self) -> bool:
        return self.generated >= self.output_tokens


class Engine:
    def __init__(self, spec: EngineSpec) -> None:
        self.spec = spec
        self._waiting: dict[Sequence, None] = {}
        self._running: dict[Sequence, None] = {}
        self._reserved = 0

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def load(self) -> Load:
        return Load(len(self._waiting), len(self._running), self._reserved / self.spec.pool_tokens)

    def add(self, sequence: Sequence) -> None:
        if sequence.size > self.spec.pool_tokens:
            raise ValueError(f"{sequence.size} tokens do not fit in a pool of {self.spec.pool_tokens}")
        self._waiting[sequence] = None

    def drop(self, sequence: Sequence) -> None:
        self._waiting.pop(sequence, None)
        if sequence in self._running:
            del self._running[sequence]
            self._reserved -= sequence.size

    def begin_step(self) -> float:
        """Fill the batch, and return how long this step takes."""
        spec = self.spec
        reading = [sequence for sequence in self._running if sequence.read < sequence.prompt_tokens]
        decoding = len(self._running) - len(reading)
        budget = spec.prompt_tokens_per_step
        while budget and (sequence := reading.pop(0) if reading else self._admit()):
            chunk = min(budget, sequence.prompt_tokens - sequence.read)
            sequence.read += chunk
            budget -= chunk
        prompt_tokens = spec.prompt_tokens_per_step - budget
        return spec.step_s + decoding * spec.per_sequence_s + prompt_tokens * spec.per_prompt_token_s

    def end_step(self) -> list[Sequence]:
        """Return the sequences that have gained a token."""
        advanced = [sequence for sequence in self._running if sequence.read >= sequence.prompt_tokens]
        for sequence in advanced:
            sequence.generated += 1
            if sequence.finished:
                self.drop(sequence)
        return advanced

    def _admit(self) -> Sequence | None:
        head = next(iter(self._waiting), None)
        if head is None or len(self._running) >= self.spec.max_sequences:
            return None
        if self._reserved + head.size > self.spec.pool_tokens:
            return None
        del self._waiting[head]
        self._running[head] = None
        self._reserved += head.size
        return head
