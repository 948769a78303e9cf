"""kube-scheduler's filters, recomputed from the objects."""

from yourturn.doctor.kube.fit.blockers import Blocker
from yourturn.doctor.kube.fit.placement import Placement
from yourturn.doctor.kube.fit.verdict import Verdict

__all__ = ["Blocker", "Placement", "Verdict"]
