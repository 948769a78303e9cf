import pytest

from tests.gpus.driver import Driver


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr("yourturn.gpus.processes.sees_host_pids", lambda: True)
    driver = Driver().install(monkeypatch)
    yield driver
    driver.answers.set()
