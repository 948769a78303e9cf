"""The snapshot of `--example`. Only the cluster is made up: its report is worked out like any other."""

from yourturn.doctor.example.cards import cards
from yourturn.doctor.example.cluster import NOW, cluster
from yourturn.doctor.snapshot import Snapshot


def load() -> Snapshot:
    return Snapshot(
        taken_at=NOW.timestamp(),
        sources=["a made-up example cluster, with two hours of made-up metrics"],
        cluster=cluster(),
        cards=cards(),
    )
