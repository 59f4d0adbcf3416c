import os
import signal
import subprocess
import sys

import psutil
import pytest

from infra.system.process import SupervisedProcess

# Leaves an orphan in a process group of its own, as PySpark does, and prints its pid and directory.
ORPHAN_SCRIPT = """
import os, sys, time
if not os.fork():
    if not os.fork():
        os.setpgid(0, 0)
        print(os.getpid(), os.getcwd(), flush=True)
        time.sleep(100)
    os._exit(0)
time.sleep(1 if sys.argv[1:] else 100)
sys.exit(3)
"""


def start_orphan_script(*arguments):
    return SupervisedProcess([sys.executable, "-c", ORPHAN_SCRIPT, *arguments], env=os.environ, capture=True)


def read_orphan(stdout):
    pid, directory = stdout.readline().decode().rstrip("\n").split(" ", 1)
    return psutil.Process(int(pid)), directory


def assert_cleaned_up(orphan, directory):
    assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE
    assert not os.access(directory, os.F_OK)


def test_leaving_the_context_kills_all_descendants():
    with start_orphan_script() as command:
        orphan, directory = read_orphan(command.stdout)
    assert_cleaned_up(orphan, directory)


def test_command_exit_kills_its_orphans_and_keeps_its_status():
    with start_orphan_script("exit") as command:
        orphan, directory = read_orphan(command.stdout)
        assert command.wait() == 3
        assert_cleaned_up(orphan, directory)


def test_parent_cleans_up_after_a_killed_watchdog():
    with start_orphan_script() as command:
        orphan, directory = read_orphan(command.stdout)
        os.kill(os.getsid(orphan.pid), signal.SIGKILL)
    assert_cleaned_up(orphan, directory)


def test_watchdog_cleans_up_after_a_killed_parent():
    script = (
        "import os, sys, time; from infra.system.process import SupervisedProcess;"
        "command = SupervisedProcess([sys.executable, '-c', sys.argv[1]], env=os.environ, capture=True);"
        "os.write(1, command.stdout.readline()); time.sleep(100)"
    )
    with subprocess.Popen([sys.executable, "-c", script, ORPHAN_SCRIPT], stdout=subprocess.PIPE) as parent:
        orphan, directory = read_orphan(parent.stdout)
        watchdog = psutil.Process(os.getsid(orphan.pid))
        parent.kill()
    watchdog.wait(20)
    assert_cleaned_up(orphan, directory)


def test_log_tail_is_readable_after_the_directory_is_deleted():
    with SupervisedProcess([sys.executable, "-c", "exit('start failed')"], env=os.environ) as command:
        assert command.wait() == 1
        assert command.read_log_tail() == "start failed"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can pin")
def test_cpu_affinity_is_applied():
    cpu = max(os.sched_getaffinity(0))
    script = "import os; print(*os.sched_getaffinity(0))"
    with SupervisedProcess(
        [sys.executable, "-c", script], env=os.environ, capture=True, cpus=[cpu]
    ) as command:
        assert command.stdout.read().split() == [b"%d" % cpu]
