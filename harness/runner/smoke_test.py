"""A Spark job that imports every engine on every core of every worker.

Usage: `smoke_test DEPLOYMENT_JSON cluster|baseline`. On failure it exits with the cause.
"""

import sys
from pathlib import Path
from pkgutil import resolve_name

from harness.runner.failures import describe_error
from harness.runner.job import Deployment
from harness.runner.spark_session import CellSession
from harness.schedule import Cell
from workloads.contract import EngineSpec
from workloads.registry import WORKLOAD_NAMES, find_workload


def import_engines(_: object) -> None:
    """A Spark task that imports the engines of all built-in workloads."""
    for workload in map(find_workload, WORKLOAD_NAMES):
        for engine in workload.engines.values():
            resolve_name(engine.target)


def run_smoke_test(deployment: Deployment, on_cluster: bool) -> None:
    """Run the job on all workers, or with `on_cluster=False` on the baseline. Raises if any task fails."""
    workers = deployment.topology.workers
    nodes = len(workers) if on_cluster else 1
    cores = workers[0].cores if on_cluster else 1
    cell = Cell("smoke-test", "smoke-test", nodes, cores, on_cluster)
    engine = EngineSpec("smoke-test", all_python=True)
    session = CellSession(cell, 0, deployment, Path("events").absolute(), {}, engine)
    with session.context:
        session.run_on_all_cores(import_engines)
        session.update_validator().validate_phase("the job")


if __name__ == "__main__":
    try:
        run_smoke_test(Deployment.model_validate_json(sys.argv[1]), sys.argv[2] == "cluster")
    except Exception as error:
        sys.exit(describe_error(error))
