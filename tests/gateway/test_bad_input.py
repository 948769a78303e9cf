"""Bad input gets a clear refusal, never reaches the engine, and leaves nothing behind."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.gateway import CHAT, chat, raw_post, refusal
from yourturn.gateway import json_shape
from yourturn.gateway.body import JsonBody
from yourturn.types.errors import Refused


@pytest.fixture
async def gateway(serve, engine):
    gateway = await serve(requests={"max_body": "2M", "max_waiting_bytes": "3M", "upload_timeout": "500ms"})
    engine.automatic = True
    yield gateway
    assert not engine.seen
    assert (await gateway.post()).status == 200
    assert gateway.scheduler.ledger.held_bytes == 0


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{nope", 400, "not valid JSON"),
        (b"", 400, "not valid JSON"),
        (b'{"model": "m"} trailing', 400, "not valid JSON"),
        (b'{"\xff": 1}', 400, "not valid JSON"),
        (b"[1, 2]", 400, "JSON object"),
        (b'{"a":' + b"[" * 200 + b"]" * 200 + b"}", 400, "nested"),
        (b'{"a":' * 400_000, 400, "nested"),
        (b"{" + b'"":1,' * 400_000 + b'"b":1}', 413, "400,000 strings"),
        (b" " * (3 << 20), 413, "2 MiB"),
        (json.dumps(chat(model="x" * 1000)).encode(), 400, "name"),
        (json.dumps(chat(model="nope")).encode(), 404, "Models: m"),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_a_bad_body(gateway, body, status, cause):
    reader, writer = await gateway.raw(raw_post(body))
    assert b" %d " % status in await reader.readline()
    assert cause.encode() in await reader.readuntil(b"}}")
    writer.transport.abort()


async def test_a_body_that_turns_out_too_large(gateway):
    async def chunks():
        for _ in range(3):
            yield b" " * (1 << 20)

    assert await refusal(gateway.post(data=chunks())) == (413, "too_large")
    bomb = gzip.compress(b" " * (50 << 20))
    assert await refusal(gateway.post(data=bomb, headers={"Content-Encoding": "gzip"})) == (413, "too_large")


@pytest.mark.parametrize(
    "header",
    [
        *(b"X-Queue-Max-Wait: " + value for value in (b"soon", b"-1", b"nan", b"inf", b"1e999", b"9" * 400)),
        b"X-Queue-Updates: maybe",
        b"X-User: \xff\xfe",
        b"X-User: " + b"a" * 500,
        b"X-OpenWebUI-User-Name: a%0Ab",
        b"X-Request-Id: " + b"a" * 500,
    ],
    ids=lambda value: str(value)[:32],
)
async def test_a_bad_header_value_is_named(gateway, header):
    reader, writer = await gateway.raw(raw_post(json.dumps(chat()).encode(), headers=header + b"\r\n"))
    assert b" 400 " in await reader.readline()
    assert b"Bad " + header.split(b":")[0] in await reader.readuntil(b"}}")
    writer.close()


async def test_stalled_uploads_count_as_bytes_until_they_are_refused(gateway):
    uploads = [await gateway.raw(raw_post(b" " * 1_900_000, length=2_000_000)) for _ in range(2)]
    assert sorted([(await reader.readline()).split()[1] for reader, _ in uploads]) == [b"408", b"429"]
    for _, writer in uploads:
        writer.transport.abort()


@pytest.mark.parametrize(
    "path",
    [
        *("/sleep", "/api/pull", "/api/delete", "/slots", "/v1/assistants", "/v2/repository/models/m/unload"),
        *(
            "/v1/audio/../../sleep",
            "/v1/audio/%2e%2e/%2e%2e/sleep",
            "/v2/models/../infer",
            "/v2/models/a%2Fb/infer",
        ),
    ],
)
async def test_no_other_path_reaches_the_engine(gateway, path):
    reader, writer = await gateway.raw(raw_post(b"{}", path))
    assert b" 404 " in await reader.readline()
    writer.close()


@pytest.mark.parametrize(
    ("path", "shape"),
    [
        (CHAT, lambda body: body["error"]["type"] == "invalid_request_error" and body["error"]["code"]),
        ("/v1/messages", lambda body: body["type"] == "error" and body["error"]["code"]),
        ("/api/chat", lambda body: isinstance(body["error"], str) and body["code"]),
        ("/v2/models/m/infer", lambda body: isinstance(body["error"], str) and body["code"]),
    ],
)
async def test_a_refusal_is_in_the_callers_dialect(gateway, path, shape):
    response = await gateway.post(path=path, data=b"{", headers={"Content-Type": "application/json"})
    assert shape(await response.json()) == "bad_request"


@pytest.mark.parametrize(
    "fields",
    [
        {"n": "many", "max_tokens": -5, "user": 7, "stream": "perhaps", "stream_options": []},
        {"n": 10**30, "max_tokens": 1e300, "prompt": [[], []], "user": "\n" * 5000},
        {"user": "half an emoji \ud83d", "messages": [{"role": "user", "content": "half an emoji \ud83d"}]},
    ],
)
async def test_odd_fields_are_left_for_the_engine_to_judge(serve, engine, fields):
    gateway = await serve()
    engine.automatic = True
    assert (await gateway.post(chat(**fields))).status == 200
    assert engine.seen[0].json == chat(**fields)


def test_inline_media_is_not_counted_as_a_long_prompt():
    assert JsonBody(json.dumps(chat("word " * 200_000)).encode()).text_bytes() > 1_000_000
    assert JsonBody(json.dumps(chat("QUJD" * 250_000)).encode()).text_bytes() < 25_000


def depth_of(value):
    children = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth_of, children), default=0) if isinstance(value, dict | list) else 0


texts = st.text('[]{}":\\a', max_size=6)


@given(
    st.recursive(
        texts, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3)
    ),
    st.integers(1, 9),
)
def test_depth_is_judged_by_structure_and_not_by_text(value, slice_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_shape, "_SLICE", slice_size)
        patch.setattr(json_shape, "MAX_DEPTH", depth_of(value))
        json_shape.check_shape(json.dumps(value).encode())
        with pytest.raises(Refused, match="nested"):
            json_shape.check_shape(json.dumps([value]).encode())


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("/chat/completions", "End the client"),
        ("/v1/v1/messages", "Leave /v1 out"),
        ("/v1/models", "takes GET"),
    ],
)
async def test_a_near_miss_is_told_the_way(gateway, path, advice):
    assert advice in await (await gateway.post(path=path)).text()
