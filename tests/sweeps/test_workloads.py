"""All built-in workloads in one sweep on users' files, against answers computed here.

Three workloads run on all four engines. The papers' other methods run on two Spark nodes.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from infra.providers.local.cores import count_cores
from tests.workloads.engine_driver import WorkloadCase
from tests.workloads.kmeans.helpers import make_blobs
from tests.workloads.reduce.shapes import assert_same_axes
from workloads.data.prepare import prepare_dataset
from workloads.data.sources import open_source

pytestmark = pytest.mark.slow

ENGINES = ["spark-reference", "spark-tuned", "reference", "tuned"]
ENGINE_RNG = np.random.default_rng(3)
SCENE = ENGINE_RNG.normal(size=(12, 10, 4)) + 3 * ENGINE_RNG.integers(3, size=(12, 10, 1))
INITIAL_CENTERS = SCENE[0, :3]
STACK = ENGINE_RNG.integers(-(2**15), 2**15, size=(7, 6, 9)).astype(np.int16)
ALL_ENGINE_CASES = [
    {"workload": "kmeans", "data": "scene.mat", "params": {"init": "centers.npy", "tol": 0}},
    {"workload": "svd-denoise", "data": "stack.npy", "params": {"ranks": [2, 6]}},
    {"workload": "span", "data": "stack.npy", "params": {"top": 3}},
]

METHOD_RNG = np.random.default_rng(0)
ROWS = make_blobs(1, 5000, 3, groups=8, apart=9)
ROW_CLASSES = np.arange(5000) % 2
IMAGE_CLASSES = np.arange(60) % 3
IMAGES = METHOD_RNG.normal(0, 5, (3, 6, 9))[IMAGE_CLASSES] + METHOD_RNG.normal(size=(60, 6, 9))
KMEANS_PARAMS = {"k": 8, "init": "random", "restarts": 1, "max_iter": 4}
METHODS = {
    "sampler": ("kmeans", "rows", KMEANS_PARAMS | {"algorithm": "sampler", "width": 0.3}),
    "minibatch": ("kmeans", "rows", KMEANS_PARAMS | {"algorithm": "minibatch"}),
    "minus-plus": ("kmeans", "rows", KMEANS_PARAMS | {"algorithm": "minus-plus"}),
    "lsh": ("lsh", "images", {"bits": 2, "rank": 2}),
    "spectral": ("spectral", "images", {"bits": 1, "k": 3}),
    "pca": ("reduce", "rows", {"dimensions": 2}),
}


def build_method_case(name):
    workload, view, params = METHODS[name]
    engines = ["spark-tuned", "spark-reference"] if name == "pca" else ["spark-tuned"]
    case = {"name": name, "workload": workload, "data": f"{view}.npy", "params": params, "engines": engines}
    if view == "rows":
        case["labels"] = "classes.npy"
    return case


@pytest.fixture(scope="module")
def directory(bench, tmp_path_factory):
    """The input files, and the sweep's result set in `results`."""
    directory = tmp_path_factory.mktemp("workloads")
    savemat(directory / "scene.mat", {"cube": SCENE})
    arrays = {
        "centers": INITIAL_CENTERS,
        "stack": STACK,
        "rows": ROWS,
        "classes": ROW_CLASSES,
        "images": IMAGES,
    }
    for name, values in arrays.items():
        np.save(directory / f"{name}.npy", values)
    cases = [*ALL_ENGINE_CASES, *map(build_method_case, METHODS)]
    plan = {"nodes": 2, "cores": min(2, count_cores()), "runs": 1, "cases": cases}
    sweep = bench.run(directory, plan=plan, output_directory="results")
    assert sweep.exit_status == 0, sweep.stderr
    return directory


def read_runs(directory, case, engine="spark-tuned"):
    runs = pd.read_csv(directory / "results" / "runs.csv")
    return runs[(runs["case"] == case) & (runs["engine"] == engine)]


def read_timed_run(directory, case):
    return read_runs(directory, case).query("not warmup").iloc[0]


def load_output(directory, case, file_name, engine="spark-tuned"):
    return np.load(directory / "results" / "outputs" / case / engine / file_name)


@pytest.mark.parametrize("engine", ENGINES)
def test_kmeans_with_initial_centers_from_a_file_matches_scikit_learn(directory, engine):
    expected = KMeans(3, init=INITIAL_CENTERS, tol=0).fit(SCENE.reshape(-1, 4))
    assert_allclose(load_output(directory, "kmeans", "centers.npy", engine), expected.cluster_centers_)
    assert (
        load_output(directory, "kmeans", "labels.npy", engine).ravel().tolist() == expected.labels_.tolist()
    )
    assert read_runs(directory, "kmeans", engine)["iterations"].tolist() == [expected.n_iter_] * 2


@pytest.mark.parametrize("engine", ENGINES)
def test_svd_denoise_matches_numpy(directory, engine):
    u, s, vt = np.linalg.svd(STACK.astype(float), full_matrices=False)
    expected_outputs = {
        "mean.npy": STACK.mean(axis=0),
        "mean_rank2.npy": np.einsum("nik,nk,nkj->ij", u[..., :2], s[:, :2], vt[:, :2]) / len(STACK),
        "mean_rank6.npy": STACK.mean(axis=0),
    }
    for file_name, expected in expected_outputs.items():
        assert_allclose(load_output(directory, "svd-denoise", file_name, engine), expected, atol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_span_does_not_overflow_int16(directory, engine):
    expected = np.ptp(STACK.astype(int), axis=0)
    assert expected.max() > 2**15
    assert load_output(directory, "span", "span.npy", engine).tolist() == expected.tolist()
    top_pixels = sorted(np.ndindex(expected.shape), key=lambda pixel: -expected[pixel])[:3]
    table = pd.read_csv(directory / "results/outputs/span" / engine / "top_pixels.csv")
    assert table.to_dict("records") == [
        {"row": row, "column": column, "span": expected[row, column]} for row, column in top_pixels
    ]


@pytest.mark.parametrize("name", METHODS)
def test_outputs_on_two_nodes_equal_those_of_one_thread(directory, name):
    workload, view, params = METHODS[name]
    run = read_timed_run(directory, name)
    labels = str(directory / "classes.npy") if view == "rows" else None
    source = open_source(str(directory / f"{view}.npy"), labels=labels, default_kind="images")
    case = WorkloadCase(workload, prepare_dataset(source, view, directory), **params)
    outputs = case.check(case.compute_answer(seed=int(run["seed"]))).outputs
    array_names = [file_name for file_name in outputs if file_name.endswith(".npy")]
    assert run["nodes_used"] == 2
    assert len(array_names) >= 2
    for file_name in array_names:
        assert_array_equal(load_output(directory, name, file_name), outputs[file_name], err_msg=file_name)


def test_sampler_grows_its_sample_and_minus_plus_swaps_centers(directory):
    assert 1000 / len(ROWS) < read_timed_run(directory, "sampler")["sampled_share"] < 1
    assert read_timed_run(directory, "minus-plus")["swaps"] >= 1


def test_lsh_outputs_the_denoised_mean_of_each_bucket(directory):
    u, s, vt = np.linalg.svd(IMAGES, full_matrices=False)
    denoised = u[..., :2] * s[:, None, :2] @ vt[:, :2]
    buckets = load_output(directory, "lsh", "buckets.npy")
    expected = [denoised[buckets == bucket].mean(axis=0) for bucket in range(buckets.max() + 1)]
    assert len(expected) > 1
    assert_allclose(load_output(directory, "lsh", "bucket_means.npy"), expected, atol=1e-9)


def test_spectral_recovers_the_true_classes(directory):
    assert adjusted_rand_score(IMAGE_CLASSES, load_output(directory, "spectral", "labels.npy")) == 1


@pytest.mark.parametrize("engine", ["spark-tuned", "spark-reference"])
def test_pca_matches_scikit_learn(directory, engine):
    expected = PCA(2, svd_solver="full").fit_transform(ROWS)
    assert_same_axes(load_output(directory, "pca", "embedding.npy", engine), expected, 1e-10)
