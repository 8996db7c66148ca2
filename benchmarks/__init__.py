"""Benchmarks. Each is run as `python -m benchmarks.NAME` and prints one JSON object."""
