"""Micro-benchmarks of each worker, run before and after a sweep.

`agent` runs on each worker's host, and `network` on the master. `harness.execution.fingerprint` starts both.
"""
