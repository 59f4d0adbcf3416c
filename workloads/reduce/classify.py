"""The predict phase of every engine: train on 60% of the labelled items, and classify the rest."""

from collections.abc import Callable

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from workloads.contract import Engine, T, Values
from workloads.data.dataset import Array, Dataset
from workloads.parallel.base import Shard
from workloads.reduce import ReduceParams

TRAIN_FRACTION = 0.6

Classifier = Callable[[Array], Array]  # maps item indices to classes


class Reducer(Engine[ReduceParams, T]):
    """Base class of the reduce engines. `fit` must return the `embedding` and the run's `seed`."""

    def predict(self, model: Values) -> Values:
        labels = np.asarray(self.data.labels())
        train, test = split_train_test(self.data, labels, model["seed"])
        classifier = self._train_classifier(model["embedding"], train, labels)

        def classify_shard(shard: Shard) -> Array:
            # The test items are divided by count, because they may all lie in one shard of a scene.
            start = len(test) * shard.start // shard.data.count
            stop = len(test) * shard.stop // shard.data.count
            return classifier(test[start:stop]) if start < stop else labels[:0]

        return {"classes": np.concatenate(self.team.map(classify_shard))}

    def train_nearest_neighbour(self, embedding: Array, train: Array, labels: Array) -> Classifier:
        """Return a 1-NN classifier over the items at the indices `train`."""
        model = KNeighborsClassifier(1).fit(embedding[train], labels[train])
        return lambda items: model.predict(embedding[items])

    def _train_classifier(self, embedding: Array, train: Array, labels: Array) -> Classifier:
        # An SVM cannot be trained on a single class, and any classifier would predict that class.
        if self.params.classifier == "1-nn" or np.ptp(labels[train]) == 0:
            return self.train_nearest_neighbour(embedding, train, labels)
        svm = SVC(C=self.params.svm_c).fit(embedding[train], labels[train])
        return lambda items: svm.predict(embedding[items])


def split_train_test(data: Dataset, labels: Array, seed: int) -> tuple[Array, Array]:
    """Return the sorted indices of the training items and of the test items.

    With weak scaling, all copies of a test item are test items, and only the first copy is trained on.
    """
    count = data.count // data.copies
    labelled = np.flatnonzero(labels[:count]) if data.kind == "scene" else np.arange(count)
    shuffled = np.random.default_rng(seed).permutation(labelled)
    train, test = np.split(shuffled, [round(TRAIN_FRACTION * len(labelled))])
    return np.sort(train), np.add.outer(count * np.arange(data.copies), np.sort(test)).ravel()
