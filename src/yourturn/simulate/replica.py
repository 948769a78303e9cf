"""An engine running in virtual time. A run of steps that only decode is one event."""

import math
from collections.abc import Callable, Iterable

from yourturn.simulate.call import Call
from yourturn.simulate.clock import Clock, Timer
from yourturn.simulate.engine import Engine, EngineSpec, Sequence

TRANSIT_S = 0.001  # So a request sent as one step ends misses the next, as it would over a network.
_REPORT_S = 0.25


class Replica:
    """`on_tokens` hears of a first token at once, and of later ones a few times a second and at the end."""

    def __init__(
        self,
        spec: EngineSpec,
        clock: Clock,
        on_end: Callable[[Call], None],
        on_tokens: Callable[[Call], None] | None = None,
        load_s: float = 0.0,
    ) -> None:
        self.engine = Engine(spec)
        self._clock, self._on_end, self._on_tokens = clock, on_end, on_tokens
        self._load_s = load_s  # The first step waits this long for the model.
        self._calls: dict[Sequence, Call] = {}
        self._streams: dict[Sequence, Call] = {}  # Those that have begun, and that someone listens to.
        self._timer = Timer(clock, self._turn)
        self._began_at = self._step_s = self._report_at = 0.0
        self._steps = 0  # In the run that is under way.
        self.most_waiting = 0

    def add(self, call: Call) -> None:
        sequence = Sequence(call.tokens_in, call.tokens_out, call.blocks)
        self._calls[sequence] = call
        self.engine.add(sequence)
        if self._timer.due == math.inf:
            self._timer.set(self._clock.now + self._load_s)
            self._load_s = 0.0
        else:
            self._cut_run_short()

    def drop(self, call: Call) -> None:
        for sequence in [sequence for sequence, held in self._calls.items() if held is call]:
            del self._calls[sequence]
            self._streams.pop(sequence, None)
            self.engine.drop(sequence)
        self._cut_run_short()

    def count_tokens(self) -> None:
        """Bring every call's `generated` up to this moment."""
        steps = self._steps_done()
        for sequence in self.engine.running:
            self._calls[sequence].generated = self.engine.generated(sequence, steps)

    def _steps_done(self) -> int:
        if self._steps <= 1:
            return 0
        return min(self._steps - 1, int((self._clock.now - self._began_at) / self._step_s))

    def _cut_run_short(self) -> None:
        if (steps := self._steps_done() + 1) < self._steps:
            self._steps = steps
            self._timer.set(self._began_at + steps * self._step_s)

    def _turn(self) -> None:
        if self._steps:
            self._end_run()
        if self.engine.busy:
            self._begin_run()

    def _begin_run(self) -> None:
        self._began_at, self._step_s = self._clock.now, self.engine.begin_step()
        self._steps = self.engine.steps_alike()
        if self._streams and self._steps > 1:
            until_report = math.ceil((self._report_at - self._began_at) / self._step_s)
            self._steps = max(1, min(self._steps, until_report))
        self._timer.set(self._began_at + self._steps * self._step_s)
        self.most_waiting = max(self.most_waiting, len(self.engine.waiting))

    def _end_run(self) -> None:
        now = self._clock.now
        started, finished = self.engine.end_step(self._steps)
        self._steps = 0
        if now >= self._report_at:
            self._report_at = now + _REPORT_S
            self._report(self._streams)
        for sequence in started:
            call = self._calls[sequence]
            call.first_token_at, call.cached_tokens = now, sequence.cached
            if self._on_tokens and call.streams and call.ticket:
                self._streams[sequence] = call
                self._report((sequence,))
        for sequence in finished:
            if sequence in self._streams:
                self._report((sequence,))
                del self._streams[sequence]
            call = self._calls.pop(sequence)
            call.generated, call.ended_at = call.tokens_out, now
            self._on_end(call)

    def _report(self, sequences: Iterable[Sequence]) -> None:
        for sequence in sequences:
            call = self._streams[sequence]
            call.generated = self.engine.generated(sequence)
            if self._on_tokens:
                self._on_tokens(call)
