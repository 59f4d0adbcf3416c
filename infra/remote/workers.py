"""Comparing the workers that are registered with the Spark master to a cluster's nodes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from infra.remote.sizing import build_topology
from infra.spark import assign_worker_tags, parse_alive_workers
from infra.state import Node

OUTDATED_TAG = re.compile(r"first\d+")  # advertised by workers that version 0.1.0 provisioned


@dataclass(frozen=True)
class WorkerStates:
    """The differences between the registered workers and the expected ones."""

    absent: list[str]  # names of nodes that are not registered with the expected size and tags
    outdated: list[str]  # names of nodes that are alive, but without the tags by which a sweep selects them
    unexpected_addresses: list[str]  # other workers that advertise a tag in use, and so could receive tasks

    def get_upgrade_advice(self) -> str | None:
        """Return a message if any worker is outdated, else None."""
        if not self.outdated:
            return None
        return (
            "The cluster was provisioned by an earlier version of sparksweep and cannot start a sweep: "
            "run `bench provision` to upgrade it. That keeps its servers and any results on the master."
        )

    def describe_problem(self) -> str | None:
        """Return a message if any worker is absent or unexpected, else None."""
        advice = "Run `bench provision` to repair the cluster."
        if self.absent:
            return f"Spark's master has no heartbeat from {', '.join(self.absent)}. {advice}"
        if self.unexpected_addresses:
            address = self.unexpected_addresses[0]
            return f"Spark's master has a worker at {address} that is not in the cluster. {advice}"
        return None


def parse_worker_states(status_json: str, nodes: Sequence[Node]) -> WorkerStates:
    """Compare the master's `status_json` to `nodes`, which start with the master."""
    registered_tags = {
        (worker["host"], worker["cores"], worker["memory"]): set(worker["resources"])
        for worker in parse_alive_workers(status_json) or []
    }
    topology = build_topology(nodes)
    expected_tags = assign_worker_tags(topology.workers, topology.baseline)
    tags_in_use = {tag for tags in expected_tags.values() for tag in tags}
    outdated_addresses = {
        address for (address, *_), tags in registered_tags.items() if any(map(OUTDATED_TAG.fullmatch, tags))
    }
    absent = []
    outdated = []
    for node in nodes[1:]:
        node_tags = registered_tags.pop((node.address, node.cores, node.worker.memory_mb), set())
        if node.address in outdated_addresses:
            outdated.append(node.name)
        elif node_tags & tags_in_use != set(expected_tags[node.worker]):
            absent.append(node.name)
    unexpected = [address for (address, *_), tags in registered_tags.items() if tags & tags_in_use]
    return WorkerStates(absent, outdated, unexpected)
