"""Kubernetes: its objects, where a pod fits, and why one waits."""
