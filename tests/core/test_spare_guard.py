"""Spare work is held down for long only where it was there when streams were slow."""

import pytest

from yourturn.core.window.guards import SpareGuard


@pytest.mark.parametrize(("spare", "lingers"), [(0, False), (4, True)])
def test_a_ceiling_lingers_only_if_spare_work_was_running(spare, lingers):
    guard = SpareGuard()
    guard.running = spare
    for token in range(10):
        guard.observe(0.2, 1, 0.1, token * 0.2)
    guard.running = 4
    assert (guard.holds(2), guard.holds(10), guard.holds(70)) == (True, lingers, False)
