import pytest

from yourturn.config.backends import BackendSettings
from yourturn.config.settings import Settings
from yourturn.core.backend import Offer
from yourturn.core.backlog import Queue, QueueKey
from yourturn.core.scheduler import Scheduler
from yourturn.core.ticket import Ticket, Work
from yourturn.core.workload import workload_s
from yourturn.types.status import BackendState
from yourturn.types.tickets import State, Usage

KEY = ("m", "standard")


def fleet(replicas, *, answered=True):
    backends = [BackendSettings(url=f"http://engine-{n}", concurrency=4) for n in range(replicas)]
    scheduler = Scheduler(Settings(backends=backends).rules())
    for url in scheduler.backends if answered else ():
        scheduler.backend_up(url, Offer({"m": "m"}), 0.0)
    return scheduler


def submit(scheduler, count, now):
    tickets = [Ticket(str(n), "ann", Work("m", text_bytes=40, max_output=50)) for n in range(count)]
    for ticket in tickets:
        scheduler.submit(ticket, now)
    return tickets


def taught(replicas):
    """A request takes 8 s, so a backend with 4 slots starts one every 2 s."""
    scheduler = fleet(replicas)
    scheduler.settle(submit(scheduler, 1, 0.0)[0], State.DONE, 8.0, usage=Usage(10, 50))
    return scheduler


@pytest.mark.parametrize("replicas", [1, 2, 20])
def test_it_does_not_depend_on_the_number_of_replicas(replicas):
    scheduler = taught(replicas)
    assert workload_s(scheduler, []) == {}
    submit(scheduler, 30, 8.0)
    assert workload_s(scheduler, []) == {KEY: pytest.approx(60)}


def test_what_was_learned_holds_with_no_backend_up():
    scheduler = taught(2)
    for url in scheduler.backends:
        scheduler.backend_away(url, BackendState.DOWN, "scaled to zero")
    submit(scheduler, 30, 9.0)
    assert not scheduler.ledger.running
    assert workload_s(scheduler, []) == {KEY: pytest.approx(60)}


@pytest.mark.parametrize(("answered", "model"), [(True, "m"), (False, None)])
def test_a_request_counts_for_a_second_until_one_has_finished(answered, model):
    scheduler = fleet(1, answered=answered)
    submit(scheduler, 7, 0.0)
    assert workload_s(scheduler, []) == {(model, "standard"): 7}


def test_stored_requests_count_once_and_only_if_their_model_is_served():
    scheduler = taught(1)
    submit(scheduler, 10, 8.0)
    queues = [
        Queue(QueueKey("ann", None, None, "openai", "m"), open=1010, in_hand=10),
        Queue(QueueKey("bob", None, "batch", "openai", "m"), open=50),
        Queue(QueueKey("bob", None, None, "openai", "gone"), open=50),
    ]
    assert workload_s(scheduler, queues) == pytest.approx({KEY: 2020, ("m", "batch"): 100})
