"""The example's files, without Spark."""

import json
from pkgutil import resolve_name
from types import SimpleNamespace

import numpy as np
import pytest

from tests.install.notebook import EXAMPLES, NOTEBOOK
from workloads.contract import Wrong
from workloads.registry import find_workload


def test_notebook_stores_no_outputs():
    code_cells = [cell for cell in json.loads(NOTEBOOK.read_bytes())["cells"] if cell["cell_type"] == "code"]
    assert {(cell["execution_count"], len(cell["outputs"])) for cell in code_cells} == {(None, 0)}


def test_judge_scores_only_the_held_out_pixels():
    labels = np.repeat([1, 2], 20)
    data = SimpleNamespace(count=40, take=lambda indices: labels[indices, None], labels=lambda: labels)
    data.on_grid = np.asarray
    workload = find_workload(str(EXAMPLES / "forest.py"))
    judge = resolve_name(workload.judge)(data, workload.params())
    oracle = judge.oracle()
    is_held_out = np.arange(40) % 4 == 0
    assert judge.check({"classes": np.where(is_held_out, labels, 0)}, oracle).recorded == {"accuracy": 1}
    with pytest.raises(Wrong, match=r"accuracy is 0\.500; scikit-learn's is 1\.000"):
        judge.check({"classes": np.where(is_held_out, 1, labels)}, oracle)
