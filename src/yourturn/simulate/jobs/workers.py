"""Long replays side by side, each in a process of its own.

A pool would report no progress, and its workers would outlive a parent that is killed.
"""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection, wait

from yourturn.simulate.jobs.study import JobStudy, Measured, Trial
from yourturn.simulate.workload import Watcher
from yourturn.types.errors import YourturnError

FEWEST_JOBS = 1000  # With fewer, starting a process takes longer than it saves.

_MOST_AT_ONCE = 6
_YOUNG_OBJECTS = 50_000  # Between two garbage collections.


def measure_all(study: JobStudy, trials: Sequence[Trial], watcher: Watcher | None) -> dict[Trial, Measured]:
    progress = dict.fromkeys(trials, 0.0)
    measured: dict[Trial, Measured] = {}

    def hear(trial: Trial, news: float | Measured) -> None:
        if isinstance(news, Measured):
            measured[trial], progress[trial] = news, 1.0
        else:
            progress[trial] = news
        if watcher:
            watcher(sum(progress.values()) / len(trials))

    if min(len(trials), os.cpu_count() or 1) > 1 and len(study.trace.jobs) >= FEWEST_JOBS:
        for first in range(0, len(trials), _MOST_AT_ONCE):
            _side_by_side(study, trials[first : first + _MOST_AT_ONCE], hear)
    else:
        for trial in trials:
            _measure(study, trial, partial(hear, trial))
    return measured


def _measure(study: JobStudy, trial: Trial, tell: Callable[[float | Measured], None]) -> None:
    tell(study.measure(trial, tell))


def _side_by_side(
    study: JobStudy, trials: Sequence[Trial], hear: Callable[[Trial, float | Measured], None]
) -> None:
    # Not a fork: the progress bar has a thread.
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        running = {}
        for trial in trials:
            ours, theirs = context.Pipe(duplex=False)
            with theirs:
                worker = context.Process(target=_work, args=(study, trial, theirs))
                worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
            running[stack.enter_context(ours)] = trial
        while running:
            ready = wait(list(running))
            for pipe in [pipe for pipe in running if pipe in ready]:
                try:
                    news = pipe.recv()
                except EOFError:
                    raise YourturnError(
                        "A replay's process died, perhaps for lack of memory. Compare fewer at once."
                    ) from None
                hear(running.pop(pipe) if isinstance(news, Measured) else running[pipe], news)


def _work(study: JobStudy, trial: Trial, parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.freeze()  # The trace stays to the end, and a replay makes few cycles.
    gc.set_threshold(_YOUNG_OBJECTS)
    with suppress(BrokenPipeError):
        _measure(study, trial, parent.send)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
