"""Real engines on two CPU cores, for `make test-real` and the benchmarks."""
