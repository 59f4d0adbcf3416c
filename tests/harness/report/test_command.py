"""`bench report`, and the report that ends a sweep."""

import errno
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness.report import write_report
from harness.results.directory import RemoteJobRef, ResultDirectory
from harness.results.report_files import acquire_report_lock
from tests.harness.fake_cluster import FakeCluster, recover_results
from tests.harness.report.result_sets import make_times, write_paper_results
from tests.harness.simulated import make_cell, write_results

OUTPUT_DIRECTORY = Path("out")
SWEEP_ARGUMENTS = (
    *("--workload", "span", "--data", "cube.npy"),
    *("--engine", "spark-tuned", "--nodes", "1", "--out", "out"),
)


def read_page(directory=OUTPUT_DIRECTORY):
    return (directory / "report.html").read_text()


def write_one_cell_results(directory=OUTPUT_DIRECTORY, **options):
    return write_results(directory, {make_cell(1): make_times(2)}, **options)


@pytest.fixture
def run_sweep(bench, monkeypatch):
    """Return a function that runs a sweep on a fake cluster, with the report enabled."""
    monkeypatch.setattr("harness.report.write_report", write_report)
    np.save("cube.npy", np.arange(80).reshape(4, 4, 5))
    FakeCluster().install(monkeypatch)
    return lambda *arguments: bench(*SWEEP_ARGUMENTS, *arguments)


def test_sweep_writes_a_report_whose_plan_repeats_the_sweep(run_sweep, bench):
    options = ("--runs", "30", "--precision", "2%", "-p", "top=3")
    dry_run_output = run_sweep(*options, "--dry-run").stdout
    assert run_sweep(*options).stdout.endswith("\nReport: out/report.html\n")
    assert (OUTPUT_DIRECTORY / "report/span_run-order.pdf").read_bytes().startswith(b"%PDF")
    assert "<pre>bench run report/plan.yaml --cluster local</pre>" in read_page()
    assert bench("out/report/plan.yaml", "--cluster", "local", "--dry-run").stdout == dry_run_output


def test_interrupted_sweep_writes_a_report(run_sweep, monkeypatch, skip_figure_export):
    def interrupt_job(self, *_):
        write_one_cell_results(self.results.path)
        raise KeyboardInterrupt

    monkeypatch.setattr("harness.execution.launcher.JobLauncher.run_job", interrupt_job)
    assert run_sweep().exit_code == 130
    assert "the mean fit time is 2.00 s" in read_page()


def test_teardown_writes_a_report(unfetched_cluster, monkeypatch, skip_figure_export):
    monkeypatch.setattr("harness.report.write_report", write_report)
    recover_results()
    assert "planned runs completed;" in read_page()


def test_report_error_loses_no_result(run_sweep, monkeypatch):
    monkeypatch.setattr("harness.report.builder.build_report", lambda *_: 1 / 0)
    result = run_sweep("--runs", "2")
    assert result.exit_code == 0
    assert (OUTPUT_DIRECTORY / "summary.csv").exists()
    assert "Report:" not in result.stdout
    assert "ZeroDivisionError" in result.stderr


def test_report_error_does_not_stop_a_teardown(unfetched_cluster, monkeypatch):
    monkeypatch.setattr("harness.report.write_report", lambda *_: 1 / 0)
    (OUTPUT_DIRECTORY / "report.html").write_text("stale")
    recover_results()
    assert not (OUTPUT_DIRECTORY / "report.html").exists()


def test_error_in_one_figure_does_not_affect_others(run_report, monkeypatch, skip_figure_export):
    monkeypatch.setattr("harness.report.charts.draw_run_order", lambda _: 1 / 0)
    write_one_cell_results()
    assert "a_run-order was not drawn: ZeroDivisionError" in run_report(OUTPUT_DIRECTORY).stderr
    assert (OUTPUT_DIRECTORY / "report/a_fit_engines.pdf").exists()


def test_page_starts_with_the_summary_and_ends_with_provenance(run_report, skip_figure_export):
    write_paper_results(OUTPUT_DIRECTORY)
    run_report(OUTPUT_DIRECTORY)
    parts = ["3.50 times as fast", "Time against size", ">Speed-up</h2>", "time order</h2>", "336.01"]
    offsets = [read_page().index(part) for part in [*parts, "Node-hours and cost", "Provenance", "EPYC"]]
    assert offsets == sorted(offsets)
    assert (
        "| 4 | 10 | 95.98 ± 1.01 | 9.598 ± 0.101 |"
        in (OUTPUT_DIRECTORY / "report/a_table_spark-tuned.md").read_text()
    )


FAILED_FIELDS = {"status": "failed", "fit_s": None, "predict_s": None, "cause": "lost"}
UNKNOWN_WORKLOAD_PLAN = {"cases": [{"name": "a", "workload": "sort", "params": {}, "warmups": 1}]}


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ({make_cell(1): []}, {"plan": {"runs": 5}}, "0 of 5 planned runs"),
        ({make_cell(1): [1, 1]}, {"override_fields": lambda *_: FAILED_FIELDS}, "2 runs, failed. <code>lost"),
        ({make_cell(1): [2], make_cell(2): [1]}, {}, "one round, so no interval"),
        (
            {make_cell(1): [], make_cell(2): [1], make_cell(3): [1]},
            {},
            "2 of 3 planned runs completed; 1 not started",
        ),
        ({make_cell(1): [2], make_cell(2): [], make_cell(3): [1]}, {}, "a_fit_speed-up-over-1-node.pdf"),
        (
            {make_cell(1, "tuned"): make_times(900), make_cell(2, "tuned"): make_times(1)},
            {},
            "a_fit_time_cores.pdf",
        ),
        ({make_cell(1): [1]}, {"plan": UNKNOWN_WORKLOAD_PLAN}, "the workload sort is not installed"),
    ],
)
def test_incomplete_or_unusual_result_set_has_a_report(
    run_report, skip_figure_export, cells, options, expected
):
    write_results(OUTPUT_DIRECTORY, cells, **options)
    result = run_report(OUTPUT_DIRECTORY)
    assert (result.exit_code, "Error" in result.stderr) == (0, False)
    assert expected in read_page()


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("manifest.json", '"held": 4', '"held": null', "cluster.held: Input should be a valid integer"),
        ("manifest.json", '"nodes": 1', '"nodes": 1.0', "cells.0.nodes: Input should be a valid integer"),
        ("manifest.json", '"params"', '"p"', "plan.cases.0.params is missing"),
        ("manifest.json", '"name": "a"', '"name": "b"', "case 'a', which is not in plan.cases"),
        ("runs.jsonl", '"nodes":1', '"nodes":7', "nodes 7, cores 2, run 0 matches no cell"),
        ("runs.jsonl", '"fit_s":1.98', '"fit_s":null', "run 0 has status ok, but its fit_s"),
        ("runs.jsonl", '"fit_s":1.98', '"fit_s":-1', "run 0 has status ok, but its fit_s"),
    ],
)
def test_corrupt_result_set_is_rejected_with_the_location(run_report, file, old, new, expected):
    write_one_cell_results()
    (OUTPUT_DIRECTORY / file).write_text((OUTPUT_DIRECTORY / file).read_text().replace(old, new, 1))
    result = run_report(OUTPUT_DIRECTORY)
    assert (result.exit_code, expected in result.stderr) == (2, True)


def test_stale_files_are_deleted_and_user_files_are_kept(run_report, skip_figure_export):
    write_paper_results(OUTPUT_DIRECTORY)
    run_report(OUTPUT_DIRECTORY)
    (OUTPUT_DIRECTORY / "report/custom.tex").touch()
    write_one_cell_results()
    run_report(OUTPUT_DIRECTORY)
    assert not list(OUTPUT_DIRECTORY.glob("report/*speed-up*"))
    ResultDirectory(OUTPUT_DIRECTORY).record_remote_job(RemoteJobRef(cluster="paper", job="job", since=0))
    assert [path.name for path in OUTPUT_DIRECTORY.glob("report*/*")] == ["custom.tex"]
    assert not (OUTPUT_DIRECTORY / "report.html").exists()
    run_report(OUTPUT_DIRECTORY)
    assert "still running" in read_page()


def test_report_of_several_sets_gets_a_new_directory_and_lists_differences(run_report, skip_figure_export):
    write_one_cell_results(Path("old"))
    write_one_cell_results(Path("new"), hosts={"master": {"cpu": "Xeon"}})
    assert run_report("old", "new", "./old").exit_code == 0
    [directory] = Path().glob("report-*")
    assert "cpu was &#39;EPYC&#39;, and is now &#39;Xeon&#39;" in read_page(directory)
    assert sorted(path.name for path in directory.glob("report/*.yaml")) == [
        "plan-set-1.yaml",
        "plan-set-2.yaml",
    ]
    assert run_report("old", "new", "--out", directory).exit_code == 0


@pytest.mark.parametrize("existing_path", ["new", "custom", "custom/report.html"])
def test_out_overwrites_nothing(run_report, existing_path):
    write_one_cell_results(Path("old"))
    write_one_cell_results(Path("new"))
    Path("custom").mkdir()
    Path("custom/report.html").write_text("custom")
    result = run_report("old", "new", "--out", existing_path)
    assert (result.exit_code, "--out" in result.stderr, read_page(Path("custom"))) == (2, True, "custom")


def test_read_only_directory_error_suggests_out(run_report, monkeypatch):
    def raise_read_only_error(*_):  # file permissions have no effect on root
        raise OSError(errno.EROFS, "Read-only file system")

    write_one_cell_results()
    monkeypatch.setattr("harness.results.report_files.acquire_file_lock", raise_read_only_error)
    result = run_report(OUTPUT_DIRECTORY)
    assert result.exit_code == 2
    assert result.stderr.endswith("Read-only file system. Name another directory with --out.\n")


def test_second_writer_waits_for_the_lock(tmp_path, skip_figure_export):
    results = write_results(tmp_path, {make_cell(1): []}, plan={"runs": 1})
    write_report([results], tmp_path / "warm")
    with ThreadPoolExecutor() as pool:
        with acquire_report_lock(tmp_path):
            second = pool.submit(write_report, [results], tmp_path)
            with pytest.raises(TimeoutError):
                second.result(0.4)
        assert second.result() == []


def test_only_the_first_cases_are_plotted_unless_others_are_selected(
    run_report, monkeypatch, skip_figure_export
):
    monkeypatch.setattr("harness.report.builder.MAX_PLOTTED_CASES", 1)
    write_results(OUTPUT_DIRECTORY, {make_cell(1, case=name): [1] for name in "ab"})
    for arguments, case in (((), "a"), (("--case", "b"), "b")):
        run_report(OUTPUT_DIRECTORY, *arguments)
        assert {path.name[0] for path in OUTPUT_DIRECTORY.glob("report/*.pdf")} == {case}
        assert {path.name[0] for path in OUTPUT_DIRECTORY.glob("report/*.tex")} == {"a", "b"}
        assert "omit 1 case" in read_page()
    assert run_report(OUTPUT_DIRECTORY, "--case", "c").exit_code == 2
