"""The job path: the runner, the supervisor and the executors."""
