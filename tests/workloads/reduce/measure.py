"""Differences between the tuned methods and scikit-learn's on real scenes. Each would ideally be 0.

For all labelled pixels: `BENCH_TEST_DATA=DIRECTORY python -m tests.workloads.reduce.measure`.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.linalg import subspace_angles
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import eigsh
from sklearn.decomposition import PCA
from sklearn.manifold import spectral_embedding
from sklearn.manifold._locally_linear import barycenter_weights

from tests.workloads.engine_driver import WorkloadCase, load_items
from workloads.data.prepare import prepare_dataset
from workloads.data.selection import Selection
from workloads.data.sources import open_source


class Scene:
    def __init__(self, name, real_data, home, every=1):
        spec, labels = name, None
        if name == "salinas-a":
            spec, labels = (
                str(real_data / "scenes" / f"SalinasA_{suffix}.mat") for suffix in ("corrected", "gt")
            )
        source = open_source(spec, labels=labels, selection=Selection(labelled_only=True, every=every))
        self.home = home
        self.data = prepare_dataset(source, "rows", home)
        self.rows = load_items(self.data).astype(float)

    def prepare_variant(self, name, rows):
        path = self.home / f"{name}.npy"
        labels = self.home / f"{name}-labels.npy"
        np.save(path, rows)
        np.save(labels, self.data.labels())
        return prepare_dataset(open_source(str(path), labels=str(labels)), "rows", self.home)

    def compute_answer(self, method, data=None, engine="tuned", **params):
        """Return the checked answer, with the values that the check recorded."""
        case = WorkloadCase("reduce", data or self.data, method=method, **params)
        answer = case.compute_answer(engine)
        return answer | case.check(answer).recorded


def compute_max_angle(left, right):
    """Return the largest principal angle, in radians."""
    return subspace_angles(left, right).max()


def measure_pca_angle(scene):
    return compute_max_angle(
        scene.compute_answer("pca")["embedding"], PCA(10, svd_solver="full").fit_transform(scene.rows)
    )


def measure_lle_angle(scene):
    """scikit-learn's estimator takes no graph, so its steps are repeated. Both keep the constant axis."""
    actual = scene.compute_answer("lle")
    count = len(scene.rows)
    neighbours = actual["neighbours"]
    weights = barycenter_weights(scene.rows, scene.rows, neighbours)
    residual_operator = eye_array(count) - csr_array(
        (weights.ravel(), (np.arange(count).repeat(12), neighbours.ravel()))
    )
    expected = eigsh((residual_operator.T @ residual_operator).tocsc(), 11, sigma=-1e-11, rng=0)[1]
    return compute_max_angle(np.column_stack([np.ones(count), actual["embedding"]]), expected)


def measure_eigenmaps_angle(scene):
    actual = scene.compute_answer("eigenmaps")
    count = len(scene.rows)
    edges = np.vstack([np.c_[np.arange(count).repeat(12), actual["neighbours"].ravel()], actual["bridges"]])
    squares = ((scene.rows[edges[:, 0]] - scene.rows[edges[:, 1]]) ** 2).sum(axis=1)
    weights = csr_array((np.exp(-squares / squares.max() / 2), edges.T.astype(np.int32)), (count, count))
    expected = spectral_embedding(weights.maximum(weights.T), n_components=10, random_state=0)
    return compute_max_angle(actual["embedding"], expected)


def measure_isomap_error(scene, metric):
    """Return the largest coordinate error, relative to the largest coordinate. Tied neighbours add to it."""
    actual = WorkloadCase("reduce", scene.data, method="isomap", metric=metric, landmarks=1).compute_answer()[
        "embedding"
    ]
    expected = scene.compute_answer("isomap", engine="reference", metric=metric)["embedding"]
    return np.abs(actual * np.sign((actual * expected).sum(axis=0)) - expected).max() / np.abs(expected).max()


def measure_brightness_sensitivity(scene, method):
    """Return the angle and the accuracy change. Duplicate spectra get the same factor, to preserve ties."""
    spectrum_ids = np.unique(scene.rows, axis=0, return_inverse=True)[1]
    rescaled_data = scene.prepare_variant(
        "rescaled",
        scene.rows * np.random.default_rng(0).uniform(0.1, 10, len(spectrum_ids))[spectrum_ids, None],
    )
    left, right = (scene.compute_answer(method, data, metric="sam") for data in (scene.data, rescaled_data))
    return compute_max_angle(left["embedding"], right["embedding"]), abs(left["accuracy"] - right["accuracy"])


def measure_disconnected_graph(scene, method):
    """Move two classes far away, and return the component count and the number of pixels not embedded."""
    labels = scene.data.labels()
    *_, second, largest = np.bincount(labels).argsort()
    offsets = 1e5 * ((labels == largest) * 1.0 - (labels == second))
    answer = scene.compute_answer(method, scene.prepare_variant("separated", scene.rows + offsets[:, None]))
    embedding = answer["embedding"]
    return answer["pieces"], len(labels) - np.count_nonzero(np.isfinite(embedding).all(1) & embedding.any(1))


if __name__ == "__main__":
    for name in ("salinas-a", "indian-pines"):
        with TemporaryDirectory() as home:
            scene = Scene(name, Path(os.environ["BENCH_TEST_DATA"]), Path(home))
            for measurement, *arguments in [
                *(
                    [measurement]
                    for measurement in (measure_pca_angle, measure_lle_angle, measure_eigenmaps_angle)
                ),
                *(
                    (measure_brightness_sensitivity, method)
                    for method in ("pca", "nlm", "isomap", "lle", "eigenmaps")
                ),
                *((measure_disconnected_graph, method) for method in ("isomap", "lle", "eigenmaps")),
                *((measure_isomap_error, metric) for metric in ("euclidean", "sam")),
            ]:
                print(name, measurement.__name__, *arguments, measurement(scene, *arguments), flush=True)
