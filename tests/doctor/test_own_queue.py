"""Two causes are told by the scheduler's own words, so these come from the real one."""

import msgspec

from tests.support.job_scheduler import Lab, node
from yourturn.doctor.own_queue import waiting_jobs
from yourturn.doctor.snapshot import OwnQueue, Snapshot
from yourturn.types.tickets import State, TicketView


def cause(reason):
    required = {field.name: "" for field in msgspec.structs.fields(TicketView) if field.required}
    ticket = TicketView(**required | {"state": State.WAITING, "reason": reason})
    [found] = waiting_jobs(Snapshot(queue=OwnQueue(jobs=[ticket])))
    return found.cause


def test_free_cards_on_two_machines_are_fragmentation():
    lab = Lab(nodes=[node("A", "B", name="a"), node("A", "B", name="b")])
    lab.submit(gpu_type="A"), lab.submit(gpu_type="A")
    assert cause(lab.why(lab.submit(gpus=2))) == "fragmentation"


def test_a_job_that_the_pool_has_shrunk_under_is_too_large():
    lab = Lab(2)
    lab.submit()
    job = lab.submit(gpus=2)
    lab.scheduler.set_nodes([node("L4")], lab.now)
    assert cause(lab.why(job)) == "too_large"
