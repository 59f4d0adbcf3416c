"""The forecast's error and coverage on public Spark run times. `pytest -s` prints the figures."""

from math import log

import numpy as np
import pandas as pd
import pytest

from harness.stats.forecast import MAX_SIZE_RATIO, forecast_time
from harness.stats.intervals import Estimate


def read_scout_series(directory):
    """Return the job and the mean time by size of each series."""
    runs = pd.read_csv(directory / "runtimes/scout.csv")
    runs = runs[runs["completed"] & runs["framework"].str.startswith("spark")]
    return [
        (job, series_runs.groupby("nodes")["elapsed_s"].mean().to_dict())
        for (job, _, _), series_runs in runs.groupby(["workload", "datasize", "vm"])
    ]


def read_bell_series(directory):
    return [
        (path.stem, pd.read_csv(path).groupby("Nodes")["Runtime"].mean().to_dict())
        for path in sorted(directory.glob("runtimes/bell_*.csv"))
    ]


def split_at_half(sizes):
    training_sizes = [size for size in sizes if size <= sizes[-1] / 2]
    return [(training_sizes, sizes[-1])] if len(training_sizes) >= 3 else []


def split_at_every_size(sizes):
    return [
        (sizes[:count], target)
        for count in range(3, len(sizes))
        for target in sizes[count:]
        if target <= MAX_SIZE_RATIO * sizes[count - 1]
    ]


def split_at_double(sizes):
    return [
        (training, target) for training, target in split_at_every_size(sizes) if target == 2 * training[-1]
    ]


def split_like_small_sweeps(sizes):
    """Scale the sizes 1, 2, 3, 4 and 1, 2, 4, and the target 8, by the smallest size."""
    splits = [([sizes[0] * ratio for ratio in ratios], 8 * sizes[0]) for ratios in ((1, 2, 3, 4), (1, 2, 4))]
    return [(training, target) for training, target in splits if {*training, target} <= set(sizes)]


def split_at_inner_sizes(sizes):
    return [([size for size in sizes if size != target], target) for target in sizes[1:-1]]


def evaluate_forecasts(all_series, split_sizes):
    """Return each forecast's error, and its log residual in units of the range's lower and upper part."""
    rows = []
    for job, times in all_series:
        for training_sizes, target in split_sizes(sorted(times)):
            fit = forecast_time({size: Estimate(times[size]) for size in training_sizes}, target)
            residual = log(times[target] / fit.value)
            rows.append(
                {
                    "job": job,
                    "error": abs(fit.value / times[target] - 1),
                    "below": residual / log(fit.low / fit.value),
                    "above": residual / log(fit.high / fit.value),
                    "width": fit.high / fit.low,
                }
            )
    return pd.DataFrame(rows)


def compute_cross_validated_coverage(forecasts, calibration):
    """Rescale each end of the range to a 5% tail of `calibration`, without the job that is judged."""
    is_covered = []
    for job, rows in forecasts.groupby("job"):
        scales = calibration.loc[calibration["job"] != job, ["below", "above"]].quantile(0.95)
        is_covered += list((rows[["below", "above"]] <= scales).all(axis=1))
    return np.mean(is_covered)


@pytest.mark.parametrize(
    ("read_series", "split_sizes", "calibration_split", "expected_count", "max_median_error"),
    [
        (read_scout_series, split_at_half, split_at_every_size, 67, 0.14),
        (read_scout_series, split_at_double, split_at_every_size, 206, 0.14),
        (read_scout_series, split_at_every_size, split_at_every_size, 917, 0.1),
        (read_scout_series, split_like_small_sweeps, split_at_every_size, 48, 0.2),
        (read_scout_series, split_at_inner_sizes, split_at_inner_sizes, 546, 0.05),
        (read_bell_series, split_at_double, split_at_every_size, 15, 0.2),
        (read_bell_series, split_like_small_sweeps, split_at_every_size, 6, 0.35),
        (read_bell_series, split_at_every_size, split_at_every_size, 159, 0.1),
    ],
)
def test_error_and_coverage_on_public_run_times(
    real_data, read_series, split_sizes, calibration_split, expected_count, max_median_error
):
    forecasts = evaluate_forecasts(read_series(real_data), split_sizes)
    calibration = evaluate_forecasts(read_scout_series(real_data), calibration_split)
    median_error, tail_error = forecasts["error"].quantile([0.5, 0.9])
    coverage = compute_cross_validated_coverage(forecasts, calibration)
    shipped_coverage = (forecasts[["below", "above"]] <= 1).all(axis=1).mean()
    print(
        f"\n{read_series.__name__}, {split_sizes.__name__}: {len(forecasts)} forecasts, "
        f"error {median_error:.1%} / {tail_error:.0%}, coverage {coverage:.1%} "
        f"({shipped_coverage:.1%} as shipped), width {forecasts['width'].median():.1f}"
    )
    assert len(forecasts) == expected_count
    assert median_error <= max_median_error
    assert min(coverage, shipped_coverage) >= 0.85


def test_shipped_scales_are_the_calibrated_ones(real_data):
    all_series = read_scout_series(real_data)
    extrapolations = evaluate_forecasts(all_series, split_at_every_size)
    interpolations = evaluate_forecasts(all_series, split_at_inner_sizes)
    assert list(extrapolations[["below", "above"]].quantile(0.95)) == pytest.approx([1, 1], abs=0.03)
    assert interpolations["above"].abs().quantile(0.9) == pytest.approx(1, abs=0.03)
