"""The benchmark harness: from a plan to a result set and its report. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api.clusters import ProvisionedCluster, provision_cluster
    from harness.api.results import Results, load_results
    from harness.api.sweeps import RunsFailedError, run_sweep
    from harness.results import CorruptResultsError
    from infra.errors import ClusterError, PreconditionError
    from workloads.errors import InputError

__all__ = [
    "ClusterError",
    "CorruptResultsError",
    "InputError",
    "PreconditionError",
    "ProvisionedCluster",
    "Results",
    "RunsFailedError",
    "load_results",
    "provision_cluster",
    "run_sweep",
]

# Each name is imported on first use: every command and every worker imports this package, and needs none.
_MODULES_BY_NAME = {
    "ClusterError": "infra.errors",
    "CorruptResultsError": "harness.results",
    "InputError": "workloads.errors",
    "PreconditionError": "infra.errors",
    "ProvisionedCluster": "harness.api.clusters",
    "Results": "harness.api.results",
    "RunsFailedError": "harness.api.sweeps",
    "load_results": "harness.api.results",
    "provision_cluster": "harness.api.clusters",
    "run_sweep": "harness.api.sweeps",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
