"""Running `bench` in a subprocess, as a user with a private BENCH_HOME."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from tests.sweeps.bench import ROOT, reset_signal_handlers, wait_until

COMMAND_TIMEOUT_S = 2 * 3600
OUTPUT_TIMEOUT_S = 1800  # a message may follow a whole provisioning and a Spark application
SPAN_OPTIONS = ["--workload", "span", "--data", "synthetic-particles:count=8", "--engine", "spark-tuned"]
SPAN_OPTIONS += ["--warmups", "1"]


def build_openrc_variables(**overrides):
    """Return the `demo` credentials as OS_ variables, which also disable clouds.yaml."""
    auth = YAML(typ="safe").load(Path(os.environ["OS_CLIENT_CONFIG_FILE"]))["clouds"]["demo"]["auth"]
    variables = {f"OS_{key.upper()}": value for key, value in (auth | overrides).items()}
    return variables | {"OS_CLIENT_CONFIG_FILE": ""}


class Command:
    def __init__(self, arguments, directory, env, log_path):
        self._log_path = log_path
        with log_path.open("w") as stderr:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "harness.cli", *map(str, arguments)],
                cwd=directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                start_new_session=True,
                preexec_fn=reset_signal_handlers,
            )

    @property
    def stderr(self):
        return self._log_path.read_text()

    def wait_for_output(self, *fragments):
        wait_until(
            lambda: any(fragment in self.stderr for fragment in fragments) or self.process.poll() is not None,
            OUTPUT_TIMEOUT_S,
        )

    def signal_after_output(self, signal_number, *fragments):
        """Signal the process group, as a terminal does, once stderr contains any of `fragments`."""
        self.wait_for_output(*fragments)
        assert self.process.poll() is None, self.stderr
        os.killpg(self.process.pid, signal_number)
        return self.wait_for_exit()

    def wait_for_exit(self):
        try:
            self.stdout, _ = self.process.communicate(timeout=COMMAND_TIMEOUT_S)
        finally:
            self.process.kill()  # after a timeout, it would keep the cluster lock that the teardown needs
        self.status = self.process.returncode
        print(f"$ bench {' '.join(self.process.args[3:])}\n{self.stderr}{self.stdout}[{self.status}]")
        assert "Traceback" not in self.stderr
        return self


class User:
    def __init__(self, directory, cloud, home="my {{ home }} 100%"):
        self.directory = directory
        self.cloud = cloud
        self.home = directory / home  # BENCH_HOME; the default has characters that need escaping
        self.cluster_files = {}  # by cluster name and cloud
        self.env = {}

    @classmethod
    def create_with_leak_check(cls, directory, cloud, project):
        user = cls(directory, cloud)
        before = project.list_resources()
        yield user
        after = project.list_resources()
        if after != before:
            for cluster_file in user.cluster_files.values():
                user.run_bench("teardown", cluster_file, "--yes", status=None)
        assert after == before, sorted(set(after) ^ set(before))

    def create_on_other_machine(self, cloud=None):
        """Return a user with an empty BENCH_HOME, as on another machine."""
        other = User(self.directory, cloud or self.cloud, home=f"home {len(list(self.directory.iterdir()))}")
        other.home.mkdir()
        other.cluster_files = self.cluster_files
        return other

    def write_cluster_file(self, name, **settings):
        """Write a cluster file that defaults to one unthrottled worker, and return its path."""
        openstack_defaults = {
            "provider": "openstack",
            "cloud": self.cloud,
            "workers": 1,
            "flavor": "unthrottled",
        }
        path = self.directory / f"{name}-{self.cloud}.yaml"
        defaults = {} if settings.get("provider") == "hosts" else openstack_defaults
        path.write_text(json.dumps({"name": name} | defaults | settings))
        self.cluster_files[name, self.cloud] = path
        return path

    def start_bench(self, *arguments):
        log_path = self.directory / f"{len(list(self.directory.glob('*.log')))}.log"
        env = os.environ | {"BENCH_HOME": str(self.home), "PYTHONPATH": str(ROOT)} | self.env
        return Command(arguments, self.directory, env, log_path)

    def run_bench(self, *arguments, status=0):
        command = self.start_bench(*arguments).wait_for_exit()
        assert status in (None, command.status)
        return command

    def run_on_node(self, cluster, node, command):
        return self.run_bench("ssh", cluster, "--node", node, "--", command).stdout

    def create_unfinished_cluster(self, name, **settings):
        """Kill `bench provision` once all resources exist, before it installs anything."""
        cluster_file = self.write_cluster_file(name, **settings)
        self.start_bench("provision", cluster_file).signal_after_output(
            signal.SIGKILL, "Waiting for the servers"
        )
        return cluster_file
