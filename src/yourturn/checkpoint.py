"""For a training loop that may be preempted. It needs only the standard library, and works outside yourturn.

if folder := checkpoint.latest():
    load(folder / "state.pt")
for step in range(done, steps):
    train()
    if checkpoint.requested():
        with checkpoint.saving() as folder:
            save(folder / "state.pt")
        checkpoint.exit_saved()
checkpoint.finished()
"""

import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

__all__ = ["directory", "exit_saved", "finished", "latest", "listen", "requested", "saving"]

_listening = False
_requested = False


def directory() -> Path:
    """The job's checkpoint folder, which is the same on every attempt. Outside yourturn, `./checkpoints`."""
    return Path(os.environ.get("YOURTURN_CHECKPOINT_DIR") or "checkpoints").absolute()


def listen() -> None:
    """From now on the job's stop signal makes `requested` true, and no longer ends the process."""
    global _listening
    if _listening:
        return
    if threading.current_thread() is not threading.main_thread():
        raise RuntimeError("only the main thread can catch signals; call checkpoint.listen() there first")
    number = _stop_signal()
    before = signal.signal(number, _on_signal)
    _listening = True

    def leave_workers_as_they_were() -> None:  # Or a `multiprocessing.Pool` could not terminate them.
        global _listening
        if signal.getsignal(number) is _on_signal:
            signal.signal(number, signal.SIG_DFL if before is None else before)
            _listening = False

    if sys.platform != "win32":
        os.register_at_fork(after_in_child=leave_workers_as_they_were)


def requested() -> bool:
    """Whether the job has been asked to stop. The first call starts to `listen`."""
    listen()
    return _requested


def latest() -> Path | None:
    """The folder of the last `saving` that was completed."""
    saved = _saved()
    return saved[max(saved)] if saved else None


@contextmanager
def saving(*, keep: int = 2, barrier: Callable[[], object] | None = None) -> Iterator[Path]:
    """An empty folder to write into. It becomes `latest` when the block ends, whole or not at all.

    The last `keep` are kept. Of several ranks, either only the first calls this, or all do, with a `barrier`
    such as `torch.distributed.barrier`.
    """
    if keep < 1:
        raise ValueError(f"keep is {keep}, which would delete the checkpoint just saved; make it 1 or more")
    first = _rank() == 0
    if not first and barrier is None:
        raise RuntimeError("save on rank 0 only, or on every rank with saving(barrier=dist.barrier)")
    meet = barrier or (lambda: None)
    partial = directory() / ".partial"
    if first:
        if partial.exists():
            shutil.rmtree(partial)
        partial.mkdir(parents=True)
    meet()
    try:
        yield partial
        meet()
    except BaseException:
        if first:
            shutil.rmtree(partial, ignore_errors=True)
        raise
    if first:
        _commit(partial, keep)
    meet()


def exit_saved() -> NoReturn:
    """End this attempt with work left to do. The exit code is that of a process ended by the stop signal."""
    sys.exit(128 + _stop_signal())


def finished() -> None:
    """Say that the work is done, so that the job is not run again if it is being preempted just now."""
    if path := os.environ.get("YOURTURN_FINISHED_FILE"):
        with suppress(OSError):  # At worst it runs once more, which is better than failing at the very end.
            Path(path).touch()


def _on_signal(*_: object) -> None:
    global _requested
    _requested = True


def _stop_signal() -> signal.Signals:
    name = os.environ.get("YOURTURN_SIGNAL") or "TERM"
    return signal.Signals[f"SIG{name.upper().removeprefix('SIG')}"]


def _rank() -> int:
    several = os.environ.get("WORLD_SIZE", "1") != "1"
    return int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or 0) if several else 0


def _saved() -> dict[int, Path]:
    names = ((re.fullmatch(r"saved-([0-9]+)", path.name), path) for path in directory().glob("saved-*"))
    return {int(match[1]): path for match, path in names if match}


def _commit(partial: Path, keep: int) -> None:
    for path in (*partial.rglob("*"), partial):
        if not path.is_symlink():
            _flush(path)
    older = _saved()
    partial.rename(partial.with_name(f"saved-{max(older, default=0) + 1:06}"))
    _flush(partial.parent)
    for number in sorted(older, reverse=True)[keep - 1 :]:
        shutil.rmtree(older[number], ignore_errors=True)


def _flush(path: Path) -> None:
    windows = sys.platform == "win32"  # It flushes only files, and only those open for writing.
    if path.is_file() or (path.is_dir() and not windows):
        fd = os.open(path, os.O_RDWR if windows else os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)
