"""Joining requests, and splitting replies."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from yourturn.gateway.body import JSON_LENGTH, parse_body
from yourturn.gateway.intake import Head, Inbound, Sender
from yourturn.gateway.merge.embeddings import Texts, apportion
from yourturn.gateway.merge.format import decode_fields
from yourturn.gateway.merge.keys import mergeable
from yourturn.gateway.merge.tensors import Rows
from yourturn.gateway.routes import find_endpoint

EMBED, INFER = "/v1/embeddings", "/v2/models/m/infer"
TEXT = {"model": "m", "input": "a"}


def tensor(data=(1, 2), shape=(1, 2), datatype="FP32", **more):
    return {"name": "x", "datatype": datatype, "shape": list(shape), "data": data, **more}


def fields(body):
    return decode_fields(json.dumps(body))


def key(body, path=EMBED, query="", **headers):
    raw = json.dumps(body).encode()
    endpoint, sender = find_endpoint("POST", path, []), Sender("u", True, shares_credentials=True)
    parsed = parse_body(raw, headers, needs_json=endpoint.dialect.needs_json)
    return mergeable(Inbound(Head("POST", query, headers), endpoint, sender, parsed)).merge_key


def test_only_what_could_change_a_result_keeps_requests_apart():
    alike = key({"input": ["b", "c"], "user": "v", "model": "m"}, **{"User-Agent": "x", "X-Request-Id": "1"})
    keys = [
        alike,
        key(TEXT | {"model": "n"}),
        key(TEXT | {"dimensions": 8}),
        key(TEXT | {"encoding_format": "base64"}),
        key(TEXT | {"input": [1, 2]}),
        key(TEXT, query="v=2"),
        key(TEXT, Authorization="Bearer theirs"),
        key(TEXT, **{"X-Tenant": "t"}),
        key({"inputs": [tensor()]}, INFER),
        key({"inputs": [tensor()]}, "/v2/models/m/versions/2/infer"),
        key({"inputs": [tensor([[1, 2]])]}, INFER),
        key({"inputs": [tensor([1], [1, 1])]}, INFER),
        key({"inputs": [tensor(datatype="INT32")]}, INFER),
        key({"inputs": [tensor()], "outputs": [{"name": "y"}]}, INFER),
    ]
    assert key(TEXT) == alike and len(set(keys) - {None}) == len(keys)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        *(
            (EMBED, {"input": bad})
            for bad in (None, "", [], ["a", ""], ["a", 1], [[1], "a"], [{"image": 1}], 1)
        ),
        ("/v1/completions", {"prompt": "a", "input": "a"}),
        ("/v1/rerank", TEXT),
        *((INFER, {"inputs": [tensor(bad)]}) for bad in ([1], [1, 2, 3], [[], [1]], ["1,2"], [[1], [2]], 1)),
        (INFER, {"inputs": []}),
        (INFER, {"inputs": [tensor([1], [])]}),
        (INFER, {"inputs": [tensor(["a,b"], datatype="BYTES")]}),
        (INFER, {"inputs": [tensor(), tensor(shape=[2])]}),
        (INFER, {"inputs": [tensor()], "parameters": {"sequence_id": 7}}),
        (INFER, {"inputs": [tensor()], "outputs": [{"name": "y", "parameters": {"binary_data": True}}]}),
        (INFER, {"inputs": [tensor()], "id": 5}),
    ],
)
def test_what_is_never_merged(path, body):
    assert key(body, path) is None


def test_binary_tensors_are_never_merged():
    body = {"inputs": [tensor()]}
    assert key(body, INFER, **{JSON_LENGTH: str(len(json.dumps(body)))}) is None


@settings(max_examples=50)
@given(st.integers(0, 10_000), st.lists(st.integers(1, 5000), min_size=1, max_size=40))
def test_usage_adds_up(total, weights):
    parts = apportion(total, weights)
    assert sum(parts) == total and min(parts) >= (total >= len(weights))
    assert apportion(sum(weights), weights) == weights


@settings(max_examples=50)
@given(st.data(), st.integers(1, 3), st.booleans(), st.sampled_from(["FP64", "INT64", "BYTES"]))
def test_an_engine_that_echoes_gives_each_its_own_tensor(data, width, nested, datatype):
    value = {"FP64": st.floats(-1e9, 1e9), "INT64": st.integers(), "BYTES": st.text('a,"[]\\é')}[datatype]
    rows = st.lists(st.lists(value, min_size=width, max_size=width), min_size=1, max_size=3)
    tensors = [
        tensor(own if nested else [each for row in own for each in row], [len(own), width], datatype)
        for own in data.draw(st.lists(rows, min_size=2, max_size=4))
    ]
    requests = [fields({"id": f"r{at}", "inputs": [own]}) for at, own in enumerate(tensors)]
    assert [Rows().outline(request).items for request in requests] == [own["shape"][0] for own in tensors]
    joined = json.loads(Rows().join(requests))
    assert list(joined) == ["inputs"]
    parts = Rows().split(json.dumps({"model_name": "m", "outputs": joined["inputs"]}).encode(), requests)
    assert [json.loads(part.body) for part in parts] == [
        {"model_name": "m", "id": f"r{at}", "outputs": [own]} for at, own in enumerate(tensors)
    ]


@pytest.mark.parametrize(
    ("form", "reply"),
    [
        (Texts(), {"data": [{"index": 0}]}),
        (Texts(), {"data": [{"index": 0}, {"index": 0}]}),
        (Texts(), {"data": [{}, {}]}),
        (Texts(), []),
        (Rows(), {"model_name": "m", "outputs": [tensor()]}),
        (Rows(), {"model_name": "m", "outputs": [tensor([1, 2, 3], [2, 2])]}),
        (Rows(), {"model_name": "m", "outputs": [tensor(shape=[2])], "parameters": {"heard": "secret"}}),
    ],
)
def test_a_doubtful_reply_is_not_split(form, reply):
    with pytest.raises(ValueError):
        form.split(json.dumps(reply).encode(), [fields(TEXT | {"inputs": [tensor()]})] * 2)
