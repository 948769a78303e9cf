"""`yourturn simulate --jobs`, as a user runs it."""

import math
from array import array

import pytest

from yourturn.core.jobs.job import Needs
from yourturn.simulate.jobs.machines import Cluster
from yourturn.simulate.pool.comparison import extra_wait
from yourturn.simulate.pool.split import nodes_left

JOBS = "submit_s,user,gpus,duration_s,preemptible\n"
TWO = [(0, "al", 10, 10), (1000, "al", 10, 10)]
MANAGED = "backends:\n  - {command: 'engine {port}', models: [m], %s}\n"


@pytest.fixture
def run(simulate, folder):
    def run(*flags, rows=TWO, jobs="0,bo,1,9000,true", cluster="1x1", config=None):
        (folder / "j.csv").write_text(JOBS + jobs)
        (folder / "c.yaml").write_text(config or "{}")
        flags = ["--jobs", "j.csv", "--cluster", cluster, "--config", "c.yaml", *flags]
        return simulate(flags, "arrival_s,user,input_tokens,output_tokens", rows)

    return run


def seconds(arrangement):
    return {name: pytest.approx(3600 * hours, abs=3) for name, hours in arrangement["gpu_hours"].items()}


@pytest.mark.parametrize(
    ("flags", "lost"), [(["--checkpoint-every", "0"], 0), (["--checkpoint-every", "200s"], 100 + 130)]
)
def test_every_cost_of_sharing_a_card_counts_against_the_pool(report, flags, lost):
    """The job runs for 300 s and stops for 30. The engine loads for 20, idles for 50 and stops for 30.

    The job then restarts and works for 530 s, until the last request preempts it again.
    """
    whole = report("--load-time", "20s", "--idle-after", "50s", "--restart-time", "40s", *flags)
    pool, split = whole["pool"], whole["split"]
    assert (whole["kind"], whole["simulated"], whole["training_ratio"]) == ("pool", True, None)
    assert seconds(pool) == {
        "useful_training": 300 - lost + 530,
        "lost_work": lost,
        "restarting": 40,
        "stopping": 30,
        "inference": 100,
        "unused": 0,
    }
    assert (seconds(split)["inference"], split["loads"], pool["loads"]) == (1000, 0, 2)
    assert whole["extra_wait"]["max_s"] == pytest.approx(350, abs=2)
    assert (whole["extra_wait"]["within_2s"], pool["requests"]["completed"]) == (0, 2)


def test_a_pool_that_cannot_move_is_the_split(report):
    rows = [(at / 2, "al", 100, 100) for at in range(200)]
    fixed = MANAGED % "gpus: 2, replicas: {min: 1, max: 1}"
    whole = report("--split", "1", rows=rows, jobs="0,bo,1,30,true\n" * 20, cluster="1x4", config=fixed)
    assert (whole["training_ratio"], whole["extra_wait"]["max_s"]) == (1, 0)
    assert whole["pool"] == whole["split"]
    assert (seconds(whole["pool"])["inference"], whole["pool"]["jobs_completed"]) == (199, 6)


def test_the_split_is_sized_for_the_peak_and_the_pool_trains_after_it(report):
    rows = [(at, "al", 10, 400) for at in range(0, 600)] + [(3000, "al", 10, 10)]  # 2.4 replicas' work.
    flags = "--engine", "small-4", "--min-replicas", "1"
    whole = report(*flags, rows=rows, jobs="0,bo,1,9000,true\n" * 4, cluster="1x4")
    replicas = whole["pool"]["curves"]["replicas"]
    assert (whole["split"]["most_replicas"], replicas[0], replicas[-1]) == (3, 1, 1)
    assert max(replicas) >= 3 and whole["pool"]["preemptions"] >= 2
    assert whole["training_ratio"] > 1.5


def test_a_schedule_moves_the_replicas(report):
    config = (
        MANAGED % "replicas: {min: 1}"
        + "schedules:\n  - {timezone: UTC, hours: '09:00-17:00', replicas: {m: {min: 2}}}\n"
    )
    pool = report("--start", "2026-03-02T08:50Z", cluster="1x2", config=config)["pool"]
    assert (pool["preemptions"], pool["curves"]["replicas"][0], pool["most_replicas"]) == (1, 1, 2)


def test_the_terminal_and_the_page_say_what_is_simulated_and_assumed(run, folder):
    code, out, _ = run("--html", "r.html", jobs="0,bo,1,9000,false", cluster="1x2")
    page = (folder / "r.html").read_text()
    assert (code, "(simulated)" in out, "Simulated by yourturn" in page) == (0, True, True)
    for words in ("Useful training", "--restart-time", "No job is preemptible"):
        assert words in out and words in page


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--split 2", "room for 1 replica"),
        ("--spare -1", "--spare: -1"),
        ("--load-time soon", "--load-time"),
        ("--load-time 1h", "load_timeout"),
        ("--idle-after 0", "above 0"),
        ("--replicas 2", "--split"),
        ("--cluster 1x2", "one cluster"),
        ("--jobs t.csv", "is a trace of requests"),
        ("--html j.csv", "also an input"),
    ],
)
def test_bad_flags_name_their_cause(run, flags, words):
    code, out, err = run(*flags.split())
    assert code and not out and words in " ".join(err.split())


def test_the_flags_of_a_pool_need_jobs(simulate):
    assert "Add --jobs" in simulate(["--load-time", "5s"], "", [])[2]


def test_a_request_that_only_the_pool_turns_away_is_a_miss():
    extra = extra_wait(array("f", [1, 1, 5, 1, math.inf]), array("f", [3, 4, 1, math.inf, 1]))
    assert (extra.compared, extra.unserved, extra.within_2s, extra.max_s) == (4, 1, 0.5, 3)


@pytest.mark.parametrize(("needs", "left"), [(Needs(), [1, 4]), (Needs(2), [2]), (Needs(1, 40_000), [2, 4])])
def test_the_split_packs_its_replicas(needs, left):
    assert [len(node.cards) for node in nodes_left(Cluster(2, 4), needs, 3)] == left
