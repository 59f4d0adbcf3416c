"""Helpers for the fault tests of every provider."""

import gzip
import json
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd

from tests.sweeps.bench import make_schedule_predictable, read_journal, wait_until


def write_sleeping_plan(directory, params, **settings):
    """Write a plan for the `Sleeping` engine with `params`, and return its file name."""
    np.save(directory / "table.npy", np.arange(24).reshape(12, 2))
    case = {"workload": "faulty", "data": "table.npy", "engines": "Sleeping", "params": params}
    (directory / "plan.yaml").write_text(json.dumps(make_schedule_predictable({"cases": [case]} | settings)))
    return "plan.yaml"


def wait_for_attempt(output_directory, predicate, start_index=None):
    """Return the first journal record from `start_index` on that satisfies `predicate`.

    By default, only new records are considered.
    """
    if start_index is None:
        start_index = len(read_journal(output_directory))
    return wait_until(
        lambda: next(filter(predicate, read_journal(output_directory)[start_index:]), None), 400
    )


def inject_fault(fault, output_directory, warmup=False):
    """Call `fault` just after a timed run, or a warm-up, has succeeded. Return the attempt that fails."""
    wait_for_attempt(
        output_directory, lambda attempt: (attempt["status"], attempt["warmup"]) == ("ok", warmup)
    )
    time.sleep(0.3)
    attempt_count = len(read_journal(output_directory))
    fault()
    return wait_for_attempt(output_directory, lambda attempt: attempt["status"] != "ok", attempt_count)


def assert_exactly_planned(output_directory, nodes, runs):
    """Assert that each planned run is in the journal as `ok` once, and in the tables once."""
    planned = Counter(product(nodes, range(runs)))
    ok_attempts = [
        attempt
        for attempt in read_journal(output_directory)
        if attempt["status"] == "ok" and not attempt["warmup"] and not attempt["will_repeat"]
    ]
    assert Counter((attempt["nodes"], attempt["run"]) for attempt in ok_attempts) == planned
    table = pd.read_csv(output_directory / "runs.csv").query("not warmup")
    assert Counter(zip(table["nodes"], table["run"], strict=True)) == planned
    assert set(table["status"]) == {"ok"}
    assert (table["nodes_used"] == table["nodes"]).all()
    assert not (output_directory / "unfetched.json").exists()


def kill_at_random_times(
    start, initial_arguments, output_directory, *, kill_count, max_delay_s, after_each=lambda: None
):
    """Kill and resume the command `kill_count` times, then let it finish. Return the run count per cell.

    A sweep that finishes before the last kill is extended by two runs.
    """
    rng = Random(kill_count)
    run_count = 2
    previous_attempts = []
    while True:
        has_started = (output_directory / "manifest.json").exists()
        arguments = ["--resume", output_directory] if has_started else initial_arguments
        command = start(*arguments, "--runs", run_count)
        with suppress(subprocess.TimeoutExpired):
            command.process.wait(rng.uniform(0, max_delay_s) if kill_count else 900)
        was_killed = command.process.poll() is None
        if was_killed:
            assert kill_count
            command.process.kill()
        command.wait_for_exit()
        assert was_killed or command.process.returncode == 0, command.stderr
        attempts = read_journal(output_directory)
        assert attempts[: len(previous_attempts)] == previous_attempts
        previous_attempts = attempts
        after_each()
        if was_killed:
            kill_count -= 1
        elif kill_count:
            run_count += 2
        else:
            return run_count


@contextmanager
def mount_small_disk(directory):
    """Yield a directory on a 4 MB tmpfs. It is mounted in a user namespace, which needs no privileges."""
    directory.mkdir()
    script = 'mount -t tmpfs -o size=4m small "$0" && echo && cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield Path(f"/proc/{process.pid}/root{directory}")


def fill_disk(directory):
    """Fill the disk of `mount_small_disk`, and return the file whose deletion frees it again."""
    path = directory / "filler"
    with suppress(OSError):
        path.write_bytes(bytes(2**23))
    return path


def read_all_bytes(directory):
    """Return the concatenated content of all files below `directory`, with .gz files decompressed."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return b"".join(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths
    )
