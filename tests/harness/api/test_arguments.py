from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.main import get_command

from harness import InputError, run_sweep
from harness.api.arguments import Overrides, build_run_options
from harness.api.messages import KEYWORDS_BY_FLAG, reword_flags
from harness.cli import app
from harness.config.yaml_loader import parse_yaml
from harness.planning.request import RunOptions

PLAIN_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(max_size=5), values, max_size=3),
    max_leaves=5,
)


def test_every_option_of_bench_run_is_a_keyword():
    options = [param.opts for param in get_command(app).commands["run"].params if param.name != "plan"]
    keywords = {KEYWORDS_BY_FLAG[flags[0]] for flags in options}
    assert keywords == {*Overrides.model_fields, *run_sweep.__kwdefaults__} - {"progress"}


@pytest.mark.parametrize(
    "nodes", ["1-2", "1,2", [1, 2], (2, 1), {1, 2}, range(1, 3), np.arange(1, 3), pd.Series([1, 2])], ids=repr
)
def test_node_counts_may_be_any_collection(nodes):
    assert build_run_options(None, {"nodes": nodes}) == RunOptions(nodes="1-2")


def test_python_values_become_the_options_of_the_command():
    overrides = {
        "workload": Path("jobs/forest.py"),
        "cores": np.int64(2),
        "runs": np.uint8(10),
        "seed": 0,
        "warmups": 2,
        "precision": np.float64(0.02),
        "engine": "tuned",
        "require": [Path("/my/package"), "natsort"],
        "params": {"k": np.int32(8), "start": Path("centres.npy"), "name": "007"},
        "drop_bands": range(1, 4),
        "labelled_only": np.False_,
        "rounds": None,
    }
    assert build_run_options(None, overrides) == RunOptions(
        workload="jobs/forest.py",
        cores="2",
        runs=10,
        seed=0,
        warmups="2",
        precision="0.02",
        engines=["tuned"],
        requirements=["/my/package", "natsort"],
        params=["k=8", 'start="centres.npy"', 'name="007"'],
        selection={"drop_bands": "1-3", "labelled_only": False},
    )


@given(PLAIN_VALUES)
def test_a_parameter_reaches_the_request_unchanged(value):
    [assignment] = build_run_options(None, {"params": {"key": value}}).params
    assert parse_yaml(assignment.removeprefix("key="), "params") == value


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"node": 2}, "node is unknown. Did you mean 'nodes'?"),
        ({"run": None}, "run is unknown. Did you mean 'runs'?"),
        ({"nodes": []}, r"nodes: \[\] is not valid"),
        ({"nodes": range(10**12)}, "nodes: a value can have at most 100,000 elements"),
        ({"runs": True}, "runs: True is not valid"),
        ({"runs": 2.5}, "runs: 2.5 is not valid"),
        ({"runs": 0}, "^runs: 0 is not valid"),
        ({"engines": []}, r"engines: \[\] is not valid"),
        ({"engines": "tunned"}, "^engines: 'tunned' is unknown. Did you mean 'tuned'?"),
        ({"params": {"kk": 1}}, "^params: 'kk' is unknown"),
        ({"params": "k=1"}, "params: 'k=1' is not valid"),
        ({"data": np.zeros((400, 400))}, "Save larger data to a file"),
        ({"data": pd.DataFrame({"a": [1]})}, "not an object of type DataFrame"),
        ({"workload": InputError}, "Code and data are passed as the paths of files"),
        ({"workload": "kmeans"}, "^`workload` needs `data`"),
        ({"plan": ["quick"]}, "plan: expected a path or a dict"),
        ({"plan": {}}, "plan: expected a path or a dict, not {}"),
        ({"plan": {"cases": [], "run": 1}}, "run is unknown"),
        ({"out": 3}, "out: expected a path"),
        ({"resume": True}, "resume=True needs `out`"),
        ({"resume": "a", "out": "b"}, "^Omit `resume` or `out`"),
        ({"cluster": {"name": "paper"}}, "pass its file or dict as `provision`"),
        ({"cluster": "paper", "provision": "cloud.yaml"}, "^Omit `cluster` or `provision`"),
    ],
)
def test_an_invalid_argument_is_named_and_nothing_is_written(bench, arguments, message):
    with pytest.raises(InputError, match=message):
        run_sweep(**arguments)
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("--out: 'a --out b' is used. Add --resume.", "out: 'a --out b' is used. Add `resume`."),
        ("It fits with --nodes 4.", "It fits with nodes=4."),
        ("--nodes 1-4 runs them too.", 'nodes="1-4" runs them too.'),
        ("Pass --kind scene, or --nodata -9999 (see it)", 'Pass kind="scene", or nodata=-9999 (see it)'),
        ("Use --cluster NAME or --stand-in.", "Use cluster=NAME or `stand_in`."),
        (
            "Run `bench run --resume x`, or: bench run --out y",
            "Run `bench run --resume x`, or: bench run --out y",
        ),
        ("my--data and --data.csv and --database", "my--data and --data.csv and --database"),
    ],
)
def test_flags_are_reworded_as_keywords(message, expected):
    assert reword_flags(message) == expected
