"""Property tests: any plan is either read as written or rejected with a message that names the key."""

import json
import re
from io import StringIO
from math import prod

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from harness.config.expansion import expand_grids
from harness.config.plan import MAX_SIZE, CasePlan, Plan, parse_sizes, read_plan
from workloads.errors import InputError

STRINGS = st.text("abcé 01:#-,'\"%/.", max_size=6)
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-2, 2**70)
    | st.floats(allow_nan=False, allow_infinity=False)
    | STRINGS
)
ANY_VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(STRINGS, inner), max_leaves=4
)
GRIDS = st.dictionaries(
    st.sampled_from("xyz"), st.lists(st.integers(0, 99) | STRINGS, min_size=1, max_size=3, unique=True)
)
CASES = st.fixed_dictionaries(
    {
        "workload": st.just("span"),
        "data": STRINGS,
        "params": st.dictionaries(st.sampled_from("abc"), SCALARS),
    },
    optional={"warmups": st.integers(1, 100), "grid": GRIDS},
)
PLAN_KEYS = [field.alias or name for name, field in Plan.model_fields.items()]
PLANS = st.fixed_dictionaries(
    {"cases": st.lists(CASES, min_size=1, max_size=2)},
    optional={
        "nodes": st.sets(st.integers(1, MAX_SIZE), min_size=1, max_size=5).map(sorted),
        "runs": st.integers(1, 10_000),
        "seed": st.integers(0, 2**63 - 1),
        "timeout": st.floats(1e-9, 1e6),
    },
)


def to_yaml(content):
    text = StringIO()
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False  # in flow style, ruamel writes the key ":0" in a form that it cannot read
    yaml.dump(content, text)
    return text.getvalue()


@settings(max_examples=40)
@given(PLANS, st.sampled_from([to_yaml, json.dumps]), st.sampled_from(["\n", "\r\n"]))
def test_plan_round_trips_through_yaml_and_json(tmp_path, content, serialize, newline):
    path = tmp_path / "plan.yaml"
    path.write_text(serialize(content), "utf-8", newline=newline)
    assert read_plan(path).model_dump(exclude_unset=True) == content


@given(st.sampled_from([*PLAN_KEYS, *CasePlan.model_fields]), ANY_VALUES)
def test_any_value_is_accepted_or_rejected_with_its_key(tmp_path, key, value):
    case = {"workload": "span"}
    content = {"cases": [case]}
    (content if key in PLAN_KEYS else case)[key] = value
    path = tmp_path / "plan.yaml"
    path.write_text(to_yaml(content), "utf-8")
    try:
        outcome = list(read_plan(path).model_dump(exclude_unset=True).items())
    except InputError as error:
        outcome = str(error).removeprefix(str(path))
    assert key in str(outcome)


@settings(max_examples=40)
@given(GRIDS)
def test_grid_expands_to_each_combination_once_with_a_unique_name(grid):
    [cases] = expand_grids([CasePlan(workload="span", grid=grid)])
    combinations = {json.dumps(case.params) for case in cases}
    assert (
        len(cases) == len(combinations) == len({case.name for case in cases}) == prod(map(len, grid.values()))
    )
    assert all(case.params[key] in grid[key] for case in cases for key in grid)


SIZE_RANGES = st.lists(st.lists(st.integers(1, MAX_SIZE), min_size=1, max_size=2).map(sorted), min_size=1)


@given(SIZE_RANGES, st.sampled_from(["-", " - ", "\N{EN DASH}"]), st.sampled_from([",", ", "]))
def test_size_ranges_parse_to_their_sorted_union(ranges, dash, comma):
    text = comma.join(dash.join(map(str, bounds)) for bounds in ranges)
    expected = {size for bounds in ranges for size in range(bounds[0], bounds[-1] + 1)}
    assert parse_sizes(text) == sorted(expected)


def is_valid_range(text):
    bounds = [bound.strip() for bound in text.replace("\N{EN DASH}", "-").split("-")]
    return (
        len(bounds) <= 2
        and all(map(str.isdigit, bounds))
        and 1 <= int(bounds[0]) <= int(bounds[-1]) <= MAX_SIZE
    )


@given(st.text("0123456789,- .\N{EN DASH}", max_size=7))
def test_any_size_text_is_accepted_if_and_only_if_it_is_valid(text):
    if not all(map(is_valid_range, text.split(","))):
        with pytest.raises(ValueError, match=f"from 1 to {MAX_SIZE}"):
            parse_sizes(text)
        return
    numbers = set(map(int, re.findall(r"\d+", text)))
    sizes = parse_sizes(text)
    assert numbers <= set(sizes) <= set(range(min(numbers), max(numbers) + 1))
    assert sizes == sorted(set(sizes))


def test_worker_timeout_has_only_its_documented_key(tmp_path):
    path = tmp_path / "plan.yaml"
    path.write_text("{patience: 7, cases: [{workload: span}]}")
    plan = read_plan(path)
    assert plan.worker_timeout_s == plan.model_dump()["patience"] == 7
    path.write_text("{worker_timeout_s: 7, patiense: 7, cases: [{workload: span}]}")
    with pytest.raises(InputError, match=r"(?s)worker_timeout_s is unknown.*Did you mean 'patience'"):
        read_plan(path)
