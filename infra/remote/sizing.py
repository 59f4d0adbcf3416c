"""The Spark topology, capacity and price of a remote cluster."""

from collections.abc import Sequence

from infra.cluster import Capacity, MachineResources, Price, SparkTopology
from infra.remote import paths
from infra.spec import BASELINE, ClusterSpec
from infra.state import Node


def build_topology(nodes: Sequence[Node]) -> SparkTopology:
    """Return the topology of `nodes`, master first. The baseline defaults to the first worker."""
    master, *worker_nodes = nodes
    workers = tuple(node.worker for node in worker_nodes if node.name != BASELINE)
    return SparkTopology(
        master_url=f"spark://{master.address}:{paths.MASTER_PORT}",
        ui_port=paths.UI_PORT,
        spark_conf_dir=paths.SETTINGS_DIRECTORY / "spark",
        workers=workers,
        baseline=next((node.worker for node in worker_nodes if node.name == BASELINE), workers[0]),
    )


def compute_capacity(nodes: Sequence[Node]) -> Capacity:
    """Return the capacity of `nodes`, master first. All workers have the same size."""
    topology = build_topology(nodes)
    assert topology.baseline is not None
    worker = topology.workers[0]
    resources = {node.name: MachineResources(node.memory_mb) for node in nodes}
    return Capacity(
        nodes=len(topology.workers),
        cores_per_node=worker.cores,
        baseline_cores=topology.baseline.cores,
        master=resources[nodes[0].name],
        worker=resources[worker.name],
        baseline=resources[topology.baseline.name],
        extra_baseline=topology.baseline not in topology.workers,
    )


def compute_price(spec: ClusterSpec) -> Price | None:
    """Return the hourly prices, or None if the cluster file sets no `price`."""
    if spec.price is None:
        return None
    machine_count = 1 + spec.worker_count
    return Price(
        worker=spec.price,
        baseline=spec.price if spec.baseline_price is None else spec.baseline_price,
        cluster=machine_count * spec.price + (spec.baseline_price or 0),
        currency=spec.currency,
    )
