"""The check of the span workload."""

import heapq
from collections.abc import Mapping

import numpy as np

from workloads.contract import Findings, Judge, Values, Wrong, require_array
from workloads.data.dataset import Array
from workloads.span import SpanParams


class SpanJudge(Judge[SpanParams]):
    """Requires exact equality with spans computed from Python numbers, which cannot overflow."""

    def oracle(self) -> dict[str, Array]:
        images = (image.ravel() for _, block in self.data.pieces() for image in block)
        minima = maxima = next(images)
        for image in images:
            minima = np.where(image < minima, image, minima)
            maxima = np.where(image > maxima, image, maxima)
        spans = [high - low for low, high in zip(minima.tolist(), maxima.tolist(), strict=True)]
        span_dtype = float if minima.dtype.kind == "f" else np.uint64
        top = heapq.nsmallest(self.params.top, range(len(spans)), key=lambda pixel: (-spans[pixel], pixel))
        rows, columns = np.unravel_index(top, self.data.item_shape)
        return {
            "span": np.array(spans, span_dtype).reshape(self.data.item_shape),
            "top": np.array(top),
            "values": np.concatenate([block[:, rows, columns] for _, block in self.data.pieces()]),
        }

    def check(self, answer: Values, oracle: Mapping[str, Array]) -> Findings:
        for name, expected in oracle.items():
            actual = require_array(answer, name, expected.shape)
            # NumPy would round 64-bit integers to compare them with floats.
            if (actual.dtype.kind == "f") != (expected.dtype.kind == "f"):
                raise Wrong(f"'{name}' has dtype {actual.dtype}, which cannot represent {expected.dtype}")
            mismatch_count = np.count_nonzero(actual != expected)
            if mismatch_count:
                raise Wrong(f"'{name}' is wrong in {mismatch_count} of {expected.size} elements")
        span = answer["span"]
        top_spans = span.ravel()[answer["top"]]
        rows, columns = np.unravel_index(answer["top"], span.shape)
        table = {"row": rows, "column": columns, "span": top_spans}
        return Findings({"max_span": top_spans[0].item()}, {"span.npy": span, "top_pixels.csv": table})
