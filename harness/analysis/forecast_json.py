"""Forecasts as the plain data that `bench forecast --json` prints. docs/forecast.md describes the keys."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from harness.analysis.deadline import ClusterChoice
from harness.analysis.diagnostics import describe_missing_runs
from harness.analysis.forecast import Forecast, Rejection
from harness.analysis.tables import Results


def build_forecast_document(
    forecasts: Sequence[Forecast],
    rejections: Sequence[Rejection],
    choices: Sequence[ClusterChoice],
    figure_paths: Sequence[Path],
) -> dict[str, Any]:
    """Return the object that --json prints. A missing value is None, since JSON has no NaN."""
    return {
        "forecasts": list(map(_serialize_forecast, forecasts)),
        "rejected": [
            _serialize_series(rejection)
            | {"nodes": rejection.node_counts or None, "reason": rejection.reason}
            for rejection in rejections
        ],
        "choices": list(map(_serialize_choice, choices)),
        "figures": list(map(str, figure_paths)),
    }


def list_result_notes(results: Results) -> list[str]:
    """Return the caveats of a whole result set: its plan's note, and the count of missing runs."""
    plan_note = results.parsed_manifest.plan.note
    return [*([plan_note] if plan_note else []), *(remark.text for remark in describe_missing_runs(results))]


def list_result_paths(forecasts: Iterable[Forecast]) -> list[str]:
    """Return the directory of each result set that `forecasts` come from, once."""
    return list(dict.fromkeys(str(forecast.results.path) for forecast in forecasts))


def _serialize_series(outcome: Forecast | Rejection) -> dict[str, Any]:
    return {
        "result_set": str(outcome.results.path),
        "cluster": outcome.results.parsed_manifest.cluster.name,
        "case": outcome.series.case,
        "engine": outcome.series.engine,
    }


def _serialize_forecast(forecast: Forecast) -> dict[str, Any]:
    has_price = forecast.currency is not None
    holdout = forecast.holdout
    return _serialize_series(forecast) | {
        "settings": forecast.settings,
        "nodes": forecast.nodes,
        "basis": forecast.basis,
        "fit_s": forecast.fit.value,
        "fit_low_s": forecast.fit.low,
        "fit_high_s": forecast.fit.high,
        "fit_p95_s": forecast.fit_p95_s,
        "node_hours": forecast.node_hours,
        "cost": forecast.cost if has_price else None,
        "cluster_cost": forecast.cluster_cost if has_price else None,
        "currency": forecast.currency,
        "holdout_nodes": holdout.size,
        "holdout_from_nodes": holdout.training_size,
        "holdout_measured_s": holdout.measured_s,
        "holdout_fit_s": holdout.forecast.value,
        "holdout_error": holdout.error,
        **forecast.flags,
        "notes": [*list_result_notes(forecast.results), *forecast.notes],
    }


def _serialize_choice(choice: ClusterChoice) -> dict[str, Any]:
    cheapest = choice.cheapest
    return {
        "case": choice.fastest.series.case,
        "engine": choice.fastest.series.engine,
        "deadline_s": choice.deadline_s,
        "compared": list_result_paths(choice.candidates),
        "unpriced": list_result_paths(choice.unpriced),
        "ranked_by": "cluster_cost" if choice.has_price else "machine_hours",
        "cheapest": _serialize_forecast(cheapest) if cheapest else None,
        "fastest": _serialize_forecast(choice.fastest),
    }
