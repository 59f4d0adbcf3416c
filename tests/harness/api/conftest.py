import numpy as np
import pytest

from tests.harness.fake_cluster import FakeCluster


@pytest.fixture
def cluster(bench, monkeypatch):
    """A fake local cluster, in a directory with `cube.npy`."""
    np.save("cube.npy", np.arange(80).reshape(4, 4, 5))
    return FakeCluster().install(monkeypatch)


@pytest.fixture
def plan():
    case = {"workload": "span", "data": "cube.npy", "engines": ["spark-tuned"], "warmups": 1}
    return {"nodes": [1, 2], "runs": 2, "rounds": 1, "cases": [case]}
