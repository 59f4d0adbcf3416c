"""The helper module of forest.py: selecting the training pixels, and collecting predictions."""

import numpy as np


def select_training_rows(frame, test_every):
    """Return the rows of `frame` that are not held out. The split is the same at every cluster size."""
    return frame.where(frame["index"] % test_every != 0)


def collect_predictions(frame):
    """Return the `prediction` column as integers, in item order."""
    indices, predictions = np.array(frame.select("index", "prediction").collect(), dtype=np.int64).T
    return predictions[indices.argsort()]
