"""A workload: MLlib's random forest classifies a scene's pixels, and is scored on those held out."""

import numpy as np
from holdout import collect_predictions, select_training_rows
from pyspark.ml.classification import RandomForestClassifier

from workloads.contract import Engine, Findings, Judge, Params, Wrong

MAX_ACCURACY_LOSS = 0.05  # against scikit-learn, whose forest differs by chance and has no bins


class ForestParams(Params):
    trees: int = 20
    depth: int = 8
    test_every: int = 4  # one pixel in this many is held out


class Forest(Engine):
    def fit(self, seed):
        classifier = RandomForestClassifier(numTrees=self.params.trees, maxDepth=self.params.depth, seed=seed)
        self.model = classifier.fit(select_training_rows(self.dataframe, self.params.test_every))
        return {"tree_nodes": self.model.totalNumNodes}

    def predict(self, model):
        return {"classes": collect_predictions(self.model.transform(self.dataframe))}


class AccuracyJudge(Judge):
    """Runs outside the timers, and shares no code with the engine."""

    def oracle(self):
        from sklearn import ensemble

        indices = np.arange(self.data.count)
        is_held_out = indices % self.params.test_every == 0
        pixels = self.data.take(indices)
        labels = self.data.labels()
        forest = ensemble.RandomForestClassifier(
            self.params.trees, max_depth=self.params.depth, random_state=0
        )
        forest.fit(pixels[~is_held_out], labels[~is_held_out])
        accuracy = forest.score(pixels[is_held_out], labels[is_held_out])
        return {"is_held_out": is_held_out, "accuracy": np.array(accuracy)}

    def check(self, answer, oracle):
        classes = answer["classes"]
        accuracy = (classes == self.data.labels())[oracle["is_held_out"]].mean()
        if accuracy < oracle["accuracy"] - MAX_ACCURACY_LOSS:
            raise Wrong(
                f"the held-out accuracy is {accuracy:.3f}; scikit-learn's is {oracle['accuracy']:.3f}"
            )
        return Findings({"accuracy": accuracy}, {"classes.npy": self.data.on_grid(classes)})
