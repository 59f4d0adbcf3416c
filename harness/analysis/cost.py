"""Node-hours and their price."""

from dataclasses import dataclass
from math import nan

from harness.results.manifest import Manifest
from harness.schedule import Cell


@dataclass(frozen=True)
class ResourceCost:
    """The cost of holding the whole cluster, including its idle workers, for some hours."""

    hours: float
    workers: int
    money: float | None  # includes the master; None if the cluster has no price
    currency: str

    @property
    def node_hours(self) -> float:
        return self.hours * self.workers


def compute_cost(seconds: float, manifest: Manifest) -> ResourceCost:
    """Return the cost of holding the cluster of `manifest` for `seconds`."""
    hours = seconds / 3600
    cluster = manifest.cluster
    if cluster.price is None:
        return ResourceCost(hours, cluster.held, None, "")
    return ResourceCost(hours, cluster.held, hours * cluster.price.cluster, cluster.price.currency)


def get_hourly_price(cell: Cell, manifest: Manifest) -> float:
    """Return the hourly price of the workers that `cell` uses, or NaN if the cluster has no price."""
    price = manifest.cluster.price
    if price is None:
        return nan
    return cell.nodes * price.worker if cell.on_cluster else price.baseline
