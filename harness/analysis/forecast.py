"""Forecasts of a series' fit time and cost at chosen node counts, or the reason why there is none."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.analysis.cost import get_hourly_price
from harness.analysis.flags import FLAGS
from harness.analysis.series import Point, Series
from harness.analysis.tables import Results
from harness.formatting import format_count
from harness.stats.forecast import MAX_SIZE_RATIO, Holdout, forecast_time, hold_out_largest_size
from harness.stats.intervals import Estimate, estimate_mean
from harness.stats.scaling_laws import MIN_SIZE_COUNT


@dataclass(frozen=True, eq=False)
class Forecast:
    """The mean fit time of one series at one node count, and the cost of one such fit."""

    results: Results
    series: Series
    nodes: int
    basis: str  # measured, interpolated or extrapolated
    fit: Estimate  # in seconds
    fit_p95_s: float  # of single runs: the mean times the measured ratio of that percentile to the mean
    holdout: Holdout  # of the series
    flags: dict[str, bool]
    notes: list[str]  # caveats about the series that no flag covers

    @property
    def settings(self) -> dict[str, Any]:
        """The swept settings of the series' case."""
        return self.results.swept_settings[self.series.case]

    @property
    def min_deadline_s(self) -> float:
        """The shortest deadline that both the mean's range and 95% of single runs meet."""
        return max(self.fit.high, self.fit_p95_s)

    @property
    def node_hours(self) -> float:
        return self.nodes * self.fit.value / 3600

    @property
    def cost(self) -> float:
        """The cost of the workers, as in the summary. It is NaN if the cluster has no price."""
        return self._compute_cost(self.nodes)

    @property
    def cluster_cost(self) -> float:
        """The cost of the workers and the master, which has the price of a worker."""
        return self._compute_cost(self.nodes + 1)

    @property
    def cluster_hours(self) -> float:
        """The machine-hours of the workers and the master."""
        return (self.nodes + 1) * self.fit.value / 3600

    @property
    def currency(self) -> str | None:
        """The unit of the costs, which may be empty. It is None if the cluster has no price."""
        price = self.results.parsed_manifest.cluster.price
        return price.currency if price else None

    def _compute_cost(self, machine_count: int) -> float:
        cell = replace(self.series.base.cell, nodes=machine_count)
        return self.fit.value / 3600 * get_hourly_price(cell, self.results.parsed_manifest)


@dataclass(frozen=True, eq=False)
class Rejection:
    """The reason why a series has no forecast at some node counts."""

    results: Results
    series: Series
    node_counts: list[int]  # empty if the reason applies to every node count
    reason: str


def list_allowed_sizes(series: Series) -> range:
    """Return the node counts from the smallest measured size of `series` to twice its largest."""
    points = series.measured_points
    return range(points[0].cell.nodes, MAX_SIZE_RATIO * points[-1].cell.nodes + 1)


def forecast_results(
    result_sets: Sequence[Results], node_counts: Sequence[int] | Callable[[Series], Iterable[int]]
) -> tuple[list[Forecast], list[Rejection]]:
    """Forecast every series of `result_sets` from its own runs. See `forecast_series`."""
    outcomes = [
        forecast_series(results, series, node_counts) for results in result_sets for series in results.series
    ]
    return (
        [forecast for forecasts, _ in outcomes for forecast in forecasts],
        [rejection for _, rejections in outcomes for rejection in rejections],
    )


def forecast_series(
    results: Results, series: Series, node_counts: Sequence[int] | Callable[[Series], Iterable[int]]
) -> tuple[list[Forecast], list[Rejection]]:
    """Return a forecast or a rejection for each of `node_counts`, which may be a function of the series."""
    summary = results.summary
    rows = summary[(summary["case"] == series.case) & (summary["engine"] == series.engine)]
    flags_by_size = rows.set_index("nodes")[list(FLAGS)]
    if reason := _find_rejection_reason(series, flags_by_size.index[flags_by_size["spilled"]].tolist()):
        return [], [Rejection(results, series, [], reason)]

    requested_sizes = list(node_counts(series) if callable(node_counts) else node_counts)
    allowed_sizes = list_allowed_sizes(series)
    means = {point.cell.nodes: _estimate_fit_mean(point) for point in series.measured_points}
    holdout = hold_out_largest_size(means)
    notes = _list_notes(series)
    p95_ratios = (rows["fit_p95"] / rows["fit_mean"]).set_axis(flags_by_size.index).dropna()
    series_flags = flags_by_size.any()
    forecasts = []
    for size in requested_sizes:
        if size in allowed_sizes:
            basis = "measured" if size in means else "interpolated" if size < max(means) else "extrapolated"
            size_flags = flags_by_size.loc[size] if size in means else series_flags
            flags = {name: bool(size_flags[name]) for name in FLAGS}
            fit = forecast_time(means, size)
            fit_p95_s = fit.value * float(p95_ratios.get(size, p95_ratios.max()))
            forecasts.append(Forecast(results, series, size, basis, fit, fit_p95_s, holdout, flags, notes))
    return forecasts, _reject_out_of_range_sizes(results, series, requested_sizes)


def _find_rejection_reason(series: Series, spilled_sizes: Sequence[int]) -> str | None:
    if not series.base.cell.on_cluster:
        return "a single-worker engine does not use more nodes"
    if series.is_weak_scaling:
        return "in weak scaling the data grows with the size, and the method is validated only on fixed data"
    size_count = len(series.measured_points)
    if size_count < MIN_SIZE_COUNT:
        return f"fewer than three sizes have counted runs ({size_count} of {len(series.points)} planned)"
    if spilled_sizes:
        return (
            f"the data spilled to disk on {_format_node_counts(spilled_sizes)}, and a fit across a spilled "
            "cell would mistake the gain in memory for scaling. Sweep only sizes at which the data fits"
        )
    return None


def _reject_out_of_range_sizes(results: Results, series: Series, sizes: Sequence[int]) -> list[Rejection]:
    allowed_sizes = list_allowed_sizes(series)
    points = series.measured_points
    sizes_by_reason = {
        f"below the smallest measured size ({points[0].cell.size_name}), the data may not fit in memory": [
            size for size in sizes if size < allowed_sizes[0]
        ],
        f"more than twice the largest measured size ({points[-1].cell.size_name}); "
        f"the limit is {allowed_sizes[-1]} nodes": [size for size in sizes if size > allowed_sizes[-1]],
    }
    return [
        Rejection(results, series, rejected_sizes, reason)
        for reason, rejected_sizes in sizes_by_reason.items()
        if rejected_sizes
    ]


def _estimate_fit_mean(point: Point) -> Estimate:
    """One round gives no confidence interval, so its fastest and its slowest run are used as the bounds."""
    sample = point.samples["fit"]
    mean = estimate_mean(sample)
    if mean.has_interval:
        return Estimate(mean.value, max(0.0, mean.low), mean.high)
    return Estimate(mean.value, float(sample.times.min()), float(sample.times.max()))


def _list_notes(series: Series) -> list[str]:
    notes = []
    if sizes := [point.cell.nodes for point in series.points if point.runs.empty]:
        notes.append(f"No run was counted on {_format_node_counts(sizes)}.")
    if sizes := [point.cell.nodes for point in series.points if point.runs["round"].nunique() == 1]:
        notes.append(
            f"Only one round ran on {_format_node_counts(sizes)}, so the range omits the variance between "
            "rounds."
        )
    return notes


def _format_node_counts(sizes: Sequence[int]) -> str:
    return ", ".join([*map(str, sizes[:-1]), format_count(sizes[-1], "node")])
