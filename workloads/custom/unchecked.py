"""The default judge of a workload that defines none."""

from collections.abc import Mapping

import numpy as np

from workloads.contract import Findings, Judge, Params, Values
from workloads.data.dataset import Array


class UncheckedJudge(Judge[Params]):
    """Accepts every answer. It records the scalars, and saves the arrays as outputs."""

    def check(self, answer: Values, oracle: Mapping[str, Array]) -> Findings:
        values = {name: value for name, value in answer.items() if str(name).isidentifier()}
        return Findings(
            {name: value for name, value in values.items() if np.ndim(value) == 0},
            {f"{name}.npy": self._reshape_output(value) for name, value in values.items() if np.ndim(value)},
        )

    def _reshape_output(self, array: Array) -> Array:
        """Arrange an array that has one value for each item on the data's grid."""
        return self.data.on_grid(array) if array.shape == (self.data.count,) else array
