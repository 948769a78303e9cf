"""Why each workload waits, and the smallest fix. See docs/doctor-causes.md."""

from yourturn.doctor.kube.causes.workloads import waiting_workloads

__all__ = ["waiting_workloads"]
