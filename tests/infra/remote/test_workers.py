"""Comparing the Spark master's registered workers to the cluster's nodes."""

import json

import pytest

from infra.remote.workers import parse_worker_states
from infra.state import Node

NODES = [
    Node(name=name, route=(), address=f"192.0.2.{number}", cores=2, memory_mb=4096)
    for number, name in enumerate(["master", "worker-1", "worker-2"], 10)
]


def make_worker(number, tags, **fields):
    resources = {tag: {"name": tag, "addresses": ["worker"]} for tag in tags.split()}
    defaults = {"host": f"192.0.2.{number}", "cores": 2, "memory": 2048, "state": "ALIVE"}
    return defaults | {"resources": resources} | fields


FIRST = make_worker(11, "of2 not2of2")
SECOND = make_worker(12, "of2 not1of2")


def get_states(*workers, status_json=None):
    status_json = json.dumps({"workers": workers}) if status_json is None else status_json
    return parse_worker_states(status_json, NODES)


@pytest.mark.parametrize(
    "workers",
    [
        [SECOND],
        [SECOND, make_worker(12, "of2", state="DEAD"), make_worker(13, "of2", state="DEAD")],
        [SECOND, make_worker(13, "of3 not1of3 not2of3")],
    ],
    ids=["exactly", "dead predecessors", "a surplus worker with a tag that is out of use"],
)
def test_complete_cluster_has_no_problem(workers):
    assert get_states(FIRST, *workers).describe_problem() is None


@pytest.mark.parametrize(
    "second",
    [
        [],
        [SECOND | {"cores": 1}],
        [SECOND | {"memory": 1024}],
        [make_worker(12, "")],
        [SECOND | {"state": "DEAD"}],
    ],
    ids=["absent", "other cores", "other memory", "no tag", "dead"],
)
def test_missing_or_mismatched_worker_is_absent(second):
    states = get_states(FIRST, *second)
    assert states.absent == ["worker-2"]
    assert "has no heartbeat from worker-2." in states.describe_problem()


def test_workers_with_the_released_tags_are_outdated_and_not_absent():
    states = get_states(make_worker(11, "first1 first2 baseline"), make_worker(12, "first2"))
    assert states.outdated == ["worker-1", "worker-2"]
    assert states.describe_problem() is None
    assert "run `bench provision` to upgrade it" in states.get_upgrade_advice()


def test_missing_worker_of_an_outdated_cluster_is_absent():
    states = get_states(make_worker(11, "first1 first2 baseline"))
    assert (states.outdated, states.absent) == (["worker-1"], ["worker-2"])


def test_outdated_surplus_worker_needs_no_upgrade():
    assert get_states(FIRST, SECOND, make_worker(13, "first3")).get_upgrade_advice() is None


def test_worker_without_one_of_its_tags_is_absent():
    assert get_states(make_worker(11, "of2"), SECOND).absent == ["worker-1"]


def test_all_workers_are_absent_if_the_master_does_not_respond():
    assert get_states(status_json="").absent == ["worker-1", "worker-2"]


@pytest.mark.parametrize("tags", ["of2 of3", "not1of2"])
def test_unexpected_worker_with_a_tag_in_use_is_reported(tags):
    assert (
        "at 192.0.2.99 that is not in the cluster"
        in get_states(FIRST, SECOND, make_worker(99, tags)).describe_problem()
    )


def test_worker_with_another_workers_tag_is_a_problem():
    assert get_states(FIRST, make_worker(12, "of2 not1of2 not2of2")).describe_problem()
