"""`make speed`: each group is a module whose `run_benchmarks()` times sparksweep against its peers."""

import os
import sys
from importlib import import_module

from workloads.errors import format_suggestion

GROUPS = [
    "spark",
    "restarts",
    "nodes",
    "kmeans",
    "kmeans_growth",
    "images",
    "reduce",
    "overhead",
    "provisioning",
    "servers",
    "large",
    "commands",
    "readers",
]
TARGET_STATUS = {True: "met", False: "**missed**", None: ""}


def main(groups):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # otherwise every subprocess recompiles its modules
    for group in groups:
        if group not in GROUPS:
            sys.exit(f"There is no group '{group}'. {format_suggestion(group, GROUPS)}")
    for group in groups:
        print(f"\n{group}\n\n| benchmark | ours | peer | result | target | note |")
        print(f"|{' --- |' * 6}", flush=True)
        for row in import_module(f"tests.speed.{group}").run_benchmarks():
            target = f"{row.target} {TARGET_STATUS[row.is_met]}".strip()
            cells = [row.benchmark, row.measured, row.baseline, row.result, target, row.note]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or GROUPS)
