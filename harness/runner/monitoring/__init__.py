"""Heartbeats and resource metrics from every node of an application.

An `agent` process on each node sends `harness.runner.metrics` to the `server` in the driver.
`usage` derives a run's resource usage from them.
"""
