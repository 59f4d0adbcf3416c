"""The supervisor's side of an application: starting its process, reading its messages, and the timeouts."""

import os
import selectors
import sys
from collections.abc import Callable, Generator, Iterator
from time import monotonic

from harness.runner.failures import DISK_FULL_PATTERN, MIN_FREE_BYTES
from harness.runner.job import ApplicationMessage, ApplicationSpec, AttemptResult
from harness.runner.line_buffer import LineBuffer
from harness.runner.metrics import count_oom_kills, get_free_bytes
from harness.runner.spark_settings import get_thread_variables
from harness.runner.timing import FIT_AND_PREDICT_STAGE, FIT_STAGE
from harness.schedule import Run
from infra.system.process import SupervisedProcess, create_private_directory

SPEC_FILE = "application.json"
MIN_UNTIMED_STAGE_TIMEOUT_S = 3600  # a short run timeout must not abort start-up, load or the check


def run_application(
    spec: ApplicationSpec, run_timeout_s: float, save_log: Callable[[str], object]
) -> Generator[tuple[Run, AttemptResult], None, None]:
    """Start an application process, and yield each attempted run with its result.

    The first failure or timeout ends the iteration. At the end, `save_log` receives the driver's log, and
    the process is killed.
    """
    directory = create_private_directory()
    (directory / SPEC_FILE).write_text(spec.model_dump_json(), encoding="utf-8")
    command = [sys.executable, "-m", "harness.runner.application", SPEC_FILE]
    # An idle BLAS thread pool spins, and on the local cluster it would do so on the workers' cores.
    env = os.environ | get_thread_variables(1)
    previous_time = monotonic()
    with SupervisedProcess(command, env=env, directory=directory, capture=True) as process:
        try:
            for run, result in _read_results(process, spec, run_timeout_s):
                now = monotonic()
                result.elapsed_s = now - previous_time
                previous_time = now
                yield run, result
        finally:
            save_log(process.read_log())


def _read_results(
    process: SupervisedProcess, spec: ApplicationSpec, run_timeout_s: float
) -> Iterator[tuple[Run, AttemptResult]]:
    assert process.stdout is not None
    stage = "start-up"
    run = spec.batch.runs[0]  # the run that a failure is attributed to
    pending_runs = spec.batch.timed_runs
    initial_oom_kills = count_oom_kills()
    buffer = LineBuffer()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while True:
            timeout_s = _get_stage_timeout_s(stage, run_timeout_s)
            if not selector.select(timeout_s):
                yield run, AttemptResult(status="timeout", cause=f"{stage} took more than {timeout_s:g} s")
                return
            chunk = process.stdout.read(2**16)
            if not chunk:
                yield run, _diagnose_exit(process, spec, stage, initial_oom_kills)
                return
            for message in map(ApplicationMessage.model_validate_json, buffer.split_lines(chunk)):
                stage = message.stage or stage
                run = message.run or run
                if message.result is None:
                    continue
                yield run, message.result
                if not run.warmup and not message.result.will_repeat:
                    pending_runs.remove(run)
                    if not pending_runs:
                        return
                    run = pending_runs[0]
                if message.result.status == "failed":
                    return


def _get_stage_timeout_s(stage: str, run_timeout_s: float) -> float:
    is_timed = stage in (FIT_STAGE, FIT_AND_PREDICT_STAGE)
    return run_timeout_s if is_timed else max(run_timeout_s, MIN_UNTIMED_STAGE_TIMEOUT_S)


def _diagnose_exit(
    process: SupervisedProcess, spec: ApplicationSpec, stage: str, initial_oom_kills: int
) -> AttemptResult:
    """Return the result for an application that exited without reporting one."""
    log_tail = process.read_log_tail()
    cause = f"the driver died in {stage}"
    if DISK_FULL_PATTERN.search(log_tail) or get_free_bytes([spec.event_log_directory]) < MIN_FREE_BYTES:
        cause = f"disk full on master: {cause}"
    elif count_oom_kills() > initial_oom_kills:
        cause = f"out of memory on master: {cause}"
    return AttemptResult(status="failed", cause=cause, details={"log": log_tail})
