"""Running sweeps on clusters. `harness.execution.sweeps` is the entry point. Nothing here prints."""
