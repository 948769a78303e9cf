"""all-MiniLM-L6-v2 under KServe and llama.cpp gives the same results merged as alone."""

import asyncio
import math
import random

import httpx
import openai
import pytest

from benchmarks.merge import INFER, merging, query
from testbed import engines

TEXTS = [query(random.Random(seed)) * (1 + seed % 3) for seed in range(48)]


@pytest.fixture(scope="module")
def kserve():
    with engines.kserve() as engine:
        yield engine


@pytest.fixture(scope="module")
def llama_embeddings():
    with engines.llama_embeddings() as engine:
        yield engine


def merge_status(gateway):
    return httpx.get(f"{gateway.url}/api/v1/status").json()["backends"][0]["merge"]


async def embed_all(url, encoding):
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as client:
        inputs = [TEXTS[at : at + 2] if at % 5 == 0 else text for at, text in enumerate(TEXTS)]
        return await asyncio.gather(
            *(client.embeddings.create(model="minilm", input=own, encoding_format=encoding) for own in inputs)
        )


async def infer_all(url, tensors):
    async with httpx.AsyncClient(base_url=url, timeout=60) as client:
        bodies = [{"id": f"r{at}", "inputs": [tensor]} for at, tensor in enumerate(tensors)]
        return await asyncio.gather(*(client.post(INFER, json=body) for body in bodies))


@pytest.mark.parametrize(("server", "tolerance"), [("kserve", 1e-5), ("llama_embeddings", 2e-3)])
def test_embeddings_are_the_same(request, server, tolerance):
    engine = request.getfixturevalue(server)
    with merging(engine.url, max_delay="100ms") as gateway:
        for encoding in ("float", openai.omit):  # Left to itself, the SDK asks for base64.
            alone, merged = (asyncio.run(embed_all(url, encoding)) for url in (engine.url, gateway.url))
            for theirs, ours in zip(alone, merged, strict=True):
                assert [row.index for row in ours.data] == [row.index for row in theirs.data]
                for one, other in zip(theirs.data, ours.data, strict=True):
                    assert (
                        len(other.embedding) == 384 and math.dist(one.embedding, other.embedding) < tolerance
                    )
            assert sum(each.usage.total_tokens for each in merged) == sum(e.usage.total_tokens for e in alone)
        status = merge_status(gateway)
    assert math.dist(alone[1].data[0].embedding, alone[2].data[0].embedding) > 0.1
    assert status["batches"] <= status["requests"] / 4 and not status["splits"]


def test_tensors_are_the_same_and_a_bad_one_fails_alone(kserve):
    tensors = [{"name": "text", "datatype": "BYTES", "shape": [1], "data": [text]} for text in TEXTS]
    for at in range(24):
        rows = [[101, 99_999 if at == 7 else 2000 + at, 3000 + row, 102] for row in range(1 + at % 2)]
        data = rows if at % 3 == 0 else [token for row in rows for token in row]
        tensors.append({"name": "input_ids", "datatype": "INT64", "shape": [len(rows), 4], "data": data})
    with merging(kserve.url, max_delay="100ms") as gateway:
        alone, merged = (asyncio.run(infer_all(url, tensors)) for url in (kserve.url, gateway.url))
        status = merge_status(gateway)
    assert [at for at, response in enumerate(merged) if response.status_code != 200] == [len(TEXTS) + 7]
    for theirs, ours in ((one.json(), other.json()) for one, other in zip(alone, merged, strict=True)):
        for one, other in zip(theirs.get("outputs", ()), ours.get("outputs", ()), strict=True):
            assert math.dist(one.pop("data"), other.pop("data")) < 1e-5
        assert ours == theirs
    assert status["batches"] <= status["requests"] / 2 and status["splits"]
