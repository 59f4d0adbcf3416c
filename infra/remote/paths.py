"""Paths, ports and names on a cluster's machines. The playbooks receive them as variables."""

from importlib.resources import files
from pathlib import Path

SERVICE_USER = "sparksweep"
SOFTWARE_DIRECTORY = Path("/opt/sparksweep")
SETTINGS_DIRECTORY = Path("/etc/sparksweep")
HOME_DIRECTORY = Path("/var/lib/sparksweep")
PACKAGES_DIRECTORY = HOME_DIRECTORY / "packages"  # receives the files of `packages: push`
JOBS_DIRECTORY = HOME_DIRECTORY / "jobs"  # one subdirectory per sweep with unfetched results
PYTHON = SOFTWARE_DIRECTORY / "python/bin/python"
OWNER_FILE = SETTINGS_DIRECTORY / "owner"
SECRET_FILE = SETTINGS_DIRECTORY / "secret"
LOCK_FILE = Path("/run/sparksweep.claim")

SWEEP_UNIT = "sparksweep-sweep"
RUNNING_DIRECTORY = Path("/run", SWEEP_UNIT)  # systemd keeps a subdirectory named after the running job

MASTER_PORT = 7077
WORKER_PORT = 7078
FILES_PORT = 7079
UI_PORT = 8080  # on the master's loopback interface only

PLAYBOOK_DIRECTORY = Path(str(files("playbooks")))  # on the machine that runs Ansible
