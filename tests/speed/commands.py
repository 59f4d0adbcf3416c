"""The process durations of the commands that need no cluster."""

from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness.results.journal import NodeUsage, Usage
from tests.harness.simulated import make_cell, simulate_times, write_results
from tests.speed.processes import BENCH, CommandRunner, build_python_command
from tests.speed.timing_helpers import Row, make_speedup_row, time_interleaved

IMPORT_PANDAS = build_python_command("import pandas")
# By description: the keys of a case with one error, and the expected message.
INVALID_CASES = {
    "a misspelt key": ("data: indian-pines, parms: {k: 16}", "Did you mean 'params'?"),
    "an invalid parameter": ("data: indian-pines, params: {k: 0}", "k: 0 is not valid"),
    "a missing data file": ("data: missing.npy, params: {k: 16}", "'missing.npy' was not found"),
}
EXPECTED_OUTPUTS = {
    "run --dry-run": "spark-tuned",
    "data list": "salinas",
    "data info indian-pines": "145 x 145",
    "status": "No cluster",
}
CELLS = [
    make_cell(nodes, engine, case)
    for case, engine, nodes in product("abc", ["spark-reference", "spark-tuned"], [1, 2, 3, 4])
]
BASE_RUN_COUNT = 50
LOAD_SCRIPT = (
    "import harness, sys; assert set(harness.load_results(sys.argv[1]).summary.runs) == {int(sys.argv[1])}"
)


def run_benchmarks():
    with TemporaryDirectory() as directory:
        runner = CommandRunner(Path(directory))
        yield _compare_with_pandas(runner, "`bench --help`", ["--help"], "Usage", target=1)
        for error, (case, expected) in INVALID_CASES.items():
            (runner.directory / "invalid.yaml").write_text(f"cases: [{{workload: kmeans, {case}}}]")
            benchmark = f"rejecting a plan with {error}"
            yield _compare_with_pandas(
                runner, benchmark, ["run", "invalid.yaml"], expected, target=1, status=2
            )
        for command, expected in EXPECTED_OUTPUTS.items():
            yield _compare_with_pandas(runner, f"`bench {command}`", command.split(), expected)
        yield from _measure_result_commands(runner)


def _compare_with_pandas(runner, benchmark, arguments, expected_output, target=None, status=0):
    run_bench = partial(runner.run_command, BENCH, *arguments, status=status)
    assert expected_output in run_bench()
    functions = {"bench": run_bench, "pandas": partial(runner.run_command, *IMPORT_PANDAS)}
    times = time_interleaved(functions, repeats=9 if target else 3)
    return make_speedup_row(benchmark, times["bench"], "`import pandas`", times["pandas"], target)


def _measure_result_commands(runner):
    for run_count in (BASE_RUN_COUNT, 10 * BASE_RUN_COUNT, 100 * BASE_RUN_COUNT):
        _write_result_set(runner.directory / str(run_count), run_count)
    build_load_command = partial(build_python_command, LOAD_SCRIPT)
    yield _measure_growth(runner, "`bench report`", lambda name: (BENCH, "report", name))
    yield _measure_growth(runner, "`bench compare`", lambda name: (BENCH, "compare", name, name))
    yield _measure_growth(runner, "`harness.load_results`", build_load_command)
    # Only at this size do the runs take longer than the imports, so that a small quadratic term is visible.
    yield _measure_growth(
        runner, "`harness.load_results`", build_load_command, 10 * BASE_RUN_COUNT, repeats=1
    )


def _measure_growth(runner, benchmark, build_command, run_count=BASE_RUN_COUNT, repeats=3):
    """`build_command` takes the name of a result set, which is its number of runs per cell."""
    commands = {"base": build_command(str(run_count)), "large": build_command(str(10 * run_count))}
    times = time_interleaved(
        {size: partial(runner.run_command, *commands[size]) for size in commands}, repeats
    )
    peaks = {size: runner.measure_peak_mb(*commands[size]) for size in commands}
    costs = {size: f"{times[size]:.3g} s, {peaks[size]:.0f} MB" for size in commands}
    time_growth = times["large"] / times["base"]
    memory_growth = peaks["large"] / peaks["base"]
    return Row(
        f"{benchmark} on {len(CELLS)} cells x {10 * run_count:,} runs",
        costs["large"],
        f"on {run_count} runs {costs['base']}",
        f"{time_growth:.1f}x the time, {memory_growth:.1f}x the memory",
        "at most 10x",
        max(time_growth, memory_growth) <= 10,
    )


def _write_result_set(directory, run_count):
    """Write simulated results with per-node usage, which is most of a real journal."""
    rng = np.random.default_rng(0)

    def generate_fields(cell, run):
        metrics = {"cpu_use": rng.uniform(0.8, 1), "cpu_steal": rng.uniform(0, 0.01), "peak_memory_mb": 900}
        node_usage = NodeUsage(**metrics, sent_bytes=run, received_bytes=run)
        counts = dict.fromkeys(["network_bytes", "tasks", "shuffle_read_bytes", "shuffle_write_bytes"], run)
        by_node = {f"worker-{index + 1}": node_usage for index in range(cell.nodes)}
        return {
            "usage": Usage(**metrics, **counts, task_s=rng.random(), gc_s=0, by_node=by_node),
            "params": {"top": 10},
            "recorded": {"max_span": 255},
            "finished_at": f"2027-01-{1 + run // 1440:02}T{run // 60 % 24:02}:{run % 60:02}:00+00:00",
        }

    fit_times = {cell: simulate_times(rng, 1 + 8 / cell.nodes, 0.05, 0.02, run_count) for cell in CELLS}
    write_results(directory, fit_times, override_fields=generate_fields)
