"""The committed reference result set, which every later release must read with the same results."""

from pathlib import Path

import pandas as pd

from harness import load_results
from harness.config.plan import read_plan

REFERENCE = Path(__file__).parents[3] / "results/reference"


def test_journal_reproduces_the_stored_summary():
    results = load_results(REFERENCE)
    expected = pd.read_csv(REFERENCE / "summary.csv").select_dtypes("number").dropna(axis=1, how="all")
    pd.testing.assert_frame_equal(results.summary[expected.columns], expected, check_dtype=False)
    assert list(results.summary["runs"]) == [50] * 12
    assert (results.runs["nodes_used"] == results.runs["nodes"]).all()


def test_stored_plan_file_matches_the_manifest():
    plan = read_plan(REFERENCE / "report/plan.yaml").model_dump(exclude_none=True)
    assert plan == load_results(REFERENCE).manifest["plan"]
