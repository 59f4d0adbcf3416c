"""Running sweeps through the CLI, so that every measurement comes from checked runs."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from harness import load_results


@dataclass(frozen=True)
class Timeline:
    """A command's duration, and its stderr lines with their times in seconds from its start."""

    lines: list[tuple[float, str]]
    total_s: float

    def find_time(self, prefix):
        """Return the time of the first line that starts with `prefix`."""
        return next(seconds for seconds, line in self.lines if line.startswith(prefix))


def time_bench(*arguments, module="harness.cli", may_fail=False):
    """Run `bench`, and return its `Timeline`. `may_fail` also accepts exit status 1."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        lines = [(time.perf_counter() - start, line.rstrip()) for line in process.stderr]
    if process.returncode not in ((0, 1) if may_fail else (0,)):
        sys.exit("\n".join(line for _, line in lines))
    return Timeline(lines, time.perf_counter() - start)


def run_sweep(*cases, options=(), may_fail=False, **plan):
    """Run a plan of `cases`, and return its result set and the command's `Timeline`."""
    output_directory = Path("results", f"speed-{datetime.now():%Y%m%d-%H%M%S}")
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as plan_file:
        # The published ratios were measured with a fixed number of warm-ups.
        json.dump({"cases": [{"warmups": 1} | case for case in cases]} | plan, plan_file)
        plan_file.flush()
        timeline = time_bench("run", plan_file.name, "--out", output_directory, *options, may_fail=may_fail)
    return load_results(output_directory), timeline
