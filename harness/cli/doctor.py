"""`bench doctor`."""

import shutil
import sys

from ruamel.yaml import YAML

from harness.cli.console import format_titled_table, print_status
from infra.discovery import inspect_cloud
from infra.prerequisites import find_java_home, format_java_advice, is_native_blas_missing
from infra.resources import CloudSelector
from infra.system.files import get_cache_directory, get_state_directory


def run_doctor(selector: CloudSelector) -> bool:
    """Print the checks. Return whether a sweep could run: in the cloud if one is configured, else locally."""
    java_home = find_java_home()
    ssh_path = shutil.which("ssh")
    rows = [
        ["component", "found"],
        ["Java, for local sweeps", str(java_home or format_java_advice())],
        ["native BLAS, for local sweeps", "no: MLlib will be slower" if is_native_blas_missing() else "yes"],
        ["ssh, for clusters", ssh_path or "no: install OpenSSH's client"],
        ["cache", str(get_cache_directory())],
        ["clusters' keys", str(get_state_directory() / "clusters")],
    ]
    print(format_titled_table("This machine", rows))
    cloud_report = inspect_cloud(selector)
    if cloud_report is None:
        print(
            "No cloud is set up. For OpenStack, put clouds.yaml in ~/.config/openstack, or source an openrc."
        )
        return bool(java_home)
    for table in cloud_report.describe_cloud():
        print(format_titled_table(table.title, table.rows))
    problems = cloud_report.find_problems()
    for problem in problems:
        print_status(f"error: {problem}")
    if not problems:
        print("# Save this as cloud.yaml, and try it with: bench provision cloud.yaml --dry-run")
        YAML().dump(cloud_report.suggest_cluster_file(selector.region), sys.stdout)
    return bool(ssh_path) and not problems
