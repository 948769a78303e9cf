"""`yourturn simulate`, as a user runs it."""

import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from yourturn.core.policies import POLICIES

FLOOD = [(0, "flood", 40, 32)] * 40 + [(i, f"light-{i}", 40, 8) for i in (1, 2, 3)]
HEADER = "time,user,input_tokens,output_tokens"


@pytest.fixture
def run(simulate):
    def run(*flags, rows=FLOOD, header=HEADER):
        return simulate(["--engine", "small-4", *flags], header, rows)

    return run


def test_json_compares_direct_with_fair(report):
    whole = report()
    direct, fair = whole["results"]
    assert (whole["kind"], direct["policy"], fair["policy"]) == ("requests", "direct", "fair")
    assert (fair["completed"], fair["rejected"], direct["eta_coverage"]) == (43, 0, None)
    assert fair["tokens_per_s"] > 0.95 * direct["tokens_per_s"] and 0 <= fair["eta_coverage"] <= 1
    assert fair["light"]["p95_wait_s"] < direct["light"]["p95_wait_s"] / 3
    assert [(user["user"], user["count"]) for user in fair["users"][:2]] == [("flood", 40), ("light-1", 1)]
    assert {"mean_wait_s", "p95_wait_s"} < fair["users"][0].keys() and fair["mean_wait_s"] > 1


def test_with_no_file_the_example_overloads_the_engine(report):
    direct, fair = report(rows=None)["results"]
    assert direct["light"]["p50_wait_s"] > max(20, 5 * fair["light"]["p50_wait_s"])


def test_the_table_says_that_it_is_simulated_and_why_requests_were_rejected(run):
    code, out, err = run("--replicas", "2", rows=[*FLOOD, (4, "big", 20_000, 1)])
    assert (code, err) == (0, "")
    for line in (r"\(simulated\) +DIRECT +FAIR", r"  too_large +1 +1", r"Busiest replica", r"flood +40 "):
        assert re.search(f"^{line}", out, re.MULTILINE), line


def test_a_run_in_which_nothing_is_served_still_reports(run, report):
    assert run("--html", "r.html", rows=[(0, "big", 20_000, 1)])[0] == 0
    fair = report(rows=[(0, "big", 20_000, 1)])["results"][1]
    assert (fair["completed"], fair["mean_wait_s"], fair["tokens_per_s"]) == (0, None, 0)


def test_the_settings_give_the_policy_and_the_limits(report, folder):
    (folder / "c.yaml").write_text(
        "backends: [{url: 'http://127.0.0.1:1', concurrency: 2}]\n"
        "requests: {policy: fifo}\nusers: {flood: {max_waiting: 10}}"
    )
    direct, fifo = report("--config", "c.yaml")["results"]
    assert (direct["rejected"], fifo["policy"], fifo["causes"]) == (0, "fifo", {"user_limit": 28})


def test_speed_users_and_model_change_the_trace_and_say_so(report):
    mixed = {"rows": [(i, "u", 40, 8, "ab"[i % 2]) for i in range(101)], "header": f"{HEADER},model"}
    assert any("mixes models: a (51), b (50)" in note for note in report(**mixed)["notes"])
    whole = report("--model", "a", "--speed", "4", "--users", "3", **mixed)
    assert [whole["trace"][name] for name in ("requests", "users", "duration_s")] == [51, 3, 25]
    assert all(word in " ".join(whole["notes"]) for word in ("51 requests for a", "3 made-up", "4 x"))


def test_tiers_hold_the_same_requests_under_every_policy(report, folder):
    (folder / "c.yaml").write_text(
        "tiers: {interactive: {}, standard: {}, Slow: {}}\nusers: {vip: {max_tier: interactive}}"
    )
    asks = [("vip", "interactive"), ("u", "interactive"), ("u", "gold"), ("u", "slow"), ("u", "")]
    rows = [(0, user, 40, 32, tier) for user, tier in asks * 10]
    whole = report("--config", "c.yaml", rows=rows, header=f"{HEADER},tier")
    for result in whole["results"]:
        assert [(t["tier"], t["count"]) for t in result["tiers"]] == [
            ("interactive", 10),
            ("standard", 30),
            ("Slow", 10),
        ]
    top, middle, low = (tier["mean_wait_s"] for tier in whole["results"][1]["tiers"])
    notes = " ".join(whole["notes"])
    assert top < middle < low and "held to a lower tier: 10" in notes and "such as 'gold': 10" in notes


def test_schedules_follow_the_traces_own_clock(report, folder):
    (folder / "c.yaml").write_text(
        "schedules: [{timezone: UTC, hours: 09:00-10:00, defaults: {requests_per_minute: 1}}]"
    )
    rows = [(f"2026-03-02 {hour}:30:00", "u", 40, 8) for hour in ("08", "09", "09", "09", "10", "10")]

    def rejected(*flags):
        return report("--config", "c.yaml", "--policy", "fair", *flags, rows=rows)["results"][0]["rejected"]

    assert (rejected(), rejected("--speed", "10"), rejected("--start", "2026-03-02T07:30Z")) == (2, 2, 1)


def test_every_policy_can_be_played(report):
    assert [result["completed"] for result in report("--policy", ",".join(POLICIES))["results"]] == [
        43
    ] * len(POLICIES)


def test_the_target_is_met_by_the_answer_and_not_by_one_fewer(report):
    for result in report("--target", "2s")["results"]:
        answer = result["target"]["replicas"]
        fewer, enough = (
            report("--policy", result["policy"], "--replicas", str(count))["results"][0]["p95_wait_s"]
            for count in (answer - 1, answer)
        )
        assert enough <= 2 < fewer


def test_a_target_that_no_count_can_meet_says_why(run):
    assert "100.0% of requests take longer than that to reach a first token" in run("--target", "5ms")[1]
    assert "do not fit in the engine's pool" in run("--target", "1h", rows=[(0, "big", 20_000, 1)])[1]


def test_refusals_count_against_the_target(report, folder):
    (folder / "c.yaml").write_text(
        "backends: [{url: 'http://127.0.0.1:1', concurrency: 4}]\nrequests: {max_waiting: 0}"
    )
    direct, fair = report("--config", "c.yaml", "--target", "1h")["results"]
    assert (direct["target"]["replicas"], fair["target"]["replicas"]) == (1, 10)


SPEC = {"step_s": 0.02, "per_sequence_s": 0.001, "per_prompt_token_s": 2e-4, "prompt_tokens_per_step": 2048}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(SPEC | {"max_sequences": 4, "pool_tokens": 16384, "gauge": False}, indent="\t"),
        "preset: small-4\nstep_s: 20ms\nper_prompt_token_s: 2e-4\npool_tokens: 16_384",
    ],
    ids=["json", "yaml"],
)
def test_an_engine_file_equals_the_preset_with_its_constants(report, folder, text):
    (folder / "e").write_text(text)
    assert report("--engine", "e")["results"] == report()["results"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step_s: 1", "e lacks per_sequence_s, per_prompt_token_s"),
        ("preset: small-4\nmax_sequence: 2", "line 2: unknown field 'max_sequence'. The nearest is max_seq"),
        ("step_s: 0", "line 1: step_s: '0' is not a time above 0"),
        ("step_s: nan", "step_s: 'nan' is not a time"),
        ("pool_tokens: 1.5", "pool_tokens: '1.5' is not a whole number, 1 or more"),
        ("gauge: [1]", "gauge: expected one value"),
        ("preset: e", "preset: 'e' is not one of fast-256"),
        ("gauge: no\ngauge: no", "line 2: gauge is given twice"),
        ("{", "not valid YAML or JSON"),
        ("", "should hold `name: value` pairs"),
    ],
)
def test_a_bad_engine_file_names_the_cause(run, folder, text, message):
    (folder / "e").write_text(text)
    code, out, err = run("--engine", "e")
    assert (code, out) == (2, "") and message in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--policy fair,lottery", "'lottery' is not one of direct, fair"),
        ("--engine h100", "h100 is neither a file nor one of fast-256"),
        ("--replicas 0", "--replicas: 0 is not from 1 to 1,024"),
        ("--speed nan", "--speed: nan is not from"),
        ("--users 0", "--users: 0 is not from 1"),
        ("--target soon", "--target: 'soon' is not a duration"),
        ("--cache lots", "--cache: 'lots' is not a number of tokens"),
        ("--start monday", "--start: 'monday' is not a time"),
        ("--model m", "t.csv has no requests for 'm'. It names no models"),
        (
            "--cluster 2x8 --no-backfill",
            "--cluster, --no-backfill: only for jobs, and t.csv is a trace of req",
        ),
        ("--config none.yaml", "Cannot read the settings file none.yaml"),
        ("--html none/r.html", "--html: cannot write none/r.html"),
        ("--html .", "--html: cannot write ."),
        ("--html t.csv", "is also an input"),
    ],
)
def test_a_bad_flag_exits_2_before_the_run(run, flags, message):
    code, out, err = run(*flags.split())
    assert (code, out) == (2, "") and message in err


def test_a_failed_run_leaves_no_report(run, folder):
    assert run("--html", "r.html", "--model", "m")[0] == 2 and not (folder / "r.html").exists()


def test_names_stay_text_and_the_page_loads_nothing(run, folder):
    names = ["</script><img src=x>", "<!--<script>", "$plotly & [red]x[/red]"]
    code, out, _ = run("--html", "r.html", rows=[(0, name, 40, 8) for name in names])
    assert code == 0 and all(name in out for name in names)

    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((folder / "r.html").read_text())
    assert [tag for tag, _ in tags if tag in ("script", "img")] == ["script"] * 3
    assert {attributes.get("src") or attributes.get("href") for _, attributes in tags} == {None, "data:,"}
    data = next(text for text in texts if text.startswith('{"runs"'))
    assert "<" not in data and set(json.loads(data)["busiest"]) == set(names) < set(texts)


def test_other_commands_do_not_load_the_simulator():
    check = "import sys, yourturn.cli.app; assert not {'yourturn.simulate', 'plotly'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
