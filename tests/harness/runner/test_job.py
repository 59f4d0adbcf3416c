"""The keys of job.json, which must stay readable while a sweep runs across an upgrade."""

import json
from pathlib import Path

import numpy as np

from harness.runner.job import Deployment, Job, JobCase
from harness.schedule import Cell, schedule_batches
from infra.cluster import SparkTopology
from workloads.data.prepare import prepare_dataset
from workloads.data.sources import open_source


def test_job_round_trips_through_its_stored_keys(tmp_path):
    np.save(tmp_path / "table.npy", np.arange(6).reshape(3, 2))
    data = prepare_dataset(open_source(str(tmp_path / "table.npy")), "rows", tmp_path)
    topology = SparkTopology("spark://master", 0, Path(), (), None)
    job = Job(
        deployment=Deployment(topology=topology, code_directory="/code", class_archive=None),
        cases={"a": JobCase(workload="kmeans", params={}, columns={}, data=data)},
        batches=schedule_batches([Cell("a", "e", 1, 1, True)], round_ends=[1], warmups={"a": 1}, seed=0),
        precision=None,
        run_timeout_s=1,
        worker_timeout_s=2,
        cluster_build=1,
        result_directory="/results",
    )
    text = job.model_dump_json()
    stored = json.loads(text)
    assert " ".join(stored) == "site cases visits precision timeout patience cluster_build results"
    assert " ".join(stored["site"]) == "layout code class_archive packages"
    assert " ".join(stored["cases"]["a"]) == (
        "workload module params columns data admitted spark own_files source_directory judge_path"
    )
    assert " ".join(stored["visits"][0]) == "cell round runs auto_warmup"
    assert "folder" in stored["cases"]["a"]["data"]
    assert Job.model_validate_json(text).model_dump_json() == text
