import os
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import hypothesis
import pytest

from tests.support.engine import Engine
from tests.support.gateway import Harness

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch, folder):
    for name in [name for name in os.environ if name.startswith("YOURTURN_") and name != "YOURTURN_TESTBED"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("YOURTURN_STATE_DIR", str(folder / "s"))


@pytest.fixture
def folder():
    """Shorter than pytest's own, so that a socket's path fits in it."""
    with tempfile.TemporaryDirectory() as path:
        yield Path(path)


@pytest.fixture
async def stack(caplog, folder):
    async with AsyncExitStack() as stack:
        yield stack
    crashes = [record for record in caplog.get_records("call") if record.exc_info]
    assert not crashes, crashes[0].exc_info


@pytest.fixture
def new_engine(stack):
    async def start(*args, tls=None, **kwargs):
        engine = await Engine(*args, **kwargs).start(tls)
        stack.push_async_callback(engine.stop)
        return engine

    return start


@pytest.fixture
async def engine(new_engine):
    return await new_engine()


@pytest.fixture
async def serve(stack, folder, engine):
    """Starts a server, by default in front of `engine`. `backend` adds to that backend's settings."""
    http = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))

    async def start(concurrency="auto", backend=None, **settings):
        settings.setdefault("backends", [{"url": engine.url, "concurrency": concurrency, **(backend or {})}])
        return await Harness(folder, http, settings).start(stack)

    return start


@pytest.fixture
def new_lab(stack, folder):
    """Starts a server with no backend and with `gpus` fake cards. Other arguments are settings."""
    from tests.support.jobs import Lab  # It needs Linux.

    async def start(gpus=1, **settings):
        lab = await Lab(folder, gpus, settings).start()
        stack.push_async_callback(lab.close)
        return lab

    return start


@pytest.fixture
async def lab(new_lab):
    return await new_lab()
