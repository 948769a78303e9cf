import gc
import weakref
from types import SimpleNamespace

from yourturn.server.collector import short_collections


class Cycle:
    def __init__(self):
        self.me = self


def test_survivors_in_a_crowd_are_set_aside_until_memory_has_grown(monkeypatch):
    crowded = False

    def dead_survivor():
        cycle = Cycle()
        gc.collect()
        watch = weakref.ref(cycle)
        del cycle
        gc.collect()
        return watch

    monkeypatch.setattr("yourturn.server.collector._SLACK_BYTES", 1 << 40)
    with short_collections(lambda: crowded):
        assert dead_survivor()() is None
        crowded = True
        watch = dead_survivor()
        assert watch() is not None
        monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=1 << 50))
        gc.collect()
        gc.collect()
        assert watch() is None
