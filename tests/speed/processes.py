"""Running commands in new processes, with compiled bytecode as after an installation."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(sys.executable).with_name("bench")
# A process inherits its parent's peak RSS, so the command is started from this small intermediate process.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


@dataclass
class CommandRunner:
    """Runs commands in `directory`, with no cloud configured."""

    directory: Path

    def run_command(self, *command, status=0, home="home"):
        """Assert the exit status, and return stdout if it is 0, and otherwise stderr."""
        clouds_path = self.directory / "clouds.yaml"
        clouds_path.write_text("clouds: {}")
        env = {name: value for name, value in os.environ.items() if not name.startswith("OS_")}
        env |= {"BENCH_HOME": str(self.directory / home), "OS_CLIENT_CONFIG_FILE": str(clouds_path)}
        process = subprocess.run(command, cwd=self.directory, env=env, capture_output=True, text=True)
        assert process.returncode == status, process.stderr
        return process.stderr if status else process.stdout

    def measure_peak_mb(self, *command, home="home"):
        return int(self.run_command(*build_python_command(PEAK_MEMORY_SCRIPT, *command), home=home)) / 1e6


def build_python_command(code, *arguments):
    return sys.executable, "-c", code, *arguments
