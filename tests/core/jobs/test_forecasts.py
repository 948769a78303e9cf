import random

from tests.support.job_scheduler import HOUR, Lab, waited_s
from yourturn.types.tickets import Forecast


def test_known_run_times_give_the_true_starts():
    lab = Lab(2, jobs={"policy": "fifo"})
    lab.honest("a", takes_s=HOUR), lab.honest("b", takes_s=600)
    jobs = [lab.honest("c", 2, takes_s=HOUR), lab.honest("d", takes_s=HOUR), lab.honest("e", takes_s=60)]
    forecasts = [lab.outlook(job)[0] for job in jobs]
    lab.advance(3 * HOUR)
    assert (
        [forecast.eta_s for forecast in forecasts] == [waited_s(job) for job in jobs] == [HOUR, 2 * HOUR, 600]
    )
    assert forecasts[0] == Forecast(1, HOUR, 1.4 * HOUR)


def test_with_nothing_to_go_by_a_start_is_unknown_until_others_have_run():
    lab = Lab(1)
    blocker, job = lab.submit("new"), lab.submit()
    assert lab.outlook(job)[0] == Forecast(1, None, None)
    for number in range(20):
        lab.scheduler.learn(f"other{number}", "", blocker.needs, 600)
    lab.advance(10)
    assert lab.outlook(job)[0].eta_s == 590


def test_a_forecast_counts_on_preemption():
    lab = Lab(1)
    lab.honest(tier="batch", preemptible=True, takes_s=9 * HOUR)
    assert lab.outlook(lab.submit())[0].eta_s == 300 + 30


def test_a_preview_changes_nothing():
    lab = Lab(1)
    lab.honest(takes_s=HOUR)
    job = lab.job("other")
    lab.scheduler.admit(job, lab.now)
    *_, (forecast, reason) = lab.scheduler.preview(job, lab.now)
    assert (forecast.eta_s, reason.code) == (HOUR, "gpus_busy")
    lab.advance(HOUR)
    assert not lab.scheduler.open
    assert not lab.scheduler.tally()


def test_eta_max_holds_about_nine_times_in_ten_for_heavy_tailed_run_times():
    rng, lab, promised = random.Random(1), Lab(8), {}
    for _ in range(500):
        job = lab.submit(rng.choice("abcde"), rng.choice([1, 1, 2, 4]), takes_s=rng.lognormvariate(6, 1.2))
        if not job.has_run and (eta_max_s := lab.outlook(job)[0].eta_max_s):
            promised[job] = eta_max_s
        lab.advance(rng.expovariate(1 / 260))
    lab.advance(100 * HOUR)
    assert len(promised) > 200
    assert 0.85 <= sum(waited_s(job) <= most_s for job, most_s in promised.items()) / len(promised) <= 0.97
