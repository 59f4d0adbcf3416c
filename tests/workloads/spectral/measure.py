"""The results in docs/buckets.md: `python -m tests.workloads.spectral.measure`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from tests.workloads.engine_driver import WorkloadCase
from workloads.data.datasets import synthetic_particles
from workloads.data.lazy_array import get_full_slices
from workloads.data.prepare import prepare_dataset
from workloads.data.sources import open_source

ORIENTATIONS = 4
SEED_COUNT = 20
# The images' count and side, and the noise as a multiple of the signal's standard deviation.
SETTINGS = [(1000, 32, 0.1), (1000, 32, 3), (256, 32, 3), (1000, 32, 4), (1000, 64, 4)]


def run_trial(count, side, noise, seed):
    deviation = noise * float(synthetic_particles.render_particle(side, side, 0).std())
    generated = synthetic_particles.generate_particles(count, side, side, ORIENTATIONS, deviation, seed)
    images, truth = (array.read(get_full_slices(array.shape)) for array in generated)
    rows = images.reshape(count, -1).astype(float)
    gamma = 0.5 / np.median(pdist(rows)) ** 2
    exact = SpectralClustering(ORIENTATIONS, gamma=gamma, random_state=seed).fit_predict(rows)
    with TemporaryDirectory() as directory:
        np.save(path := Path(directory, "images.npy"), images)
        data = prepare_dataset(open_source(str(path), kind="images"), "images", Path(directory))
        for rule in ("balanced", "published"):
            case = WorkloadCase("spectral", data, k=ORIENTATIONS, threshold=rule)
            answer = case.compute_answer(seed=seed)
            row = {"rule": rule} | case.check(answer).recorded
            row["ari"], row["exact"] = (
                adjusted_rand_score(truth, labels) for labels in (answer["labels"], exact)
            )
            yield row | {"cost": row["exact"] - row["ari"]}


if __name__ == "__main__":
    with threadpool_limits(1):
        for setting in SETTINGS:
            trials = pd.DataFrame(row for seed in range(SEED_COUNT) for row in run_trial(*setting, seed))
            print(setting, trials.groupby("rule").agg(["median", "min", "max"]).stack().round(3).to_string())
