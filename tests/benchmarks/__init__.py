"""Benchmarks of accuracy, speed and memory: `python -m tests.benchmarks --data DIR`."""
