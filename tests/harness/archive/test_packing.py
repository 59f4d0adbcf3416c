"""`bench archive`."""

import gzip
import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from zipfile import ZipFile

import pytest

from harness import load_results
from harness.config.cluster_file import read_cluster_file
from harness.execution.cluster_record import store_cluster_file
from harness.results.directory import RemoteJobRef, ResultDirectory
from infra.state import ClusterState, ClusterStateDirectory
from tests.harness.archive.study import DATA_FILES, find_members, read_members, write_study

RELEASED = Path(__file__).parents[2] / "released/result_sets"
SHA256SUM = ["sha256sum"] if shutil.which("sha256sum") else ["shasum", "-a", "256"]


def assert_refused(invoke, fragment, *options):
    entries = set(Path().iterdir())
    result = invoke("archive", "out", "--out", "study.zip", *options)
    assert (result.exit_code, fragment in result.stderr) == (2, True), result.stderr
    assert set(Path().iterdir()) == entries


def test_archive_is_a_complete_result_set_that_sha256sum_verifies(archive, invoke):
    with ZipFile(archive) as zip_file:
        zip_file.extractall("study")
    subprocess.run([*SHA256SUM, "-c", "SHA256SUMS"], cwd="study", check=True)
    data_paths = sorted(str(path.relative_to("study")) for path in Path("study/inputs").glob("data-*/**/*.*"))
    assert len(data_paths) == len(DATA_FILES) + 2
    assert Path("study/DATA.sha256").read_bytes() == subprocess.check_output(
        [*SHA256SUM, *data_paths], cwd="study"
    )
    assert "pyspark==4.3.0\n" in Path("study/requirements.lock").read_text()
    assert list(load_results("study").summary["runs"]) == [6] * 4
    assert invoke("run", "study/report/plan.yaml", "--dry-run").exit_code == 0
    readme = Path("study/README.md").read_text()
    # 4 cells have 9 attempts of 10 s each.
    assert "took 6.00 minutes on 2 workers, or 0.200 node-hours" in readme
    assert "bench reproduce ARCHIVE.zip" in readme
    assert "| mean | mean | 2 nodes over 1 node |" in readme


def test_local_paths_and_secrets_are_not_published(invoke, cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("OS_PASSWORD", "correct-horse")
    study = write_study(Path("my study").absolute(), api_key="battery-staple")
    invoke("run", study / "plan.yaml", "--out", "out")
    text = f"at {study}/mean.py in {tmp_path}/home/code with correct-horse and battery-staple\n"
    Path("out/logs").mkdir(exist_ok=True)
    Path("out/logs/a.driver.log").write_text(text)
    Path("out/logs/a.events.gz").write_bytes(gzip.compress(text.encode())[:-4])
    journal = Path("out/runs.jsonl")
    first, *others = journal.read_text().splitlines(keepends=True)
    journal.write_text(
        "".join([json.dumps(json.loads(first) | {"details": {"traceback": text}}), "\n", *others])
    )
    Path("private.txt").write_text("private notes")
    Path("out/outputs/link.txt").symlink_to(tmp_path / "private.txt")
    shutil.copy("private.txt", "out")
    result = invoke("archive", "out", "--out", "study.zip")
    assert "a secret was removed from the plan's '[removed]'" in result.stderr
    for private_text in (tmp_path, "my study", "correct-horse", "battery-staple", "private notes"):
        assert find_members("study.zip", private_text) == []
    assert find_members("study.zip", "at .../mean.py in .../code with [removed] and [removed]") == [
        "logs/a.driver.log",
        "logs/a.events.gz",
        "runs.jsonl",
    ]


def test_nested_secrets_are_removed_and_what_remains_is_noted(invoke, cluster, tmp_path):
    Path("job.py").write_text("")
    Path("db.json").write_text('{"password": "in-a-file"}')
    arguments = [
        *("{input}", "--url=jdbc:x://h/db?user=a&password=secret-one&ssl=1", "https://h/x?sig=secret-two"),
        *(
            "--api-key",
            "secret-three",
            "--tokenizer=bert-base-uncased",
            "--in=/scratch/lab/x",
            "--token=short",
        ),
    ]
    case = {
        "workload": "spark-submit",
        "params": {"script": "job.py", "input": "db.json", "arguments": arguments},
        "spark": {"spark.sql.warehouse.dir": f"{tmp_path}/warehouse"},
    }
    Path("plan.yaml").write_text(
        json.dumps({"runs": 2, "shared_cache": f"{tmp_path}/cache", "cases": [case]})
    )
    invoke("run", "plan.yaml", "--out=out")
    notes = invoke("archive", "out").stderr
    assert find_members("out.zip", "secret-") == find_members("out.zip", tmp_path) == []
    assert "report/plan.yaml" in find_members("out.zip", "bert-base-uncased")
    for fragment in (
        "dir=.../warehouse",
        "--in=/scratch/lab/x",
        "inputs/data-1/db.json",
        "under 8 characters",
    ):
        assert fragment in notes
    assert invoke("reproduce", "out.zip", "--dry-run").exit_code == 0
    assert "truth.npy" in invoke("archive", "out", "--out=small.zip", "--max-data=0").stderr


def test_provisioned_cluster_file_is_packed_without_its_key(study, invoke):
    spec = read_cluster_file({"name": "paper", "provider": "openstack", "workers": 3, "key": "/keys/private"})
    ClusterStateDirectory("paper").save_state(ClusterState(spec=spec, created_at=datetime.now(UTC)))
    store_cluster_file(ResultDirectory(Path("out")), "paper")
    invoke("archive", "out")
    assert find_members("out.zip", "workers: 3\n") == ["cluster.yaml"]
    assert find_members("out.zip", "--provision cluster.yaml") == ["README.md"]
    assert find_members("out.zip", "/keys") == []


def test_data_over_the_limit_has_only_checksums(study, invoke):
    assert (
        "Only checksums (over --max-data): scene.hdr (2 files"
        in invoke("archive", "out", "--max-data=100B").stdout
    )
    members = read_members("out.zip")
    assert [name for name in members if name.startswith("inputs/data")] == [
        "inputs/data-1/weights.txt",
        "inputs/data-2/corpus/part-0.txt",
    ]
    assert b"  inputs/data-3/scene.img\n" in members["DATA.sha256"]
    assert b"This data is not in the archive" in members["README.md"]


def test_changed_or_moved_data_is_refused_until_a_copy_is_named(study, invoke):
    shutil.copytree(study / "data", "backup")
    (study / "data/scene.img").write_bytes(bytes(80))
    assert_refused(invoke, "scene.img' has changed since the sweep")
    assert_refused(invoke, "scene.img' has changed since the sweep", "--max-data=0")
    shutil.rmtree(study / "data")
    assert_refused(invoke, "no longer exists")
    assert invoke("archive", "out", "--max-data=0").exit_code == 0
    assert invoke("archive", "out", "--out=study.zip", "--data=backup").exit_code == 0
    assert read_members("study.zip")["inputs/data-3/scene.img"] == bytes(range(1, 81))


def test_code_is_packed_as_it_was_when_the_sweep_ran(study, invoke):
    (study / "helpers/scaling.py").write_text("FACTOR = 3\n")
    invoke("archive", "out")
    assert read_members("out.zip")["inputs/code-1/helpers/scaling.py"] == b"FACTOR = 2\n"
    Path("out/inputs/code-1/helpers/scaling.py").write_text("FACTOR = 3\n")
    assert_refused(invoke, "scaling.py' has changed since the sweep")


def test_nothing_is_overwritten_or_left_behind(study, invoke, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    for size in ("big", "-1", "1,5GB"):
        assert_refused(invoke, "--max-data", f"--max-data={size}")
    entries = set(Path().iterdir())
    monkeypatch.setattr("harness.archive.zip_file._copy_stream", interrupt)
    assert invoke("archive", "out", "--out=study.zip").exit_code == 130
    assert set(Path().iterdir()) == entries
    ResultDirectory(Path("out")).record_remote_job(RemoteJobRef(cluster="paper", job="job", since=0))
    assert_refused(invoke, "still on a cluster")
    Path("study.zip").write_text("earlier")
    assert_refused(invoke, "never overwritten")
    assert Path("study.zip").read_text() == "earlier"
    assert "is not a result set" in invoke("archive", study).stderr


def test_result_set_without_recorded_inputs_is_archived_if_they_still_match(study, invoke, tmp_path):
    shutil.rmtree("out/inputs")
    Path("out/inputs.json").unlink()
    (study / "mean.py").write_text("edited after the sweep")
    for name in ("weights.txt", "job/words.py", "data/scene.img"):
        content = (study / name).read_bytes()
        (study / name).write_bytes(b"#" + content[1:])
        assert_refused(invoke, "has changed since the sweep")
        (study / name).write_bytes(content)
    assert invoke("archive", "out").exit_code == 0
    assert find_members("out.zip", tmp_path) == []
    shutil.rmtree(study)
    assert invoke("reproduce", "out.zip").exit_code == 0


@pytest.mark.parametrize("name", ["finished", "interrupted"])
def test_released_result_set_is_archived_and_verifies(invoke, name):
    shutil.copytree(RELEASED / name, "out")
    result = invoke("archive", "out")
    assert (result.exit_code, "missing or failed runs" in result.stderr) == (0, name == "interrupted")
    assert find_members("out.zip", "/home/user") == find_members("out.zip", "/opt/venv") == []
    assert b"numpy==2.4.6\n" in read_members("out.zip")["cluster-requirements.lock"]
    assert "sparksweep 0.1.0" in invoke("reproduce", "out.zip", "--dry-run").stderr
