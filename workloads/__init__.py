"""The code that is timed: the workload contract, data sets, and one package for each workload."""

from workloads import _compat  # noqa: F401  (must patch `ast.parse` before any thread opens a block)
