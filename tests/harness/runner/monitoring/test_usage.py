"""Other processes' use of a node's cores."""

import os
import subprocess
import sys
from collections import defaultdict

import pytest

from harness.runner.monitoring.usage import compute_usage, describe_contention
from harness.runner.process_cpu import read_cpu_totals
from infra.cluster import ROOT_PID_VARIABLE

BUSY_LOOP = "import time\nwhile time.process_time() < 0.3: pass"


def make_phase(node, core_count=1, elapsed_s=2, **deltas):
    """Return the samples before and after a phase in which the counters of `node` grew by `deltas`."""
    before = defaultdict(int, core_count=core_count)
    after = defaultdict(int, before, core_s=core_count * elapsed_s, **deltas)
    return [{node: before}, {node: after}]


@pytest.mark.parametrize(
    ("phase", "expected"),
    [
        (make_phase("w", busy_s=2, sweep_s=1, foreign_s=1), "other processes used 0.50 cores on w"),
        (make_phase("w", 32, busy_s=64, sweep_s=63, foreign_s=1), "other processes used 0.50 cores on w"),
        (
            make_phase("master", 2, busy_s=3, sweep_s=1, foreign_s=2),
            "other processes used 1.00 cores on master",
        ),
        (
            make_phase("w", busy_s=2, sweep_s=2, foreign_s=1, pinned_foreign_s=1),
            "other processes used 0.50 cores on w",
        ),
        (make_phase("w", busy_s=2, sweep_s=1, orphans_s=1), "other processes used 0.50 cores on w"),
        (
            make_phase("w", busy_s=2, sibling_busy_s=1, sweep_s=2, foreign_s=1),
            "other processes used 0.50 cores on w",
        ),
        (make_phase("w", busy_s=2, sibling_busy_s=1, sweep_s=3, foreign_s=1), None),
        (make_phase("master", 8, busy_s=3, sweep_s=1, foreign_s=2), None),
        (make_phase("w", busy_s=2, sweep_s=2, foreign_s=2), None),
        (make_phase("w", busy_s=2, sweep_s=1, foreign_s=0), None),
        (make_phase("w", busy_s=2, sweep_s=1.9, foreign_s=0.1), None),
        (make_phase("w", elapsed_s=0.02, busy_s=0.02, sweep_s=0.01, foreign_s=0.01), None),
    ],
    ids=[
        "half of the core",
        "one core of a wide node",
        "no core left for the driver",
        "pinned to the core while the driver works elsewhere",
        "a timer job that ended in the phase",
        "the core's other hardware thread",
        "the driver on the other hardware thread",
        "a free core for the driver",
        "load on other cores",
        "interrupts or other containers",
        "a small load",
        "one clock tick",
    ],
)
def test_contention_is_load_from_other_processes_on_the_nodes_cores(phase, expected):
    assert describe_contention([phase]) == expected


def test_the_orphans_of_a_script_are_not_foreign():
    assert describe_contention([make_phase("w", busy_s=2, orphans_s=2)], is_script=True) is None


def test_usage_has_iowait_and_foreign_load_fractions():
    usage = compute_usage([make_phase("w", 2, busy_s=3, sweep_s=2, foreign_s=1, iowait_s=0.4)])
    assert (usage["cpu_iowait"], usage["cpu_foreign"]) == (0.1, 0.25)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_only_descendants_of_the_root_process_count_as_the_sweep(monkeypatch):
    child_command = [sys.executable, "-c", BUSY_LOOP]
    script = f"import subprocess; input(); subprocess.run({child_command!r}); print(); input()"
    cpus = os.sched_getaffinity(0)
    with subprocess.Popen([sys.executable, "-u", "-c", script], stdin=-1, stdout=-1, bufsize=0) as parent:
        parent.stdin.write(b"\n")
        parent.stdout.readline()
        monkeypatch.setenv(ROOT_PID_VARIABLE, str(parent.pid))
        totals = read_cpu_totals(cpus)
        on_other_cores = read_cpu_totals({max(cpus) + 1})
        parent.stdin.write(b"\n")
    assert 0.28 <= totals.sweep_s < totals.foreign_s  # which includes this process's start
    assert on_other_cores.sweep_s == 0
