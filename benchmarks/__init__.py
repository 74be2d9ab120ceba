"""Speed and simulation benchmarks. Run them with `make bench`."""
