"""Formatting a table's columns. All numbers in a column have the same decimal places."""

from collections.abc import Callable, Sequence
from math import isfinite, isnan

import numpy as np

from harness.formatting import count_decimals

MISSING = "\N{EN DASH}"
MIN_FIXED_POINT = 1e-6
MAX_FIXED_POINT = 1e7

Column = list[str]
Formatter = Callable[[float], str]


def format_significant(values: Sequence[float], digits: int = 3) -> Column:
    """Format `values` so that the smallest has `digits` significant digits."""
    return _format_values(values, _select_formatter(values, digits))


def format_fixed(values: Sequence[float], decimals: int) -> Column:
    """Format `values` with `decimals` decimal places."""
    return _format_values(values, _create_fixed_formatter(decimals))


def format_exact(values: Sequence[float]) -> Column:
    """Format `values` with the fewest decimal places that lose no digit, such as those of a paper."""
    texts = (np.format_float_positional(value, trim="-") for value in values if not isnan(value))
    return format_fixed(values, max((len(text.partition(".")[2]) for text in texts), default=0))


def format_mean_and_std(
    means: Sequence[float], deviations: Sequence[float], decimals: int | None = None
) -> Column:
    """Format `mean ± std`, by default with four significant digits of the smallest mean."""
    format_value = _select_formatter(means, 4) if decimals is None else _create_fixed_formatter(decimals)
    return [
        mean if mean == MISSING or isnan(deviation) else f"{mean} ± {format_value(deviation)}"
        for mean, deviation in zip(_format_values(means, format_value), deviations, strict=True)
    ]


def format_with_ranges(
    values: Sequence[float], lows: Sequence[float], highs: Sequence[float], decimals: int | None = None
) -> tuple[Column, Column]:
    """Return the column of `values`, and that of `low to high` with the same decimal places."""
    format_value = _select_formatter(values, 3) if decimals is None else _create_fixed_formatter(decimals)

    def format_bound(bound: float) -> str:
        return format_value(bound) if abs(bound) < MAX_FIXED_POINT else f"{bound:.1e}"

    ranges = [
        MISSING if isnan(low) else f"{format_bound(low)} to {format_bound(high)}"
        for low, high in zip(lows, highs, strict=True)
    ]
    return _format_values(values, format_value), ranges


def format_percentages(fractions: Sequence[float]) -> Column:
    """Format `fractions` as percentages, with one decimal place if any is below 9.5%."""
    decimals = int(any(abs(fraction) < 0.095 for fraction in fractions))
    # Adding 0 removes the sign of -0.0.
    return _format_values(fractions, lambda value: f"{round(100 * value, decimals) + 0:.{decimals}f}%")


def _select_formatter(values: Sequence[float], digits: int) -> Formatter:
    magnitudes = [abs(value) for value in values if isfinite(value) and value]
    if magnitudes and not MIN_FIXED_POINT <= min(magnitudes) <= max(magnitudes) < MAX_FIXED_POINT:
        return lambda value: f"{value:.{digits - 1}e}"
    return _create_fixed_formatter(count_decimals(min(magnitudes, default=0) / 10 ** (digits - 3)))


def _create_fixed_formatter(decimals: int) -> Formatter:
    return lambda value: f"{value:.{decimals}f}"


def _format_values(values: Sequence[float], format_value: Formatter) -> Column:
    return [MISSING if isnan(value) else format_value(value) for value in values]
