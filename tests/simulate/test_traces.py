"""Each format is read for what it means, in any order and at any size."""

import gzip
import io
import json
import random
import tempfile
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest

from yourturn.simulate.traces import Request, deal, example_trace, objects, open_trace, spool
from yourturn.types.errors import ConfigError

HEADER = "time_s,user,input_tokens,output_tokens\n"
EXPORT = "time,user,team,tier,model,input_tokens,output_tokens,stream,max_wait_s,state,reason,wait_s,run_s\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "trace"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_trace(path) as trace:
            return trace, list(trace)

    return read


def test_plain_csv(read):
    trace, requests = read(
        "time_ms,user,input_tokens,output_tokens,tier,max_wait_ms,stream,model\n"
        "2500,bo,30,0,,,,\n"
        "1000,al,10,20,Interactive,1500,FALSE,m\n"
    )
    assert requests == [Request(0, "al", 10, 20, "interactive", 1.5, False, "m"), Request(1.5, "bo", 30, 0)]
    assert (trace.name, trace.rows, trace.duration_s, trace.starts_at) == ("trace", 2, 1.5, None)
    assert trace.has_users
    assert trace.notes == []


def test_azure(read):
    trace, requests = read(
        "TIMESTAMP,ContextTokens,GeneratedTokens\r\n"
        "2023-11-16 10:00:00.2500000,300,40\r\n"
        "2023-11-16 10:00:04.1234560,400,50\r\n"
    )
    assert requests == [Request(0, "anonymous", 300, 40), Request(3.873456, "anonymous", 400, 50)]
    assert trace.starts_at == 1700128800.25
    assert not trace.has_users
    assert "one user" in trace.notes[0]
    assert "UTC" in trace.notes[1]


def test_burstgpt_leaves_out_failed_requests(read):
    trace, requests = read(
        "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
        "1,s1,3,GPT-4,9,0,9,Conversation log\n"
        "5,s1,3,GPT-4,400,20,420,Conversation log\n"
        "45,,9,ChatGPT,100,30,130,API log\n"
    )
    assert requests == [
        Request(0, "s1", 400, 20, model="GPT-4"),
        Request(40, "anonymous", 100, 30, model="ChatGPT"),
    ]
    assert "Left out 1 failed request with no output." in trace.notes


def test_mooncake(read):
    trace, requests = read(
        '{"timestamp": 0, "input_length": 600, "output_length": 5, "hash_ids": [0, 1]}\n'
        '{"timestamp": 2999, "input_length": 20, "output_length": 6, "hash_ids": [0, 2.0, 3.0]}\n'
    )
    assert [(request.at, request.blocks) for request in requests] == [(0, (0, 1)), (2.999, (0, 2, 3))]
    assert any("In 1 request, there are more hash ids" in note for note in trace.notes)


@pytest.mark.parametrize("as_json", [False, True])
def test_an_export_replays_unfinished_requests_at_the_mean_length(read, as_json):
    rows = [
        ["2025-01-01T00:00:00Z", "'=al", "t", "batch", "m", 1, 100, True, 2.0, "done", None, 0, 1],
        ["2025-01-01T00:00:01Z", "'=al", "t", "batch", "m", 2, 200, True, None, "done", None, 0, 1],
        ["2025-01-01T00:00:02Z", "''bo", "t", "batch", "m", 3, 0, False, None, "done", None, 0, 1],
        ["2025-01-01T00:00:03Z", "'=al", "t", "batch", "m", 4, 7, True, None, "cancelled", "cancelled", 0, 1],
        ["2025-01-01T00:00:04Z", "cy", "t", "batch", "m", 5, None, True, None, "expired", "expired", 9, None],
    ]
    if as_json:
        objects = [dict(zip(EXPORT.strip().split(","), row, strict=True)) for row in rows]
        text = "\n".join(json.dumps(row | {"user": row["user"].removeprefix("'")}) for row in objects)
    else:
        text = EXPORT + "\n".join(",".join("" if cell is None else str(cell) for cell in row) for row in rows)
    trace, requests = read(text)
    assert requests[0] == Request(0, "=al", 1, 100, "batch", 2.0, True, "m")
    assert [(request.user, request.tokens_out) for request in requests[2:]] == [
        ("'bo", 0),
        ("=al", 150),
        ("cy", 100),
    ]
    assert len(trace.notes) == 1
    assert "2 requests" in trace.notes[0]


def test_an_export_with_nothing_done_is_refused(read):
    with pytest.raises(ConfigError, match="no request is done"):
        read(EXPORT + "2025-01-01T00:00:00Z,al,,,,1,,true,,expired,expired,1,\n")


def test_other_formats_keep_a_leading_apostrophe(read):
    assert read(HEADER + "0,'al,1,1\n")[1][0].user == "'al"


@pytest.mark.parametrize("form", ["lines", "array", "indented"])
def test_json_is_read_across_chunks(read, monkeypatch, form):
    monkeypatch.setattr(objects, "_CHUNK", 7)
    rows = [
        {"created": 1700000000 + n, "user": {"id": n}, "usage": {"prompt_tokens": 5, "completion_tokens": n}}
        for n in range(20)
    ]
    rows[3]["stream"] = False
    text = "\n".join(map(json.dumps, rows)) if form == "lines" else json.dumps(rows)
    trace, requests = read(json.dumps(rows, indent=2) if form == "indented" else text)
    assert requests == [Request(n, str(n), 5, n, streams=n != 3) for n in range(20)]
    assert trace.starts_at == 1700000000
    if form == "lines":
        with pytest.raises(ConfigError, match="line 21: not valid JSON"):
            read(text + '\n{"created": 1')


def test_gzip_on_standard_input(monkeypatch):
    data = gzip.compress(f"{HEADER}0,al,1,2\n".encode())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    with open_trace(Path("-")) as trace:
        assert (trace.name, list(trace)) == ("standard input", [Request(0, "al", 1, 2)])


def test_order_and_spooling_change_nothing(read, monkeypatch):
    chance = random.Random(0)
    rows = [
        f"{n // 50},u{chance.randrange(3)},{chance.randrange(3)},1,{chance.choice(['', 'batch'])},"
        f"{chance.choice(['', '0', '2'])}\n"
        for n in range(1000)
    ]
    header = HEADER.strip() + ",tier,max_wait\n"
    _, expected = read(header + "".join(rows))
    assert [request.at for request in expected] == [n // 50 for n in range(1000)]
    chance.shuffle(rows)
    monkeypatch.setattr(spool, "RUN_ROWS", 250)
    assert read(header + "".join(rows))[1] == expected


def test_ties_favour_neither_a_name_nor_a_size(read):
    rows = (f"{n},a,{n},1\n{n},b,{n + 500},1\n" for n in range(400))
    firsts = Counter(request.user for request in read(HEADER + "".join(rows))[1][::2])
    assert 150 < firsts["a"] < 250


def test_a_long_trace_stays_on_disk_until_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "RUN_ROWS", 1500)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path = tmp_path / "long.csv"
    path.write_text(HEADER + "".join(f"{n * 7919 % 12000},al,500,600\n" for n in range(12000)))
    progress = []
    with open_trace(path, progress.append) as trace:
        tracemalloc.start()
        try:
            in_step = sum(a.at == b.at == n for n, (a, b) in enumerate(zip(trace, trace, strict=True)))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert len(list(tmp_path.glob("*/*"))) == 1
    assert in_step == trace.rows == 12000
    assert peak < 1_500_000
    assert 0 < progress[0] < progress[1] < progress[2] == 1
    assert list(tmp_path.iterdir()) == [path]


def test_the_callers_own_errors_pass_through(tmp_path):
    (tmp_path / "t.csv").write_text(HEADER + "0,al,1,2\n")
    with pytest.raises(BrokenPipeError), open_trace(tmp_path / "t.csv"):
        raise BrokenPipeError


def test_the_example_is_seeded_and_has_a_flood():
    trace = example_trace()
    requests = list(trace)
    assert requests == list(example_trace()) != list(example_trace(1))
    assert "generated" in trace.name
    assert trace.rows == len(requests) == 1200
    assert requests[0].at == 0
    assert [request.at for request in requests] == sorted(request.at for request in requests)
    assert Counter(request.user for request in requests).most_common(1) == [("flood", 660)]
    sizes = [request.tokens_in + request.tokens_out for request in requests]
    assert max(sizes) <= 2000
    assert 200 < sum(sizes) / len(sizes) < 500


def test_dealing_is_seeded_and_skewed():
    requests = [Request(n, "anonymous", 1, 1) for n in range(5000)]
    dealt = list(deal(requests, 20))
    assert dealt == list(deal(requests, 20)) != list(deal(requests, 20, seed=1))
    assert [request._replace(user="anonymous") for request in dealt] == requests
    counts = Counter(request.user for request in dealt)
    assert len(counts) == 20
    assert counts["user-01"] / counts["user-04"] == pytest.approx(4, rel=0.2)
    with pytest.raises(ConfigError, match="1 or more"):
        deal(requests, 0)
