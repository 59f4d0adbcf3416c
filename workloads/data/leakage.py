"""Detection of label leakage: a feature that is a copy of the labels would inflate every score."""

from collections.abc import Iterator
from math import prod

import numpy as np

from workloads.data.chunking import Rechunker
from workloads.data.dataset import Array
from workloads.data.lazy_array import get_full_slices, split_range
from workloads.data.missing_values import compute_missing_mask
from workloads.data.selection import format_setting
from workloads.data.sources import Source
from workloads.errors import InputError

CHUNK_VALUES = 2**18
MIN_REPEATED_ROWS = 10  # beyond the first row of each class; with fewer, a feature can match by chance


def require_no_label_copy(
    source: Source, band_mask: Array, label_chunks: Iterator[tuple[Array, Array]]
) -> None:
    """Raise InputError if the values of a band or column in `band_mask` map one-to-one to the classes."""
    candidate_mask = band_mask.copy()
    candidate_mask[list(source.values.confirmed_features)] = False
    copy_indices = _find_label_copies(source, np.flatnonzero(candidate_mask), label_chunks)
    if not copy_indices:
        return
    number = copy_indices[0] + 1
    axis_name = "feature" if source.kind == "table" else "band"
    # In a table file, keep= also counts the columns that are not features.
    feature_keys = source.values.feature_keys
    feature_key = feature_keys[copy_indices[0]] if feature_keys else number
    raise InputError(
        f"In {source.name}, {axis_name} {number} has one value for each class of the labels, so it would "
        f"reveal the labels to the workload. Exclude it with {format_setting('drop_bands', number)}. "
        f"If it really is a feature, add the option keep={feature_key} to the data's path, after a colon."
    )


def _find_label_copies(
    source: Source, candidates: Array, label_chunks: Iterator[tuple[Array, Array]]
) -> list[int]:
    """Reading stops once every candidate has two values in some class, usually in the first chunk."""
    values = source.values
    labels = Rechunker(np.column_stack(chunk) for chunk in label_chunks)
    values_by_class: dict[int, Array] = {}  # each candidate's value in that class, or NaN
    row_count = 0
    for row_range in split_range(0, values.shape[0], CHUNK_VALUES // prod(values.shape[1:])):
        slices = (row_range, *get_full_slices(values.shape[1:]))
        chunk = values.read(slices)
        is_missing = compute_missing_mask(chunk, values, slices)
        rows = np.where(is_missing, np.nan, chunk).reshape(-1, values.shape[-1])
        classes, is_known = labels.take(len(rows)).T
        is_labelled = classes != 0 if source.kind == "scene" else is_known != 0
        row_count += int(is_labelled.sum())
        for label in np.unique(classes[is_labelled]).tolist():
            class_rows = rows[np.ix_(is_labelled & (classes == label), candidates)]
            class_values = values_by_class.setdefault(label, np.full(values.shape[-1], np.nan))
            class_rows = np.vstack([class_values[candidates], class_rows])
            class_values[candidates] = np.fmin.reduce(class_rows)
            candidates = candidates[~(np.fmax.reduce(class_rows) > class_values[candidates])]
            if not len(candidates):
                return []
    if len(values_by_class) < 2 or row_count < len(values_by_class) + MIN_REPEATED_ROWS:
        return []
    table = np.array(list(values_by_class.values()))
    return [int(index) for index in candidates if len(np.unique(table[:, index])) == len(table)]
