"""The places where jobs can run."""
