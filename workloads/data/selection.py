"""The settings of a case that select and transform its data."""

from math import isfinite
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from workloads.validation import UserModel, format_ranges, parse_ranges

MAX_BANDS = 1_000_000


def parse_number(value: object) -> int | float:
    """Parse a finite number or raise ValueError. Integers stay `int`: a float cannot hold every int64."""
    text = str(value).strip()
    try:
        number = float(text)
    except ValueError:
        raise ValueError("write a number, as in -9999") from None
    if not isfinite(number):
        raise ValueError("write a finite number. NaN and infinity always count as no-data")
    return int(text) if text.lstrip("+-").isdecimal() else number


def _parse_nodata(value: object) -> int | float | str:
    """Return one number, `none`, or normalised text: several numbers, with or without a leading `only`."""
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    tokens = text.split() or [""]
    if tokens == ["none"]:
        return "none"
    prefix = ["only"] if tokens[0] == "only" else []
    numbers = [parse_number(token) for token in tokens[len(prefix) :]]
    if len(numbers) == 1 and not prefix:
        return numbers[0]
    return " ".join([*prefix, *map(str, numbers)])


def _parse_bands(value: object) -> str | None:
    return None if value in (None, []) else format_ranges(parse_ranges(value, MAX_BANDS))


class Selection(UserModel):
    """Data selection settings. Unset fields are None, so that a resolved plan omits them."""

    drop_bands: Annotated[str | None, BeforeValidator(_parse_bands)] = None  # 1-based, as in papers
    nodata: Annotated[int | float | str, BeforeValidator(_parse_nodata)] | None = None
    fill: Annotated[int | float, BeforeValidator(parse_number)] | None = None
    labelled_only: bool | None = None
    every: int | None = Field(None, ge=1, lt=2**63)
    first: int | None = Field(None, ge=1, lt=2**63)
    standardise: bool | None = None

    def dump_selection(self) -> dict[str, Any]:
        """Return the `Selection` fields that are in effect, without any field of a subclass."""
        values = {key: getattr(self, key) for key in Selection.model_fields}
        return {key: value for key, value in values.items() if value is not None and value is not False}

    @property
    def is_nodata_exhaustive(self) -> bool:
        """Whether `nodata` declares that no other value marks missing data."""
        return isinstance(self.nodata, str) and self.nodata.startswith(("none", "only"))

    def get_nodata_values(self) -> list[int | float]:
        """Return the numbers in `nodata`."""
        tokens = [] if self.nodata is None else str(self.nodata).split()
        return [parse_number(token) for token in tokens if token not in ("none", "only")]

    def get_dropped_band_indices(self) -> list[int]:
        """Return `drop_bands` as 0-based indices."""
        return [band - 1 for band in parse_ranges(self.drop_bands, MAX_BANDS)] if self.drop_bands else []


def format_flag(key: str) -> str:
    """Return the command-line flag for a plan key."""
    return f"--{key.replace('_', '-')}"


def format_setting(key: str, value: object = "") -> str:
    """Format a setting for a message, as both its command-line flag and its plan key."""
    return f"{format_flag(key)} {value}".strip() + f" (in a plan, `{key}`)"
