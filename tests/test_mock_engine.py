import aiohttp
import pytest

from tests.support.engine import Seen


async def test_a_caller_who_hangs_up_just_before_an_automatic_answer_is_no_crash(engine, monkeypatch, caplog):
    answer = Seen.answer

    async def too_late(seen):
        seen.request.transport.close()
        await answer(seen)

    monkeypatch.setattr(Seen, "answer", too_late)
    engine.automatic = True
    async with aiohttp.ClientSession() as session:
        with pytest.raises(aiohttp.ServerDisconnectedError):
            await session.post(f"{engine.url}/v1/completions", json={})
    assert (len(engine.seen), engine.running) == (1, 0)
    assert not [record for record in caplog.records if record.exc_info]
