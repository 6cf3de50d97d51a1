"""The benchmarks of `snn bench`."""
