import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from urllib.parse import unquote

import pytest

from yourturn.doctor import activity
from yourturn.doctor.sources.dcgm import sample_url
from yourturn.doctor.sources.prometheus import read_prometheus


@pytest.fixture
def serve():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.answer(unquote(self.path)).encode())

    def start(answer):
        server.answer = answer
        return f"http://user:secret@127.0.0.1:{server.server_port}"

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield start
        server.shutdown()


def test_an_exporters_repeats_are_not_samples(serve):
    calls = count()
    url = serve(lambda _: f'DCGM_FI_DEV_GPU_UTIL{{UUID="GPU-a"}} {n // 2}' if (n := next(calls)) < 6 else "")
    [card], [gap] = sample_url(url, 60, every_s=0.02)
    assert activity.readings(card) == [0, 1, 2]
    assert "no dcgm-exporter metrics" in gap.what and "secret" not in gap.what


def test_prometheus_gives_a_course_and_evidence(serve):
    pod = {"namespace": "ml", "pod": "train"}
    series = {
        "DCGM_FI_DEV_GPU_UTIL": {"metric": {"UUID": "GPU-a", **pod}, "values": [[1, "0"], [2, "90"]]},
        "cfs_throttled": {"metric": pod, "values": [[2, "0.8"]]},
    }
    url = serve(lambda path: json.dumps({"data": {"result": [s for k, s in series.items() if k in path]}}))
    [card], [gap] = read_prometheus(url)
    assert (activity.readings(card), card.inputs.cpu_throttled, card.inputs.iowait) == ([0, 90], 0.8, None)
    assert "node-exporter" in gap.remedy


def test_a_page_that_is_not_prometheus_is_a_gap(serve):
    cards, [gap] = read_prometheus(serve(lambda _: "<html>"))
    assert not cards and "does not answer as Prometheus" in gap.what and "secret" not in gap.what
