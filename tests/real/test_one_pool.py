"""The example of docs/engines.md: real llama.cpp and real PyTorch take turns at one card."""

import os
import re
from contextlib import closing

import openai

from testbed import engines
from tests.real.test_training import ENV, HERE, PYTHON, STEPS, recipe
from tests.support.jobs import ME
from yourturn import Client, State


def test_training_gives_way_to_a_request_and_then_finishes_as_if_it_had_not(folder, monkeypatch):
    engines.install("llama"), engines.install("torch")
    page = (HERE.parents[1] / "docs/engines.md").read_text()
    (folder / "pool.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    (folder / "train.py").write_text(recipe("PyTorch"))
    monkeypatch.setenv("PATH", f"{engines.CACHE / 'llama/bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MODEL", str(engines.CACHE / "models/smol.gguf"))
    monkeypatch.setenv("USER", ME)
    monkeypatch.setenv("LLAMA_ARG_THREADS", "1")
    options = {"tier": "batch", "preemptible": True, "workdir": str(folder), "env": ENV}
    command = [PYTHON, HERE / "model.py", "train.py"]

    flags = ("--config", folder / "pool.yaml", "--fake-gpus", 1)
    with engines.gateway(*flags, state=folder / "s") as server, Client(state_dir=folder / "s") as client:
        try:
            job, log = client.submit([*command, "13"], **options).id, ""
            with closing(client.logs(job, follow=True)) as pieces:
                while "paused" not in log:
                    log += next(pieces).decode()
                chat = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0).chat
                question = [{"role": "user", "content": "What is the capital of France?"}]
                reply = chat.completions.create(model="smol", messages=question, max_tokens=12, temperature=0)
                assert "Paris" in reply.choices[0].message.content
                assert client.ticket(job).reason.code == "inference"
                log += b"".join(pieces).decode()
            ticket = client.wait(job, timeout=90)
            assert (ticket.state, ticket.job.preemptions, log.count("stepped\n")) == (State.DONE, 1, STEPS)
            assert client.ticket(client.status().engines[0].job).reason.code == "scaled_down"
            straight = b"".join(client.logs(client.submit(command, **options).id, follow=True)).decode()
            assert re.findall(r"weights \w+", log) == [re.search(r"weights \w+", straight)[0]]
        finally:
            for left in list(client.tickets()):  # Jobs outlive their server.
                client.cancel(left.id)
                client.wait(left.id, timeout=90)
