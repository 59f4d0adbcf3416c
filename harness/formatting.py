"""Formatting numbers, times and lists for the terminal and the report."""

from collections.abc import Sequence
from datetime import UTC, datetime
from math import floor, isfinite, log10


def count_decimals(value: float) -> int:
    """Return the number of decimal places that show three significant digits of `value`."""
    if not value or not isfinite(value):
        return 0
    return max(0, 2 - floor(log10(abs(value))))


def format_number(value: float) -> str:
    """Format `value` with at least three significant digits and thousands separators."""
    return f"{value:,.{count_decimals(value)}f}"


def format_seconds(seconds: float) -> str:
    """Format a duration, as in `1.25 s`."""
    return f"{format_number(seconds)} s"


def format_ratio(ratio: float) -> str:
    """Format a ratio such as a speed-up. Extreme values get scientific notation."""
    if 0.1 <= ratio < 10:
        return f"{ratio:.2f}"
    if 1e-4 < ratio < 1e6:
        return format_number(ratio)
    return f"{ratio:.1e}"


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, with one decimal place below 9.5%."""
    return f"{fraction:.1%}" if abs(fraction) < 0.095 else f"{fraction:,.0%}"


def format_count(count: int, noun: str) -> str:
    """Format a count with a regular noun, as in `1 run` or `1,200 runs`."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def truncate_list(items: Sequence[object], limit: int) -> list[str]:
    """Return the first `limit` of `items` as text, followed by `and N more` if N of them are omitted."""
    texts = [str(item) for item in items[:limit]]
    if len(items) > limit:
        texts.append(f"and {len(items) - limit} more")
    return texts


def format_expiry(expires_at: datetime | None) -> str:
    """Format `expires_at` in local time, and relative to now."""
    if expires_at is None:
        return "unknown"
    remaining_s = (expires_at - datetime.now(UTC)).total_seconds()
    hours, minutes = divmod(round(abs(remaining_s) / 60), 60)
    duration = f"{hours} h {minutes} min" if hours else f"{minutes} min"
    relative = f"in {duration}" if remaining_s > 0 else f"expired {duration} ago"
    return f"{expires_at.astimezone():%Y-%m-%d %H:%M %Z} ({relative})"
