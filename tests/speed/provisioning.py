"""Provisioning 1 master and 4 workers on the test cloud, up to the first finished job."""

from tests.speed.cloud_helpers import create_cluster_file, print_rows, run_in_cloud
from tests.speed.sweep_helpers import time_bench
from tests.speed.timing_helpers import Row, make_speedup_row

MAX_SECOND_CALL_FRACTION = 0.2
CLUSTER_COMMANDS = ["doctor --cloud demo", "status speed", "ssh speed -- true", "logs speed"]


def run_benchmarks():
    return run_in_cloud(__name__)


def _measure_provisioning():
    with create_cluster_file() as cluster_path:
        first_call = time_bench("provision", cluster_path)
        second_call = time_bench("provision", cluster_path)
        command_times = {command: time_bench(*command.split()).total_s for command in CLUSTER_COMMANDS}
        command_times["provision --dry-run"] = time_bench("provision", cluster_path, "--dry-run").total_s
    with create_cluster_file() as cluster_path:
        peer_call = time_bench("provision", cluster_path, module="tests.speed.serial_provisioning")
    note = f"{_format_stages(first_call)}; the peer: {_format_stages(peer_call)}"
    yield make_speedup_row("provisioning 1 + 4", first_call.total_s, "serial", peer_call.total_s, 2, note)
    fraction = second_call.total_s / first_call.total_s
    yield Row(
        "a second call",
        f"{second_call.total_s:.3g} s",
        f"the first {first_call.total_s:.3g} s",
        f"{fraction:.0%}",
        f"{MAX_SECOND_CALL_FRACTION:.0%}",
        fraction <= MAX_SECOND_CALL_FRACTION,
    )
    for command, seconds in command_times.items():
        yield Row(f"`bench {command}`", f"{seconds:.2g} s")


def _format_stages(timeline):
    ansible_start = timeline.find_time("Preparing the systems")
    job_start = timeline.find_time("Running a job")
    return (
        f"servers {ansible_start:.0f} s, Ansible {job_start - ansible_start:.0f} s, "
        f"the job {timeline.total_s - job_start:.0f} s"
    )


if __name__ == "__main__":
    print_rows(_measure_provisioning())
