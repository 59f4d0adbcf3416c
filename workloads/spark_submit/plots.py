"""A script's recorded values and outputs are shown like those of a custom workload."""

from workloads.custom_plots import PLOT_SET

__all__ = ["PLOT_SET"]
