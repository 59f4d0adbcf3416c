"""From plans and options to cells."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.config.plan import parse_sizes, read_plan
from harness.planning.request import RunOptions, build_request
from harness.planning.sweep import plan_sweep
from infra.cluster import Capacity, FixedSizeProvider, MachineResources
from infra.providers.local.provider import LocalProvider

PLAN = """\
nodes: [1, 2, 3, 4]
runs: 50
seed: 0
cases:
  - name: pines
    workload: kmeans
    data: indian-pines
    engines: [spark-reference, spark-tuned]
    params: {k: 16, restarts: 10, tol: 1e-15}
"""


@pytest.fixture
def plan(bench):
    return lambda *name, **options: plan_sweep(
        build_request(RunOptions(*name, **options)), LocalProvider(Path("home"))
    )


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 5)), min_size=1), st.sampled_from([",", " , "]))
def test_sizes_are_the_union_of_their_ranges(ranges, comma):
    text = comma.join(f"{low}-{low + extent}" if extent else str(low) for low, extent in ranges)
    sizes = sorted({low + step for low, extent in ranges for step in range(extent + 1)})
    assert parse_sizes(text) == parse_sizes(sizes[::-1]) == sizes


@pytest.mark.parametrize("sizes", ["", "0", "-1", "1-", "1,,2", "1.5", 2.0, True, [], None, "1 2", [[1]]])
def test_invalid_sizes_are_rejected(sizes):
    with pytest.raises(ValueError, match="1-4"):
        parse_sizes(sizes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_plan_is_read_in_any_common_encoding(tmp_path, encoding):
    (tmp_path / "plan.yaml").write_text(PLAN, encoding=encoding, newline="\r\n")
    plan = read_plan(tmp_path / "plan.yaml")
    assert (plan.nodes, plan.get_round_count(), plan.cases[0].params["tol"]) == ([1, 2, 3, 4], 10, 1e-15)


def test_numbers_may_be_quoted(plan):
    Path("plan.yaml").write_text(PLAN.replace("50", "'50'").replace("1e-15", '"1e-15"'))
    sweep = plan("plan.yaml")
    assert (sweep.plan.runs, sweep.cases[0].params.tol) == (50, 1e-15)


def test_the_table_prints_on_an_ascii_terminal(bench):
    command = [sys.executable, "-m", "harness.cli", "run", "--dry-run"]
    Path("plan.yaml").write_text(PLAN.replace("name: pines", "name: Bäume"), encoding="utf-8")
    stdout = subprocess.check_output([*command, "plan.yaml"], env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"B?ume" in stdout


def test_a_builtin_plan_is_capped_at_the_core_count_with_a_note(bench):
    result = bench("scaling", "--dry-run")
    assert "12 cells x 50 runs, in 10 rounds" in result.stdout
    assert "Nodes stop at 2" in result.stderr
    assert list(Path().iterdir()) == []


def test_explicit_nodes_beyond_the_core_count_are_marked_as_shared(bench, plan):
    Path("plan.yaml").write_text(PLAN)
    for sweep in (plan("plan.yaml"), plan("scaling", nodes="1-4")):
        assert {cell.nodes: cell.shared_cores for cell in sweep.cells} == {
            1: False,
            2: False,
            3: True,
            4: True,
        }
    assert "+ nodes share cores" in bench("plan.yaml", "--dry-run").stdout


def test_the_cases_of_a_grid_share_a_note_on_their_data(plan):
    case = "{workload: kmeans, data: indian-pines, labelled_only: true, grid: {k: [2, 3, 4]}}"
    Path("plan.yaml").write_text(f"cases: [{case}]")
    [note] = [note for note in plan("plan.yaml").notes if "unlabelled" in note]
    assert note.startswith("kmeans-k=2 and 2 other cases: 10,776 of 21,025")


def test_a_plans_note_is_among_its_caveats(plan):
    Path("plan.yaml").write_text(f"{PLAN}note: |\n  On a busy\n  cloud.\n")
    assert "On a busy cloud." in plan("plan.yaml").caveats


def test_uneven_partitions_get_a_caveat(plan):
    np.save("stack.npy", np.zeros((3, 2, 2)))
    caveats = plan(workload="span", data="stack.npy", nodes="2,3").caveats
    assert (
        "span, spark-reference, 2 nodes: its 3 partitions do not divide evenly, which costs up to 33%."
        in caveats
    )


@pytest.mark.parametrize(("warmups", "expected"), [(None, 1), ("auto", 1), ("3", 3)])
def test_a_script_gets_no_automatic_warmups(plan, warmups, expected):
    Path("job.py").touch()
    sweep = plan(workload="spark-submit", params=["script=job.py"], nodes="1", warmups=warmups)
    assert sweep.plan.cases[0].warmups == expected
    for batch in sweep.build_schedule():
        assert not batch.auto_warmup
        assert sum(run.warmup for run in batch.runs) == expected


def test_spark_engines_scale_by_nodes_and_the_others_by_cores(plan):
    sweep = plan(workload="span", data="indian-pines", nodes="2", cores="1,2")
    assert [(cell.engine, cell.nodes, cell.cores) for cell in sweep.cells] == [
        ("spark-reference", 2, 1),
        ("spark-tuned", 2, 1),
        ("reference", 1, 1),
        ("reference", 1, 2),
        ("tuned", 1, 1),
        ("tuned", 1, 2),
    ]


def test_data_and_param_options_override_a_plan(plan):
    np.save("cube.npy", np.zeros((8, 9, 10)))
    sweep = plan("scaling", data="cube.npy", kind="scene", params=["k=3", "ranks=[5,2]"])
    assert [(case.data_info.count, case.data_info.item_shape) for case in sweep.cases] == [
        (72, (10,)),
        (10, (8, 9)),
        (10, (8, 9)),
    ]
    kmeans, denoise, _ = (case.params for case in sweep.cases)
    assert (kmeans.k, kmeans.max_iter, denoise.ranks) == (3, 20, [2, 5])


@pytest.mark.parametrize(("workload", "kind"), [("kmeans", "scene"), ("span", "images")])
def test_a_3d_array_gets_its_workloads_kind(plan, workload, kind):
    np.save("cube.npy", np.zeros((8, 9, 10)))
    assert plan(workload=workload, data="cube.npy").cases[0].data_info.kind == kind


def test_plan_paths_are_relative_to_the_plan_and_the_resolved_plan_embeds_the_centers(plan):
    Path("study").mkdir()
    np.save("study/rows.npy", np.eye(4))
    np.save("study/start.npy", np.eye(4)[:2])
    Path("study/plan.yaml").write_text(
        "cases: [{workload: kmeans, data: rows.npy, params: {init: start.npy}}]"
    )
    first = plan("study/plan.yaml")
    assert (first.cases[0].params.k, first.cases[0].params.restarts) == (2, 1)
    Path("study/start.npy").unlink()
    Path("resolved.yaml").write_text(first.plan.model_dump_json(exclude_none=True))
    assert plan("resolved.yaml").plan == first.plan


@pytest.mark.parametrize(
    ("options", "worker_count", "expected"),
    [
        ({"plan": "scaling"}, 4, (10, 4)),
        ({"plan": "scaling", "nodes": "1"}, 4, (10, 4)),
        ({"plan": "scaling", "runs": 10}, 4, (4, 4)),
        ({"plan": "scaling", "nodes": "1-2"}, 40, (10, 10)),
        ({"plan": "scaling", "nodes": "1,40"}, 40, (40, 40)),
        ({"plan": "scaling", "rounds": 2}, 4, (2, 4)),
        ({"plan": "quick", "runs": 50}, 4, (10, 4)),
        ({"plan": "quick"}, 2, (2, 2)),
        ({"plan": "quick", "nodes": "1-4"}, 4, (4, 4)),
        ({"plan": "calibrate"}, 2, (4, 2)),
        ({"plan": "calibrate", "nodes": "1-12"}, 12, (12, 12)),
        ({"workload": "calibrate", "nodes": "1,8"}, 8, (8, 8)),
        ({"workload": "calibrate", "nodes": "1,8", "runs": 3}, 8, (3, 8)),
        ({"workload": "calibrate"}, 4, (5, 4)),
        ({"workload": "calibrate", "rounds": 8}, 4, (8, 4)),
        ({"workload": "span", "data": "synthetic-particles:count=8", "engines": ["tuned"]}, 4, (5, 4)),
    ],
)
def test_default_rounds_rotate_over_every_worker(tmp_path, monkeypatch, options, worker_count, expected):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path))
    machine = MachineResources(64_000)
    provider = FixedSizeProvider(
        "hosts", "lab", Capacity(worker_count, 2, 2, machine, machine, machine), is_persistent=True
    )
    sweep = plan_sweep(build_request(RunOptions(**options)), provider)
    [rotation] = {cell.rotation for cell in sweep.cells}
    assert (len(sweep.round_ends), rotation) == expected
    assert {case.warmups for case in sweep.cases} == {"auto"}
