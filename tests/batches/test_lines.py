"""JSON Lines as people save it, and its mistakes."""

import gzip

import pytest

from tests.batches.conftest import ids, jsonl, line
from tests.support.gateway import chat
from yourturn.gateway.batches import check
from yourturn.store import files

NAMES = ["é", "\u0a05\u0100\u0a05", "😀\u2028"]  # In UTF-16, the second has a newline's bytes in it.


async def test_a_file_reads_the_same_however_it_was_saved(serve, engine, stock, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 251)
    client, engine.automatic = stock(await serve()), True
    for mark, newline, encoding in (
        ("\ufeff", "\r\n", "utf-8"),
        ("", "\n \n\n", "utf-8"),
        ("", "\r", "utf-8"),
        ("\ufeff", "\r\n", "utf-16-le"),
        ("\ufeff", "\n", "utf-16-be"),
    ):
        batch = await client.start((mark + newline.join(map(line, NAMES))).encode(encoding))
        assert ids(await client.lines((await client.ended(batch)).output_file_id)) == NAMES, encoding
    assert sorted(seen.json["messages"][0]["content"] for seen in engine.seen) == sorted(NAMES * 5)


async def test_every_mistake_is_told_with_its_line_and_nothing_runs(serve, engine, stock):
    client = stock(await serve(requests={"max_body": "1K"}))
    mistakes = [
        (line("a"), "duplicate_custom_id"),
        (line("b")[:-1], "invalid_json_line"),
        ("[" * 500, "invalid_json_line"),
        (line("é"), "invalid_json_line"),
        (line("c", url="/v1/embeddings"), "mismatched_url"),
        (line("d", chat(model="nope")), "model_not_found"),
        (line("e", method="GET"), "invalid_request"),
        (line("f", "text"), "invalid_request"),
        (line(7), "invalid_request"),
    ]
    content = "\n".join([line("a"), "", *(text for text, _ in mistakes)]).encode("cp1252")
    batch = await client.ended(await client.start(content))
    assert [(e.line, e.code) for e in batch.errors.data] == list(enumerate((c for _, c in mistakes), 3))
    assert (batch.status, engine.seen, "line 1" in batch.errors.data[0].message) == ("failed", [], True)


@pytest.mark.parametrize(
    ("content", "error"),
    [(b"\n\n", ("empty_file", None)), (jsonl(3), ("too_many_tasks", None)), (b"x" * 2000, ("too_large", 1))],
    ids=["blank", "many", "long"],
)
async def test_limits(serve, stock, monkeypatch, content, error):
    monkeypatch.setattr(check, "MOST_LINES", 2)
    client = stock(await serve(requests={"max_body": "1K"}))
    assert [(e.code, e.line) for e in (await client.ended(await client.start(content))).errors.data] == [
        error
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be"])
async def test_blank_lines_are_counted_but_take_no_steps(serve, stock, monkeypatch, encoding):
    steps, step = [], check.Check.step
    monkeypatch.setattr(check.Check, "step", lambda self: steps.append(1) or step(self))
    client, gap = stock(await serve()), "\n\r\n \t\n\xa0\n" * 500
    content = gap + gap.join(line(f"r{number % 30}") for number in range(31)) + gap
    batch = await client.ended(await client.start(content.encode(encoding)))
    assert [(e.code, e.line) for e in batch.errors.data] == [("duplicate_custom_id", 31 * 2000 + 1)]
    assert len(steps) <= 3


async def test_a_line_is_too_long_wherever_it_stands(serve, stock):
    client = stock(await serve(requests={"max_body": "1K"}))
    batch = await client.ended(await client.start(f"{line('a')}\n\n{line('b', chat('x' * 2000))}\n".encode()))
    assert [(e.code, e.line) for e in batch.errors.data] == [("too_large", 3)]


async def test_a_file_of_another_kind_is_one_error_that_names_it(serve, stock):
    client = stock(await serve())
    for content, kind in (
        (f"[\n{line('a')},\n{line('b')}\n]".encode(), "array"),
        (gzip.compress(jsonl(9)), "gzip"),
    ):
        (error,) = (await client.ended(await client.start(content))).errors.data
        assert kind in error.message
