"""The demo's job: `python trainer.py SECONDS`. It only sleeps, but logs and resumes as training does."""

import os
import signal
import sys
import threading
from pathlib import Path

_STEP_S = 0.5


def train(seconds: float, checkpoint: Path) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    steps = round(seconds / _STEP_S)
    done = int(checkpoint.read_text()) if checkpoint.exists() else 0
    print(f"Simulated training on {os.environ.get('CUDA_VISIBLE_DEVICES')}, from step {done}.", flush=True)
    for step in range(done + 1, steps + 1):
        stopped = stop.wait(_STEP_S)
        print(f"step {step}/{steps}  loss {4 / step**0.3:.3f}", flush=True)
        if stopped:
            checkpoint.write_text(str(step))
            print(f"Saved a checkpoint at step {step}.", flush=True)
            sys.exit(128 + signal.SIGTERM)


if __name__ == "__main__":
    train(float(sys.argv[1]), Path(os.environ["YOURTURN_CHECKPOINT_DIR"], "step"))
