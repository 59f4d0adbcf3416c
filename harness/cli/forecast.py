"""`bench forecast`."""

import json
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from harness.analysis.deadline import ClusterChoice, MixedCurrenciesError, choose_clusters
from harness.analysis.flags import format_case_flags, format_cell_flags, format_legend
from harness.analysis.forecast import Forecast, Rejection, forecast_results, list_allowed_sizes
from harness.analysis.forecast_json import build_forecast_document, list_result_notes, list_result_paths
from harness.analysis.series import Series
from harness.analysis.swept_settings import format_setting
from harness.analysis.tables import Results
from harness.cli.console import format_table, print_status
from harness.cli.results import open_result_sets, reject_unwritable_directory
from harness.config.plan import parse_sizes
from harness.formatting import format_count, format_number, format_seconds
from infra.spec import parse_duration
from workloads.errors import InputError
from workloads.validation import format_ranges

T = TypeVar("T")

TEXT_HEADERS = {"result set", "case", "engine", "data", "labels", "basis"}


def run_forecast(
    directories: Sequence[Path],
    nodes: str | None,
    deadline: str | None,
    output_directory: Path | None,
    *,
    as_json: bool,
) -> bool:
    """Print the forecasts, and return False if a case has no cluster that meets `deadline`.

    Raise InputError if every forecast is rejected.
    """
    node_counts = _parse_option("--nodes", nodes, parse_sizes)
    duration = _parse_option("--deadline", deadline, parse_duration)
    if output_directory and not duration:
        raise InputError("--out names the directory for the figures of --deadline, and needs that option.")
    result_sets = open_result_sets(directories)
    default_sizes = list_allowed_sizes if duration else _list_largest_allowed_size
    forecasts, rejections = forecast_results(result_sets, node_counts or default_sizes)
    try:
        choices = choose_clusters(forecasts, duration.total_seconds()) if duration else []
    except MixedCurrenciesError as error:
        raise InputError(f"--deadline: {error}.") from None
    figure_paths = _write_figures(result_sets, choices, output_directory) if choices else []

    has_several_sets = len(result_sets) > 1
    if as_json:
        print(
            json.dumps(build_forecast_document(forecasts, rejections, choices, figure_paths), allow_nan=False)
        )
    elif forecasts:
        _print_forecasts(forecasts, has_several_sets)
        for choice in choices:
            _print_choice(choice)
        for path in figure_paths:
            print(f"Figure: {path}")
    for rejection in rejections:
        sizes = f", --nodes {format_ranges(rejection.node_counts)}" if rejection.node_counts else ""
        print_status(f"rejected: {_format_series(rejection, has_several_sets)}{sizes}: {rejection.reason}.")
    if not forecasts:
        raise InputError("Every forecast was rejected.")
    return not duration or _is_deadline_met(choices, rejections)


def _is_deadline_met(choices: Sequence[ClusterChoice], rejections: Sequence[Rejection]) -> bool:
    """A case of a cluster engine whose every forecast was rejected has no cluster either."""
    decided = {(choice.fastest.series.case, choice.fastest.series.engine) for choice in choices}
    rejected = {
        (item.series.case, item.series.engine) for item in rejections if item.series.base.cell.on_cluster
    }
    return rejected <= decided and all(choice.cheapest for choice in choices)


def _parse_option(flag: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise InputError(f"{flag}: '{text}' is not valid: {error}.") from None


def _list_largest_allowed_size(series: Series) -> range:
    return list_allowed_sizes(series)[-1:]


def _write_figures(
    result_sets: Sequence[Results], choices: Sequence[ClusterChoice], output_directory: Path | None
) -> list[Path]:
    from harness.report.deadline import write_cost_figures  # matplotlib is slow to import

    output_directory = output_directory or Path(f"forecast-{datetime.now():%Y%m%d-%H%M%S}")
    with reject_unwritable_directory(output_directory, "figures"):
        paths, problems = write_cost_figures(result_sets, choices, output_directory)
    for problem in problems:
        print_status(f"note: {problem}")
    return paths


def _print_forecasts(forecasts: Sequence[Forecast], has_several_sets: bool) -> None:
    setting_keys = list(dict.fromkeys(key for forecast in forecasts for key in forecast.settings))
    rows = [_format_row(forecast, setting_keys) for forecast in forecasts]
    headers = list(rows[0])
    if not has_several_sets:
        headers.remove("result set")
    if all(forecast.currency is None for forecast in forecasts):
        headers.remove("cost")
        headers.remove("with master")
    table_rows = [[row[header] for header in headers] for row in rows]
    print(format_table(headers, table_rows, right_aligned=set(headers) - TEXT_HEADERS))
    lines = format_legend(forecast.flags for forecast in forecasts)
    if any(forecast.basis == "measured" for forecast in forecasts):
        lines.append(
            "A measured size shows its mean and 95% confidence interval, or with one round its runs' range."
        )
    lines.append("The hold-out error is that of forecasting the largest measured size from the smaller ones.")
    for results in {id(forecast.results): forecast.results for forecast in forecasts}.values():
        lines += [f"{results.path}: {note}" for note in list_result_notes(results)]
    for forecast in forecasts:
        lines += [f"{_format_series(forecast, has_several_sets)}: {note}" for note in forecast.notes]
    print(*dict.fromkeys(lines), sep="\n")


def _format_row(forecast: Forecast, setting_keys: Sequence[str]) -> dict[str, str]:
    holdout = forecast.holdout
    return {
        "result set": str(forecast.results.path),
        "case": forecast.series.case + format_case_flags(forecast.flags),
        "engine": forecast.series.engine,
        "nodes": f"{forecast.nodes}{format_cell_flags(forecast.flags)}",
        # A key that only another result set sweeps is blank: "-" would mean that it is not set.
        **dict.fromkeys(setting_keys, ""),
        **{key: format_setting(value) for key, value in forecast.settings.items()},
        "basis": forecast.basis,
        "fit (s)": format_number(forecast.fit.value),
        "90% range": _format_range(forecast),
        "node-hours": format_number(forecast.node_hours),
        "cost": _format_money(forecast.cost, forecast.currency),
        "with master": _format_money(forecast.cluster_cost, forecast.currency),
        "hold-out error": f"{holdout.error:+.1%} at {holdout.size}, from {holdout.training_size}",
    }


def _print_choice(choice: ClusterChoice) -> None:
    forecast = choice.cheapest or choice.fastest
    deadline = format_seconds(choice.deadline_s)
    if choice.cheapest:
        verdict = f"the cheapest cluster that meets {deadline} is"
    else:
        verdict = f"no cluster meets {deadline}. The closest is"
    if choice.has_price:
        cost = _format_money(forecast.cluster_cost, forecast.currency)
    else:
        cost = f"{format_number(forecast.cluster_hours)} machine-hours"
    print(
        f"\n{forecast.series.case}{format_case_flags(forecast.flags)}, {forecast.series.engine}: {verdict} "
        f"{format_count(forecast.nodes, 'node')}{format_cell_flags(forecast.flags)} of "
        f"{forecast.results.parsed_manifest.cluster.name} ({forecast.results.path}).",
        f"  {format_seconds(forecast.fit.value)} ({forecast.basis}, {_format_range(forecast)}; "
        f"95% of runs within {format_seconds(forecast.fit_p95_s)}), at a cost of {cost} with the master.",
        f"  Compared: {_format_paths(choice.candidates)}.",
        sep="\n",
    )
    if not choice.has_price:
        print("  No cluster has a price, so they are ranked by machine-hours, regardless of flavor.")
    if choice.unpriced:
        print(f"  Not compared, since the cluster has no price: {_format_paths(choice.unpriced)}.")


def _format_series(outcome: Forecast | Rejection, has_several_sets: bool) -> str:
    name = f"{outcome.series.case}, {outcome.series.engine}"
    return f"{outcome.results.path}, {name}" if has_several_sets else name


def _format_range(forecast: Forecast) -> str:
    return f"{format_number(forecast.fit.low)} to {format_number(forecast.fit.high)}"


def _format_money(amount: float, currency: str | None) -> str:
    return "-" if currency is None else f"{format_number(amount)} {currency}".strip()


def _format_paths(forecasts: Iterable[Forecast]) -> str:
    return ", ".join(list_result_paths(forecasts))
