"""The exception for invalid input, and spelling suggestions for its messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """The user's plan, option or data is invalid. The CLI prints the message without a traceback."""


def format_suggestion(value: object, choices: Iterable[str]) -> str:
    """Return a sentence that lists `choices`, preceded by the closest match to `value` if there is one."""
    names = list(choices)
    names_by_lower_case = {name.lower(): name for name in names}
    matches = get_close_matches(str(value).lower(), names_by_lower_case, n=1, cutoff=0.5)
    listing = f"Choose from: {', '.join(names)}."
    if matches:
        return f"Did you mean '{names_by_lower_case[matches[0]]}'? {listing}"
    return listing
