"""Benchmarks of the real binary, each beside a peer in the same run."""
