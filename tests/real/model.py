"""What the recipes in docs/checkpoints.md take as given. It runs under the testbed's Python, which has torch.

usage: model.py RECIPE [STEPS]...

Attempt N pauses after the Nth number of steps until it is asked to stop, so that a preemption is never late.
"""

import hashlib
import itertools
import multiprocessing
import os
import runpy
import select
import sys

import torch
from torch import nn

from yourturn import checkpoint

recipe, *pauses = sys.argv[1:]
pause = dict(enumerate(map(int, pauses), 1)).get(int(os.environ["YOURTURN_ATTEMPT"]))
steps = itertools.count(1)


def after_step(*_):
    os.write(1, b"stepped\n")
    if next(steps) == pause:
        os.write(1, b"paused\n")
        while not checkpoint.requested():
            select.select([], [], [], 0.01)
        workers = [worker.sentinel for worker in multiprocessing.active_children()]
        assert len(workers) == 2 and not select.select(workers, [], [], 0.2)[0], "The signal hit the workers."


torch.manual_seed(1)
inputs = torch.randn(320, 16)
model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 4))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
optimizer.register_step_post_hook(after_step)
dataset = torch.utils.data.TensorDataset(inputs, inputs[:, :4].argmax(1))
given = {"model": model, "optimizer": optimizer, "loss": nn.CrossEntropyLoss(), "dataset": dataset}
runpy.run_path(recipe, given | {"epochs": 6})

accuracy = (model.eval()(inputs).argmax(1) == dataset.tensors[1]).float().mean()
assert accuracy > 0.9, f"It learned little: {accuracy}"
weights = b"".join(each.detach().numpy().tobytes() for each in model.parameters())
os.write(1, f"weights {hashlib.sha256(weights).hexdigest()}\n".encode())
