"""Running `bench run` as a subprocess, and inspecting its processes and results."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness import load_results
from harness.planning.checksums import PACKAGES

ROOT = Path(__file__).parents[2]
COMMAND_ID_VARIABLE = "TEST_COMMAND_ID"
COMMAND_TIMEOUT_S = 1500  # the longest sweep has 19 applications, each up to a minute on a busy machine


def reset_signal_handlers():
    """Restore SIGINT and SIGHUP, which a test run in the background inherits as ignored."""
    for signal_number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_DFL)


def read_journal(output_directory):
    """Return the journal's complete lines as dicts."""
    path = output_directory / "runs.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def wait_until(condition, timeout_s=120):
    """Poll `condition`, and return its first truthy result."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was not met within {timeout_s} s"
        time.sleep(0.1)
    return result


@dataclass
class BenchCommand:
    """One `bench run`. Every process that it starts inherits `command_id` in its environment."""

    process: subprocess.Popen
    output_directory: Path
    command_id: str
    temp_directory: Path

    def wait_for_exit(self):
        """Wait for the command to exit, and set `stdout`, `stderr` and `exit_status`."""
        try:
            self.stdout, self.stderr = self.process.communicate(timeout=COMMAND_TIMEOUT_S)
        finally:
            self.process.kill()  # after a timeout, it would keep the core locks that later tests need
        self.exit_status = self.process.returncode
        return self

    def load_results(self):
        return load_results(self.output_directory)

    def read_journal(self):
        return read_journal(self.output_directory)

    def query_processes(self, query):
        """Map each of the command's processes to `query(process)`, skipping those that exit meanwhile."""
        results = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(COMMAND_ID_VARIABLE) == self.command_id:
                    results[process] = query(process)
        return results

    def list_processes(self):
        return list(self.query_processes(bool))

    def find_jvms(self, text):
        """Return the command's JVMs whose command line contains `text`."""
        is_match = self.query_processes(
            lambda process: process.name() == "java" and text in " ".join(process.cmdline())
        )
        return [process for process in is_match if is_match[process]]

    def list_leaked_resources(self):
        """Return the command's remaining processes and temporary files."""
        return self.list_processes() + list(self.temp_directory.iterdir())


def make_schedule_predictable(plan):
    """Default to one warm-up per case, and to one round for at most five runs."""
    cases = [{"warmups": 1} | case for case in plan["cases"]]
    defaults = {"rounds": 1} if plan.get("runs", 50) <= 5 else {}
    return defaults | plan | {"cases": cases}


class Bench:
    """Starts `bench run` commands with `home` as BENCH_HOME."""

    def __init__(self, home):
        self.home = home

    def start(
        self,
        working_directory,
        *arguments,
        plan=None,
        source_directory=ROOT,
        output_directory="my results",
        command_prefix=(),
        use_default_schedule=False,
    ):
        """Start the command. `plan` is written to plan.yaml, by default with a predictable schedule."""
        if plan:
            if not use_default_schedule:
                plan = make_schedule_predictable(plan)
            (working_directory / "plan.yaml").write_text(json.dumps(plan))
            arguments = ("plan.yaml", *arguments)
        if "--resume" not in arguments and "--estimate" not in arguments:
            arguments = (*arguments, "--out", output_directory)
        command_id = uuid.uuid4().hex
        temp_directory = Path(tempfile.mkdtemp(dir=working_directory, prefix="tmp "))
        env = os.environ | {
            "BENCH_HOME": str(self.home),
            "PYTHONPATH": str(source_directory),
            "TMPDIR": str(temp_directory),
            COMMAND_ID_VARIABLE: command_id,
        }
        # That cache is keyed by path, and `home` changes in every test run. See the `bench` fixture.
        env.pop("NUMBA_CACHE_DIR", None)
        process = subprocess.Popen(
            [*command_prefix, sys.executable, "-m", "harness.cli", "run", *map(str, arguments)],
            cwd=working_directory,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=reset_signal_handlers,
        )
        return BenchCommand(process, working_directory / output_directory, command_id, temp_directory)

    def run(self, working_directory, *arguments, **options):
        """Start the command and wait for it to exit."""
        return self.start(working_directory, *arguments, **options).wait_for_exit()


def copy_source_with_faulty_workload(directory):
    """Copy the product into `directory`, and add the `faulty` workload to the copy."""
    for package in PACKAGES:
        shutil.copytree(ROOT / package, directory / package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(Path(__file__).with_name("faulty"), directory / "workloads" / "faulty")
    with (directory / "workloads" / "registry.py").open("a") as registry:
        registry.write('\nWORKLOAD_NAMES += ("faulty",)\n')
    return directory
