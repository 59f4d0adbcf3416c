"""A result set keeps its inputs, and its report's plan runs wherever it is moved."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness import load_results
from harness.config.cluster_file import read_cluster_file
from harness.execution import input_recording
from harness.execution.cluster_record import dump_public_spec
from harness.results.inputs import read_inputs
from harness.results.portable import create_scrubber
from tests.harness.archive.study import DATA_FILES, write_study

SPAN = ("run", "--workload=span", "--engine=spark-tuned", "--nodes=1", "--runs=1", "--warmups=1")


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def test_code_and_parameter_files_are_copied_and_data_gets_checksums(study, tmp_path):
    assert list_files(Path("out/inputs")) == [
        *("code-1/helpers/__init__.py", "code-1/helpers/scaling.py", "code-1/mean.py"),
        *("code-2/count.py", "code-2/words.py", "data-1/weights.txt", "data-2/corpus/part-0.txt"),
    ]
    assert Path("out/outputs/mean/mean.py").read_bytes() == (study / "mean.py").read_bytes()
    files = {
        name: file.sha256
        for record in read_inputs(Path("out")).records
        for name, file in record.files.items()
    }
    for name in DATA_FILES:
        assert files[name] == sha256((study / "data" / name).read_bytes()).hexdigest()
    published = [Path("out/report.html"), *Path("out/report").iterdir(), *Path("out").glob("*.csv")]
    assert [path for path in published if str(tmp_path) in path.read_text()] == []
    assert (
        "no copy of inputs/data-3/étiquettes.npy, inputs/data-3/scene.hdr"
        in Path("out/report.html").read_text()
    )


def test_moved_result_set_runs_from_its_copies_and_finds_or_asks_for_its_data(study, invoke):
    Path("out").rename("moved")
    shutil.copytree(study / "data", "saved")
    for name in ("job", "helpers"):
        shutil.rmtree(study / name)
    for name in ("mean.py", "weights.txt", "plan.yaml"):
        (study / name).unlink()
    assert invoke("run", "moved/report/plan.yaml", "--out", "again").exit_code == 0
    assert load_results("again").manifest["data"] == load_results("moved").manifest["data"]
    assert invoke("report", "moved", "again", "--out", "reports/both").exit_code == 0
    assert invoke("run", "reports/both/report/plan-set-1.yaml", "--dry-run").exit_code == 0

    shutil.rmtree(study)
    result = invoke("run", "moved/report/plan.yaml", "--dry-run")
    assert (result.exit_code, "moved/inputs/data-3'" in result.stderr) == (2, True)
    assert invoke("run", "moved/report/plan.yaml", "--dry-run", "--data", "saved/scene.hdr").exit_code == 0
    Path("moved/inputs/data-3").symlink_to(Path("saved").absolute())
    assert invoke("run", "moved/report/plan.yaml", "--dry-run").exit_code == 0


def test_large_parameter_is_not_copied_but_is_still_found(invoke, cluster, monkeypatch):
    monkeypatch.setattr(input_recording, "MAX_COPIED_PARAMETER_BYTES", 10)
    invoke("run", write_study(Path("study").absolute()) / "plan.yaml", "--out", "out")
    assert [name for name in list_files(Path("out/inputs")) if name.startswith("data")] == [
        "data-1/weights.txt"
    ]
    assert invoke("run", "out/report/plan.yaml", "--dry-run").exit_code == 0


@pytest.mark.parametrize(
    ("location", "expected"),
    [("images", "images"), ("images:size=4x4", "images:size=4x4"), ("im*/*.png", "im*/*.png")],
)
def test_directories_patterns_and_options_keep_their_form(invoke, cluster, location, expected):
    Path("images").mkdir()
    for index in range(3):
        Image.fromarray(np.full((4, 4), index + 1, np.uint8)).save(f"images/{index}.png")
    assert invoke(*SPAN, "--data", location, "--out", "out").exit_code == 0
    [record] = read_inputs(Path("out")).records
    assert record.portable_location == f"inputs/data-1/{expected}"
    assert sorted(record.files) == ["images/0.png", "images/1.png", "images/2.png"]
    Path("out/inputs/data-1").mkdir(parents=True)
    Path("images").rename("out/inputs/data-1/images")
    assert invoke("run", "out/report/plan.yaml", "--dry-run").exit_code == 0


def test_unchanged_data_is_hashed_only_by_its_first_sweep(invoke, cluster, monkeypatch):
    hashed_paths = []
    compute_checksum = input_recording.compute_checksum
    monkeypatch.setattr(
        input_recording, "compute_checksum", lambda path: hashed_paths.append(path) or compute_checksum(path)
    )
    for name, offset in (("first", 0), ("second", None), ("edited", 1)):
        if offset is not None:
            np.save("cube.npy", offset + np.arange(80).reshape(4, 4, 5))
        invoke(*SPAN, "--data=cube.npy", "--out", name)
    assert len(hashed_paths) == 2
    [record] = read_inputs(Path("edited")).records
    assert record.files["cube.npy"].sha256 == sha256(Path("cube.npy").read_bytes()).hexdigest()


def test_resume_with_relocated_data_keeps_the_plan_portable(invoke, cluster, tmp_path):
    np.save("cube.npy", np.arange(80).reshape(4, 4, 5))
    invoke(*SPAN, "--data=cube.npy", "--out=out")
    Path("new").mkdir()
    Path("cube.npy").rename("new/renamed.npy")
    assert invoke("run", "--resume=out", "--runs=2", "--data=new/renamed.npy").exit_code == 0
    assert "../inputs/data-2/renamed.npy" in Path("out/report/plan.yaml").read_text()
    assert "Data: renamed.npy (1 file" in invoke("archive", "out").stdout


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-Dfile=/srv/my lab/a.jar:/srv/my lab/b.jar", "-Dfile=.../a.jar:.../b.jar"),
        ("file:///srv/my%20lab/x", "file://.../x"),
        (json.dumps("at\n/srv/my lab/x"), json.dumps("at\n.../x")),
        ("/srv/my lab-2/x /opt/srv/my lab/x", "/srv/my lab-2/x /opt/srv/my lab/x"),
    ],
)
def test_only_whole_directories_are_scrubbed(text, expected):
    directory = Path(__file__).parents[2] / "released/result_sets/finished"
    assert (
        create_scrubber(load_results(directory).parsed_manifest, directory, ["/srv/my lab"])(text) == expected
    )


@pytest.mark.parametrize(
    "settings",
    [
        {
            "provider": "openstack",
            "workers": 2,
            "flavor": "m1.large",
            "cloud": "private",
            "ssh_from": "10.9.8.7",
        },
        {
            "provider": "hosts",
            "master": "private@10.9.8.7",
            "workers": ["private-1", "private-2"],
            "user": "private",
        },
    ],
)
def test_stored_cluster_file_is_valid_and_names_nothing_private(tmp_path, settings):
    private_settings = {
        "key": "/private/id",
        "bastion": "private@gate",
        "mirror": {"pypi": "https://private/x"},
    }
    spec = read_cluster_file({"name": "paper", "price": 0.5} | private_settings | settings)
    path = tmp_path / "cluster.yaml"
    path.write_bytes(dump_public_spec(spec))
    assert "private" not in path.read_text()
    assert "10.9.8.7" not in path.read_text()
    public_spec = read_cluster_file(path)
    assert (public_spec.worker_count, public_spec.price) == (2, 0.5)
    assert getattr(public_spec, "flavor", None) == getattr(spec, "flavor", None)
