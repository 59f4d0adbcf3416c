"""numba kernels that find each row's nearest centre exactly.

A row's label is its nearest centre in float64, with ties going to the lowest index. Everything else here
only avoids computing those distances. Either a sketch of the rows along a few axes decides most labels, or
distance bounds skip the rows whose label cannot have changed (Yinyang k-means, Ding et al. 2015). A float32
matrix product with a known error bound decides nearly all the rest. So labels do not depend on the BLAS, on
the sharding, or on which rows were skipped.

Loop indices: i is a row of `rows`, p a position in a batch or tile, j a centre and f a feature. An index is
cast to an unsigned type where that saves numba's test for a negative index.

Kernels that call each other must stay in one file: numba's cache misses a change to a callee in another.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]  # a dependency of numba
from numba import types
from numba.extending import intrinsic

from workloads.common.compiled import compile_kernel
from workloads.data.dataset import Array
from workloads.kmeans.scaling import CoordinateScaling

HUGE = np.float32(1e30)  # in place of infinity, which fast-math excludes
TINY = np.float32(1e-30)  # an absolute margin for underflow
# Factors that ensure that rounding only ever loosens a bound.
ROUND_UP = np.float32(1 + 2**-21)
ROUND_DOWN = np.float32(1 - 2**-21)
# Python literals would promote the arithmetic to float64.
ZERO = np.float32(0)
TWO = np.float32(2)
AMBIGUOUS = -2  # a label that the sketch could not decide; -1 is a row that was never assigned
MAX_CANDIDATES = 8  # centres whose exact distances are computed for a row that the sketch leaves tied
TILE_ROWS = 2048  # rows whose bounds are tested together


class Bounds(NamedTuple):
    """One restart's labels and distance bounds for a shard's rows."""

    labels: Array  # -1 before the first assignment
    upper: Array  # on the distance to the row's assigned centre
    lower: Array  # shape (groups, rows): on the distance to any other centre j with j % groups == group


def _define_prefetch(typing_context: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
        # For reading, into the L2 cache, as data.
        builder.call(function, [builder.inttoptr(arguments[0], pointer), int32(0), int32(2), int32(1)])

    return types.void(types.intp), generate_code


# The hardware prefetcher cannot predict scattered rows. A prefetch is only a hint, so any address is safe.
_prefetch_address = cast(Callable[[int], None], intrinsic(_define_prefetch))


@compile_kernel
def _prefetch_item(items: Array, i: int) -> None:
    start = np.intp(items.ctypes.data) + np.intp(i) * items.strides[0]
    for address in range(start & -64, start + items.strides[0], 64):  # each cache line
        _prefetch_address(address)


@compile_kernel
def _compute_squared_distance(rows: Array, i: int, centers: Array, j: int) -> float:
    total = 0.0
    for f in range(rows.shape[1]):
        difference = np.float64(rows[i, f]) - centers[j, f]
        total += difference * difference
    return total


@compile_kernel
def _normalize_rows(rows: Array, indices: Array, scaling: CoordinateScaling) -> tuple[Array, Array]:
    """Return `rows[indices]` in normalised float32 coordinates, and their squared norms."""
    points = np.empty((len(indices), rows.shape[1]), np.float32)
    norms = np.empty(len(indices), np.float32)
    origin, unit = scaling.origin, scaling.unit
    for p in range(len(indices)):
        i = indices[p]
        norm = np.float32(0)
        for f in range(rows.shape[1]):
            value = np.float32((np.float64(rows[i, f]) - origin[f]) * unit)
            points[p, f] = value
            norm += value * value
        norms[p] = norm
    return points, norms


@compile_kernel
def _find_two_smallest(products: Array, offsets: Array, labels: Array, best: Array, second: Array) -> None:
    """For each column of `offsets - 2 * products`, store the argmin, the minimum and the second smallest."""
    k, count = products.shape
    for p in range(count):
        labels[p], best[p], second[p] = 0, HUGE, HUGE
    for first in range(0, k, 4):  # four centres at a time, because the stores cost more than the comparisons
        for p in range(count):
            label, smallest, second_smallest = labels[p], best[p], second[p]
            for step in range(4):
                j = np.uint32(min(first + step, k - 1))
                value = offsets[j] + (HUGE if first + step >= k else ZERO) - TWO * products[j, p]
                second_smallest = min(second_smallest, max(value, smallest))
                label = np.int32(j) if value < smallest else label
                smallest = min(value, smallest)
            labels[p], best[p], second[p] = label, smallest, second_smallest


@compile_kernel
def _classify_batch(
    rows: Array,
    indices: Array,
    centers: Array,
    normalized_centers: tuple[Array, Array],
    scaling: CoordinateScaling,
    group_count: int,
) -> Bounds:
    """Return the labels and new bounds of `rows[indices]`, from a float32 product with all centres."""
    count = len(indices)
    k = len(centers)
    points, norms = _normalize_rows(rows, indices, scaling)
    center_points, center_norms = normalized_centers
    # The maximum float32 error of |x|^2 + |c|^2 - 2 x.c, relative to |x|^2 + |c|^2.
    margin = np.float32((rows.shape[1] + 8) * 2.0**-23)
    norm_factor = np.float32(1) - margin

    # A lower bound on a squared distance is offsets[j] - 2 * products[j, p] + norm_factor * norms[p].
    products = np.dot(center_points, points.T)  # shape (centres, rows), so that the loops below vectorise
    offsets = norm_factor * center_norms - TINY
    labels = np.empty(count, np.int32)
    best = np.empty_like(norms)
    second = np.empty_like(norms)
    _find_two_smallest(products, offsets, labels, best, second)

    upper = np.empty(count, np.float32)
    for p in range(count):
        ceiling = best[p] + TWO * (margin * (norms[p] + center_norms[labels[p]]) + TINY)
        if second[p] <= ceiling:
            min_distance = 1e300
            for j in range(k):
                if offsets[j] - TWO * products[j, p] <= ceiling:
                    distance = _compute_squared_distance(rows, indices[p], centers, j)
                    if distance < min_distance:
                        min_distance = distance
                        labels[p] = j
        upper[p] = np.sqrt(ceiling + norm_factor * norms[p]) * ROUND_UP
        products[labels[p], p] = -HUGE  # excludes the assigned centre from the lower bounds

    lower = np.full((group_count, count), HUGE)
    for group in range(group_count):
        for j in range(group, k, group_count):
            offset = offsets[j]
            for p in range(count):
                lower[group, p] = min(lower[group, p], offset - TWO * products[j, p])
        for p in range(count):
            lower[group, p] = np.sqrt(max(lower[group, p] + norm_factor * norms[p], ZERO)) * ROUND_DOWN
    return Bounds(labels, upper, lower)


@compile_kernel
def _choose_batch_size(rows: Array) -> int:
    """Return a multiple of the SIMD width, at which a batch fits well within the L2 cache."""
    return int(max(16, min(256, 2**11 // rows.shape[1] * 16)))


@compile_kernel
def find_nearest(
    rows: Array, centers: Array, scaling: CoordinateScaling, with_distances: bool
) -> tuple[Array, Array]:
    """Return each row's label, and its squared distance if `with_distances` is set (else an empty array)."""
    labels = np.empty(len(rows), np.int32)
    distances = np.empty(len(rows) if with_distances else 0)
    normalized_centers = _normalize_rows(centers, np.arange(len(centers)), scaling)
    batch_size = _choose_batch_size(rows)
    group_count = len(centers) * 0  # for a literal 0, numba would compile `_classify_batch` a second time
    for first in range(0, len(rows), batch_size):
        indices = np.arange(first, min(first + batch_size, len(rows)))
        batch = _classify_batch(rows, indices, centers, normalized_centers, scaling, group_count)
        batch_labels = batch.labels
        for p in range(len(indices)):
            labels[first + p] = batch_labels[p]
            if with_distances:
                distances[first + p] = _compute_squared_distance(rows, first + p, centers, batch_labels[p])
    return labels, distances


@compile_kernel
def _compute_sketch_margin(scaling: CoordinateScaling) -> float:
    """Return the maximum float32 error of |c|^2 - 2 x.c between sketches, relative to |c|^2 + 2 |x| |c|."""
    return (len(scaling.axes) + 10) * 2.0**-24


@compile_kernel
def _project_rows(rows: Array, scaling: CoordinateScaling) -> tuple[Array, Array]:
    """Return the rows' sketches as columns, and their squared norms.

    A sketch is the row's coordinates along `scaling.axes`, followed by the norm of its residual. That norm is
    inflated so that, even after rounding, x.c differs from the dot product along the axes by at most
    residual(x) * residual(c) (the Cauchy-Schwarz inequality).
    """
    points = np.empty(rows.shape)
    norms = np.empty(len(rows))
    origin, unit = scaling.origin, scaling.unit
    for i in range(len(rows)):
        norm = 0.0
        for f in range(rows.shape[1]):
            value = (np.float64(rows[i, f]) - origin[f]) * unit
            points[i, f] = value
            norm += value * value
        norms[i] = norm
    coordinates = np.dot(scaling.axes, points.T)
    squared_residuals = norms * (1 + _compute_sketch_margin(scaling))
    columns = np.empty((len(coordinates) + 1, len(rows)), np.float32)
    for axis in range(len(coordinates)):
        for i in range(len(rows)):
            columns[axis, i] = coordinates[axis, i]
            squared_residuals[i] -= coordinates[axis, i] ** 2
    for i in range(len(rows)):
        columns[-1, i] = np.sqrt(max(squared_residuals[i], 0.0))
    return columns, norms


@compile_kernel
def _compute_quantization_steps(tiles: Array) -> Array:
    """Return the value of a stored 1 for each axis of a tile, and for the residual."""
    steps = np.ones(tiles.shape[1], np.float32)
    if tiles.itemsize < 4:
        steps[:] = 2.0 ** (1 - 8 * tiles.itemsize)
        steps[-1] /= 64  # an integer tile has an axis for every feature, so its residuals are small
    return steps


@compile_kernel
def sketch_rows(rows: Array, offset: int, scaling: CoordinateScaling, tiles: Array) -> None:
    """Store the sketches of `rows`, which start at `offset`, in `tiles` of shape (tiles, axes + 1, rows)."""
    width = tiles.shape[2]
    steps = _compute_quantization_steps(tiles)
    for start in range(-(offset % width), len(rows), width):
        first = max(start, 0)
        columns, _ = _project_rows(rows[first : start + width], scaling)
        for axis in range(len(columns)):
            target = tiles[(offset + first) // width, axis, first - start :]
            for p in range(columns.shape[1]):
                value = columns[axis, p] / steps[axis]
                target[p] = np.ceil(value) if tiles.itemsize < 4 else value  # only a residual is fractional


@compile_kernel
def _compute_bound_width(residual: np.float32, center_residual: np.float32) -> np.float32:
    """Return how far a squared distance may exceed the sketch's lower bound on it.

    The term in `residual` squared covers the float64 rounding of the exact distance.
    """
    return (
        TWO * center_residual * (TWO * residual + center_residual)
        + np.float32(1e-4) * residual * residual
        + TINY
    )


@compile_kernel
def find_nearest_by_sketch(
    rows: Array, offset: int, centers: Array, scaling: CoordinateScaling, tiles: Array
) -> Array:
    """Return the labels of `rows`, which start at `offset` in `tiles`.

    A label is AMBIGUOUS if the sketch leaves more than MAX_CANDIDATES centres possible.
    """
    center_columns, norms = _project_rows(centers, scaling)
    center_sketches = center_columns.T
    center_residuals = center_columns[-1]
    offsets = (norms * (1 - _compute_sketch_margin(scaling))).astype(np.float32)
    max_center_residual = center_residuals.max()
    tile = np.empty(tiles.shape[1:], np.float32)
    steps = _compute_quantization_steps(tiles)
    width = tiles.shape[2]
    products = np.empty((len(centers), width), np.float32)
    residuals = tile[-1]
    tentative_labels = np.empty(width, np.int32)
    best = np.empty_like(residuals)
    second = np.empty_like(residuals)
    labels = np.empty(len(rows), np.int32)
    tied_positions = np.empty(width, np.uint32)
    for start in range(-(offset % width), len(rows), width):
        tile_index = (offset + start) // width
        for axis in range(len(tile)):
            step = steps[axis]
            for p in range(width):
                tile[axis, p] = np.float32(tiles[tile_index, axis, p]) * step
        _prefetch_item(tiles, tile_index + 1)
        # The product includes the residuals, so `offsets - 2 * products` is a lower bound on each squared
        # distance minus |x|^2.
        np.dot(center_sketches, tile, products)
        _find_two_smallest(products, offsets, tentative_labels, best, second)

        low = np.uint32(max(0, -start))
        high = np.uint32(min(width, len(rows) - start))
        possible_tie_count = 0
        tie_count = 0
        for p in range(low, high):  # this loop vectorises, and with few features it usually skips the next
            labels[np.uint64(start + p)] = tentative_labels[p]
            max_bound_width = _compute_bound_width(residuals[p], max_center_residual)
            possible_tie_count += second[p] <= best[p] + max_bound_width
        if not possible_tie_count:
            continue
        for p in range(low, high):
            best[p] += _compute_bound_width(residuals[p], center_residuals[np.uint32(tentative_labels[p])])
            tied_positions[np.uint32(tie_count)] = p
            tie_count += second[p] <= best[p]
        _resolve_ties(rows, start, tied_positions[:tie_count], centers, products, offsets, best, labels)
    return labels


@compile_kernel
def _resolve_ties(
    rows: Array,
    start: int,
    positions: Array,
    centers: Array,
    products: Array,
    offsets: Array,
    ceilings: Array,
    labels: Array,
) -> None:
    """Label a tile's rows at `positions` by exact distance to the centres that `ceilings` leaves possible."""
    candidates = np.empty(len(centers), np.uint32)
    for p in positions:
        _prefetch_item(rows, start + p)
    for p in positions:
        candidate_count = 0
        min_distance = 1e300
        label = AMBIGUOUS
        for j in range(len(centers)):
            candidates[np.uint32(candidate_count)] = j
            candidate_count += offsets[j] - TWO * products[j, p] <= ceilings[p]
        for index in range(candidate_count if candidate_count <= MAX_CANDIDATES else 0):
            distance = _compute_squared_distance(rows, start + p, centers, candidates[index])
            if distance < min_distance:
                min_distance = distance
                label = candidates[index]
        labels[start + p] = label


@compile_kernel
def find_nearest_by_brute_force(rows: Array, centers: Array) -> Array:
    """Return each row's label from all its distances. This is fastest for few centres and features."""
    labels = np.zeros(len(rows), np.int32)
    columns = np.empty((rows.shape[1], 256))
    distances = np.empty(256)
    best = np.empty(256)
    for first in range(0, len(rows), 256):
        tile = rows[first : first + 256]
        tile_labels = labels[first : first + 256]
        for f in range(rows.shape[1]):
            for p in range(len(tile)):
                columns[f, p] = tile[p, f]
        best[:] = 1e300
        for j in range(len(centers)):
            distances[:] = 0
            for f in range(rows.shape[1]):
                center = centers[j, f]
                for p in range(len(tile)):
                    difference = columns[f, p] - center
                    distances[p] += difference * difference
            for p in range(len(tile)):
                tile_labels[p] = j if distances[p] < best[p] else tile_labels[p]
                best[p] = min(best[p], distances[p])
    return labels


@compile_kernel
def _update_bounds(
    rows: Array, offset: int, centers: Array, drift: Array, unit: float, bounds: Bounds
) -> Array:
    """Loosen `bounds` by each centre's `drift`, and return the indices of the rows whose label may change."""
    group_count = len(bounds.lower)
    group_drift = np.zeros(group_count, np.float32)
    for j in range(len(centers)):
        group_drift[j % group_count] = max(group_drift[j % group_count], drift[j])
    ambiguous = np.empty(len(rows), np.int64)
    ambiguous_count = 0
    min_lower = np.empty(TILE_ROWS, np.float32)
    for first in range(0, len(rows), TILE_ROWS):
        count = min(TILE_ROWS, len(rows) - first)
        tile = slice(offset + first, offset + first + count)
        min_lower[:] = HUGE
        for group in range(group_count):
            lower = bounds.lower[group, tile]
            max_drift = group_drift[group]
            for p in range(count):
                lower[p] = (lower[p] - max_drift) * ROUND_DOWN
                min_lower[p] = min(min_lower[p], lower[p])
        labels = bounds.labels[tile]
        upper = bounds.upper[tile]
        # Append the rows whose bounds overlap. Then tighten their upper bounds, and filter them in place.
        overlap_end = ambiguous_count
        for p in range(count):
            upper[p] = (upper[p] + drift[labels[p]]) * ROUND_UP
            ambiguous[overlap_end] = p
            overlap_end += upper[p] >= min_lower[p]
        for p in ambiguous[ambiguous_count:overlap_end]:
            distance = np.sqrt(_compute_squared_distance(rows, first + p, centers, labels[p])) * unit
            upper[p] = np.float32(distance) * ROUND_UP + TINY
            ambiguous[ambiguous_count] = first + p
            ambiguous_count += upper[p] >= min_lower[p]
    return ambiguous[:ambiguous_count]


@compile_kernel
def assign_rows(
    rows: Array,
    offset: int,
    centers: Array,
    drift: Array,
    scaling: CoordinateScaling,
    tiles: Array,
    bounds: Bounds,
    sums: Array,
    counts: Array,
) -> int:
    """Run Lloyd's assignment step on `rows`, which start at `offset`, updating `bounds`, `sums` and `counts`.

    It uses the sketch in `tiles` if `bounds.lower` is empty. Returns how many rows needed the full product.
    """
    labels = bounds.labels[offset : offset + len(rows)]
    group_count = len(bounds.lower)
    if not group_count:
        sketch_labels = find_nearest_by_sketch(rows, offset, centers, scaling, tiles)
        ambiguous = _apply_labels(rows, labels, sketch_labels, scaling, sums, counts)
    elif labels[0] < 0:
        ambiguous = np.arange(len(rows))
    else:
        ambiguous = _update_bounds(rows, offset, centers, drift, scaling.unit, bounds)
    normalized_centers = _normalize_rows(centers, np.arange(len(centers)), scaling)
    batch_size = _choose_batch_size(rows)
    _, upper, lower = bounds
    for first in range(0, len(ambiguous), batch_size):
        indices = ambiguous[first : first + batch_size]
        new_labels, new_upper, new_lower = _classify_batch(
            rows, indices, centers, normalized_centers, scaling, group_count
        )
        for group in range(group_count):
            for p in range(len(indices)):
                lower[group, offset + indices[p]] = new_lower[group, p]
        for p in range(len(indices)):
            upper[offset + indices[p]] = new_upper[p]
        _move_rows(rows, indices, labels, new_labels, scaling, sums, counts)
    return len(ambiguous)


@compile_kernel
def _apply_labels(
    rows: Array, labels: Array, new_labels: Array, scaling: CoordinateScaling, sums: Array, counts: Array
) -> Array:
    """Move the rows whose label has changed, and return the indices of those that are AMBIGUOUS."""
    ambiguous = np.empty(len(rows), np.int64)
    ambiguous_count = 0
    changed = np.empty(TILE_ROWS + 1, np.int64)
    flags = np.zeros(TILE_ROWS, np.uint8)
    flag_words = flags.view(np.uint64)  # few rows change, so the flags are scanned eight at a time
    for first in range(0, len(rows), TILE_ROWS):
        count = min(TILE_ROWS, len(rows) - first)
        changed_count = 0
        moved_count = 0
        flags[count:] = 0
        for p in range(count):
            flags[p] = labels[np.uint64(first + p)] != new_labels[np.uint64(first + p)]
        for word in range(len(flag_words)):
            if flag_words[word]:
                for p in range(8):
                    changed[np.uint64(changed_count)] = first + 8 * word + p
                    changed_count += flags[np.uint64(8 * word + p)]
        for i in changed[:changed_count]:  # a branchless partition
            ambiguous[ambiguous_count] = i
            changed[moved_count] = i
            ambiguous_count += new_labels[i] < 0
            moved_count += new_labels[i] >= 0
        moved = changed[:moved_count]
        _move_rows(rows, moved, labels, new_labels[moved], scaling, sums, counts)
    return ambiguous[:ambiguous_count]


@compile_kernel
def _move_rows(
    rows: Array,
    indices: Array,
    labels: Array,
    new_labels: Array,
    scaling: CoordinateScaling,
    sums: Array,
    counts: Array,
) -> None:
    """Relabel `rows[indices]`, updating `sums` and `counts` incrementally, which is exact in fixed point."""
    origin, quantum = scaling.origin, scaling.quantum
    prefetch_distance = 4 + 2048 // (64 + rows.strides[0])
    for p in range(-prefetch_distance, len(indices)):
        if p + prefetch_distance < len(indices):
            _prefetch_item(rows, indices[p + prefetch_distance])
        if p < 0:
            continue
        i = np.uint64(indices[p])
        j = np.uint32(new_labels[p])
        old_label = labels[i]
        if old_label == j:
            continue
        labels[i] = j
        counts[j] += 1
        if old_label < 0:
            for f in range(rows.shape[1]):
                sums[j, f] += _to_fixed_point(rows[i, f], origin[f], quantum[f])
        else:
            counts[old_label] -= 1
            for f in range(rows.shape[1]):
                term = _to_fixed_point(rows[i, f], origin[f], quantum[f])
                sums[j, f] += term
                sums[old_label, f] -= term


@compile_kernel
def _to_fixed_point(value: float, origin: float, quantum: float) -> np.int64:
    return np.int64(np.rint((np.float64(value) - origin) * quantum))


@compile_kernel
def add_rows(rows: Array, labels: Array, scaling: CoordinateScaling, sums: Array, counts: Array) -> None:
    """Add each row to the fixed-point `sums` and to the `counts` of its cluster."""
    origin, quantum = scaling.origin, scaling.quantum
    for i in range(len(rows)):
        j = np.uint32(labels[i])
        counts[j] += 1
        for f in range(rows.shape[1]):
            sums[j, f] += _to_fixed_point(rows[i, f], origin[f], quantum[f])


@compile_kernel
def add_squares(rows: Array, centers: Array, labels: Array, unit: float, scale: float, words: Array) -> None:
    """Add each feature's squared residual to its cluster's `words`: an integer word and a fraction word."""
    for i in range(len(rows)):
        j = np.uint32(labels[i])
        for f in range(rows.shape[1]):
            residual = (np.float64(rows[i, f]) - centers[j, f]) * unit
            square = residual * residual * scale
            integer_part = np.int64(square)
            words[j, f, 0] += integer_part
            words[j, f, 1] += np.int64((square - integer_part) * scale)


@compile_kernel
def assign_to_last_candidate(
    rows: Array, candidates: Array, unit: float, labels: Array, costs: Array
) -> None:
    """Relabel the rows that are nearer to the last candidate than `costs`, their scaled squared distances."""
    last = len(candidates) - 1
    scale = unit * unit
    # By the triangle inequality, a row keeps its candidate if it is within half of that candidate's
    # distance to the last one.
    safe_costs = np.array(
        [_compute_squared_distance(candidates, j, candidates, last) * scale / 4 for j in range(last + 1)]
    )
    for i in range(len(rows)):
        if costs[i] > safe_costs[labels[i]]:
            cost = np.float32(_compute_squared_distance(rows, i, candidates, last) * scale)
            if cost < costs[i]:
                labels[i] = last
                costs[i] = cost
