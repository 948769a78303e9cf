"""Single-item requests from 64 clients to all-MiniLM-L6-v2: direct, and through `yourturn serve` with merge.

usage: python -m benchmarks.merge [kserve|llama] [CONCURRENCY] [ROUNDS]

Each client is a user of its own, and sends a short query as soon as its last is answered. Each round runs
direct and merged, in alternating order. The ratio is the median of the rounds'.
"""

import asyncio
import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import aiohttp
import httpx

from testbed import engines

CLIENTS, SECONDS = 64, 4.0
EMBED, INFER = "/v1/embeddings", "/v2/models/minilm/infer"
WORDS = ["fair", "line", "shared", "card", "model", "night", "river", "cheap", "train", "paper", "how", "why"]


def query(chance: random.Random) -> str:
    return " ".join(chance.choices(WORDS, k=chance.randint(3, 6)))


def body(path: str, text: str) -> dict[str, object]:
    if path == EMBED:  # As the OpenAI SDK asks for it.
        return {"model": "minilm", "input": text, "encoding_format": "base64"}
    return {"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": [text]}]}


@contextmanager
def merging(url: str, concurrency: int | str = "auto", **merge: object) -> Iterator[engines.Child]:
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder) / "settings.yaml"
        backend = {"url": url, "concurrency": concurrency, "merge": merge}
        settings.write_text(json.dumps({"backends": [backend]}))
        with engines.gateway("--config", settings) as server:
            yield server


async def throughput(url: str, path: str, seconds: float = SECONDS) -> float:
    async def client(number: int) -> int:
        chance, count, headers = random.Random(number), 0, {"X-User": f"u{number}"}
        while time.monotonic() < began + seconds:
            async with http.post(url + path, json=body(path, query(chance)), headers=headers) as response:
                await response.read()
            count += 1
        return count

    async with aiohttp.ClientSession(raise_for_status=True) as http:
        began = time.monotonic()
        return sum(await asyncio.gather(*map(client, range(CLIENTS)))) / (time.monotonic() - began)


def compare(direct: str, merged: str, path: str, rounds: int) -> None:
    rates: dict[str, list[float]] = {direct: [], merged: []}
    asyncio.run(throughput(merged, path, 1.0))
    for turn in range(rounds):
        for url in (direct, merged) if turn % 2 else (merged, direct):
            rates[url].append(asyncio.run(throughput(url, path)))
    ratios = [ours / theirs for ours, theirs in zip(rates[merged], rates[direct], strict=True)]
    backend = httpx.get(f"{merged}/api/v1/status").json()["backends"][0]
    print(
        f"{path}: direct {median(rates[direct]):.0f}/s, merged {median(rates[merged]):.0f}/s,"
        f" {median(ratios):.2f} x ({min(ratios):.2f} to {max(ratios):.2f});"
        f" batches of {backend['merge']['mean_size']}, window {backend['window']}"
    )


def main(server: str = "kserve", concurrency: str = "auto", rounds: str = "3") -> None:
    start, paths = (
        (engines.kserve, [EMBED, INFER]) if server == "kserve" else (engines.llama_embeddings, [EMBED])
    )
    with start() as engine:
        for path in paths:
            with merging(engine.url, int(concurrency) if concurrency.isdecimal() else concurrency) as gateway:
                compare(engine.url, gateway.url, path, int(rounds))


if __name__ == "__main__":
    main(*sys.argv[1:])
