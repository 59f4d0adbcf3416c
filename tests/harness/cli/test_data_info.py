"""`bench data info`, and data selection options in a sweep."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from typer.testing import CliRunner

from harness import load_results
from harness.analysis.manifest_diff import diff_manifests, has_different_inputs
from harness.cli import app
from harness.report.provenance import collect_facts, dump_plan
from tests.harness.fake_cluster import FakeCluster
from tests.workloads.data.scenes import UTM, save_raster

RUN = ("--workload", "kmeans", "--engine", "spark-tuned", "-p", "k=2", "--nodes", "1", "--runs", "1")
USED_SHAPES = {
    "derived/pines_be_offset.hdr": [299, 196],
    "formats/geotiff/enmap_potsdam_tile_128_96.tif": [1024, 218],
    "cryoem/empiar_10076_7.mrc": [7, 102_400],
    "scenes/SalinasA_corrected.mat": [7138, 204],
}


@pytest.fixture
def info(bench):
    return lambda *arguments: CliRunner().invoke(
        app, ["data", "info", *map(str, arguments)], catch_exceptions=False
    )


@pytest.fixture
def _scene(bench, monkeypatch):
    cube = np.arange(1, 25, dtype=np.int16).reshape(2, 3, 4)
    cube[..., 1] = cube[0, 1, 2] = -9999
    save_raster("scene.tif", cube, nodata=-9999, **UTM)
    np.save("truth.npy", [[3, 3, 0], [8, 8, 8]])
    FakeCluster().install(monkeypatch)


def test_real_files_match_the_statistics_of_independent_readers(info, real_data):
    expected = json.loads((real_data / "expected.json").read_text())
    expected["indian_pines/92AV3GT.GIS"]["dtype"] = "uint8"  # ERDAS bytes are unsigned
    # This excludes a description, the data files of ENVI headers, and a 4-D array.
    arrays = {
        name: reference for name, reference in expected.items() if len(reference.get("shape", ())) in (2, 3)
    }
    assert USED_SHAPES.keys() < arrays.keys()
    for name, reference in arrays.items():
        summary = json.loads(info(real_data / name, "--json").stdout)
        exact = ("shape", "dtype", "min", "max")
        assert [summary[key] for key in exact] == [reference[key] for key in exact], name
        assert summary["sum"] == pytest.approx(reference["sum"], rel=1e-10), name
        assert summary["used_shape"] == USED_SHAPES.get(name, summary["used_shape"]), name


@pytest.mark.usefixtures("_scene")
def test_info_reports_the_stored_and_the_used_data(info):
    summary = json.loads(info("scene.tif", "--labels", "truth.npy", "--json").stdout)
    assert (summary["kind"], summary["shape"], summary["used_shape"]) == ("scene", [2, 3, 4], [5, 3])
    assert (summary["min"], summary["max"], summary["sum"]) == (-9999, 24, 300 - 72 - 7 - 7 * 9999)
    assert summary["class_counts"] == {"0": 1, "3": 1, "8": 3}
    stdout = info("scene.tif", "--drop-bands", "4").stdout
    assert all(fragment in stdout for fragment in ("5 x 2", "UTM zone 33N", "1 of 6 pixels is left out"))
    stdout = info("scene.tif", "--nodata", "none").stdout
    assert all(fragment in stdout for fragment in ("6 x 4", "-9999 counts as data"))


@pytest.mark.usefixtures("_scene")
@pytest.mark.parametrize(
    ("option", "value"), [("--drop-bands", "0-2"), ("--every", "0"), ("--nodata", "1,5"), ("--fill", "nan")]
)
def test_an_invalid_option_is_named(bench, info, option, value):
    for result in (info("scene.tif", option, value), bench(*RUN, "--data", "scene.tif", option, value)):
        assert (result.exit_code, result.stderr.startswith(f"error: {option}: ")) == (2, True)


@pytest.mark.usefixtures("_scene")
def test_selection_options_are_stored_with_the_results(bench):
    keys = ("--drop-bands", "4", "--labelled-only", "--first", "3", "--standardise", "--nodata", "24")
    result = bench(*RUN, "--data", "scene.tif", "--labels", "truth.npy", *keys, "--out", "out")
    assert "note: kmeans: 1 of 6 pixels is left out: a value is missing." in result.stderr
    manifest = load_results("out").parsed_manifest
    left_out = [exclusion["why"] for exclusion in manifest.data["kmeans"].to_dict()["left_out"]]
    assert left_out == ["drop_bands", "empty", "nodata", "unlabelled", "not_taken"]
    assert "1 of 4 bands is left out (2)" in collect_facts(manifest)["Case kmeans"]["cleaning"]
    assert np.load("out/outputs/kmeans/truth.npy").tolist() == [[3, 0, 0], [8, 8, 0]]

    assert bench("--resume", "out", "--runs", "2", *keys).exit_code == 0
    assert "first was 3, and is now 2" in bench("--resume", "out", "--first", "2").stderr
    Path("plan.yaml").write_bytes(dump_plan(manifest))
    bench("plan.yaml", "--out", "same")
    bench("plan.yaml", "--no-standardise", "--out", "other")
    same, other = (load_results(name).parsed_manifest for name in ("same", "other"))
    assert (diff_manifests(manifest, same), has_different_inputs(manifest, other, "kmeans")) == ({}, True)
    assert diff_manifests(manifest, other)["parameters"] == [
        "kmeans: standardise was True, and is now not set"
    ]


@pytest.mark.usefixtures("_scene")
def test_planning_validates_against_the_cleaned_data(bench):
    assert "6 is more than the 5 rows" in bench(*RUN, "--data", "scene.tif", "-p", "k=6", "--dry-run").stderr
    assert "takes no data" in bench("calibrate", "--first", "3").stderr


@pytest.mark.usefixtures("_scene")
def test_a_label_map_keeps_the_scenes_georeference(bench):
    bench(*RUN, "--data", "scene.tif", "--out", "out")
    directory = Path("out/outputs/kmeans/spark-tuned")
    directory.mkdir(parents=True)
    np.save(directory / "labels.npy", np.array([[0, -1, 0], [1, 1, 1]] * 2, np.int32))  # of two copies
    bench("--resume", "out")
    with rasterio.open(directory / "labels.tif") as file:
        assert (file.crs, file.transform) == (UTM["crs"], UTM["transform"])
        assert file.read(1, masked=True).tolist() == [[0, None, 0], [1, 1, 1]]


def test_help_imports_no_data_library():
    code = "import sys, harness.cli; sys.exit(bool({'numpy', 'pydantic', 'rasterio'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_info_notes_the_inferred_kind_of_a_3d_array(info):
    np.save("bare.npy", np.zeros((2, 3, 4)))
    inferred, explicit = (
        json.loads(info("bare.npy", "--json", *options).stdout) for options in ([], ["--kind=images"])
    )
    assert (inferred["used_shape"], "--kind images" in inferred["notes"][0]) == ([6, 4], True)
    assert (explicit["used_shape"], explicit["notes"]) == ([2, 12], [])


def test_info_and_run_reject_undeclared_nodata_and_a_class_column(bench, info):
    np.save("undeclared.npy", [[-9999, -9999], [1, 2], [3, 4]])
    Path("t.csv").write_text("a,class\n0.5,1\n0.1,2\n0.7,1\n")
    for data, advice, valid_arguments in [
        ("undeclared.npy", "--nodata -9999", ["undeclared.npy", "--nodata", "none"]),
        ("t.csv", "keep=class", ["t.csv:keep=class"]),
    ]:
        for result in (info(data), bench(*RUN, "--dry-run", "--data", data)):
            assert (result.exit_code, advice in result.stderr) == (2, True)
        assert info(*valid_arguments).exit_code == 0
        assert bench(*RUN, "--dry-run", "--data", *valid_arguments).exit_code == 0


def test_info_counts_only_the_features_of_a_libsvm_file(info):
    Path("rows.txt").write_text("1 1:0.5 3:2\n0 2:1.5 3:4\n1 1:2 2:1 4:3\n")
    summary = json.loads(info("rows.txt", "--json").stdout)
    assert (summary["shape"], summary["sum"], summary["class_counts"]) == ([3, 4], 14, {"0": 1, "1": 2})
