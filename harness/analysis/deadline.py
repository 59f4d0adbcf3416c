"""Choosing the cheapest cluster whose forecast meets a deadline."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.forecast import Forecast
from harness.analysis.grouping import group_by_inputs


class MixedCurrenciesError(ValueError):
    """The result sets that compete for a deadline have prices in different currencies."""


@dataclass(frozen=True)
class ClusterChoice:
    """The clusters that compete to run one case on one engine, with the same data and parameters."""

    deadline_s: float
    candidates: list[Forecast]  # either all have a price, or none has
    unpriced: list[Forecast]  # excluded, since the candidates have a price

    @property
    def has_price(self) -> bool:
        return self.candidates[0].currency is not None

    @property
    def cheapest(self) -> Forecast | None:
        """The cheapest candidate that meets the deadline, if there is one."""
        return min(
            filter(self.is_within_deadline, self.candidates),
            key=lambda forecast: (self.get_cost(forecast), forecast.cluster_hours),
            default=None,
        )

    @property
    def fastest(self) -> Forecast:
        """The candidate that meets the shortest deadline."""
        return min(self.candidates, key=lambda forecast: forecast.min_deadline_s)

    def is_within_deadline(self, forecast: Forecast) -> bool:
        """Whether the upper end of the range, and the 95th percentile of runs, are within the deadline."""
        return forecast.min_deadline_s <= self.deadline_s

    def get_cost(self, forecast: Forecast) -> float:
        """Return what ranks a candidate: its cost with the master, or without prices its machine-hours."""
        return forecast.cluster_cost if self.has_price else forecast.cluster_hours


def choose_clusters(forecasts: Sequence[Forecast], deadline_s: float) -> list[ClusterChoice]:
    """Return one choice for each case, engine and set of inputs. Raise MixedCurrenciesError."""
    forecasts_by_series = defaultdict(list)
    for forecast in forecasts:
        forecasts_by_series[forecast.series.case, forecast.series.engine].append(forecast)
    return [
        _build_choice(group, deadline_s)
        for (case, _), same_series in forecasts_by_series.items()
        for group in group_by_inputs(same_series, case, lambda forecast: forecast.results.parsed_manifest)
    ]


def _build_choice(forecasts: list[Forecast], deadline_s: float) -> ClusterChoice:
    priced = [forecast for forecast in forecasts if forecast.currency is not None]
    if not priced:
        return ClusterChoice(deadline_s, forecasts, [])
    paths_by_currency = {forecast.currency: forecast.results.path for forecast in priced}
    if len(paths_by_currency) > 1:
        currencies = (f"'{path}' has '{currency}'" for currency, path in paths_by_currency.items())
        raise MixedCurrenciesError(
            f"prices in different currencies cannot be ranked: {', '.join(currencies)}"
        )
    return ClusterChoice(
        deadline_s, priced, [forecast for forecast in forecasts if forecast.currency is None]
    )
