"""GPU benchmarks. See docs/benchmarks.md."""
