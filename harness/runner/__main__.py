"""Usage: `python -m harness.runner JOB_DIRECTORY`."""

import signal
import sys
from pathlib import Path

from harness.runner.job import JobDirectory
from harness.runner.supervisor import Supervisor

signal.signal(signal.SIGTERM, lambda *_: sys.exit("The runner was stopped by SIGTERM."))
try:
    Supervisor(JobDirectory(Path(sys.argv[1]))).run()
except OSError as error:
    sys.exit(str(error))
