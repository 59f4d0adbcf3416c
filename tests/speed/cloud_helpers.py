"""Running a benchmark module inside the test cloud, which needs root on Debian 12."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.speed.sweep_helpers import time_bench
from tests.speed.timing_helpers import Row

CLOUD_SCRIPT = Path(__file__).parents[1] / "cloud/stack/cloud"
CLUSTER_SETTINGS = {"name": "speed", "provider": "openstack", "cloud": "demo", "workers": 4}


def run_in_cloud(module):
    """Run `module` as a program in a new test cloud, and return the rows that it passes to `print_rows`."""
    if os.geteuid() != 0:
        return [Row("all", "", note="not run: the test cloud needs root")]
    try:
        subprocess.run([CLOUD_SCRIPT, "up"], check=True, stdout=sys.stderr)
        output = subprocess.check_output([CLOUD_SCRIPT, "run", "python", "-m", module])
    finally:
        subprocess.run([CLOUD_SCRIPT, "down"], check=True)
    return [Row(**row) for row in json.loads(output)]


def print_rows(rows):
    """Consume the generator `rows` with a temporary `BENCH_HOME`, and print them as JSON."""
    with tempfile.TemporaryDirectory() as home:
        os.environ["BENCH_HOME"] = home
        print(json.dumps(list(map(vars, rows))))


@contextmanager
def create_cluster_file(**settings):
    """Yield the path of a cluster file, and tear down its cluster on exit."""
    path = Path(os.environ["BENCH_HOME"], "cloud.yaml")
    path.write_text(json.dumps(CLUSTER_SETTINGS | settings))
    try:
        yield path
    finally:
        time_bench("teardown", path, "--yes")
