"""The range of data values that can be squared in float64, as distances and Gram matrices require."""

from workloads.data.dataset import Dataset
from workloads.errors import InputError

MIN_SQUARABLE_VALUE = 1e-130
MAX_SQUARABLE_VALUE = 1e100


def validate_squarable(data: Dataset) -> None:
    """Raise InputError if the data is nonzero, but so small that its squares would underflow."""
    max_magnitude = max(-data.minimum, data.maximum)
    if 0 < max_magnitude < MIN_SQUARABLE_VALUE:
        raise InputError(
            f"{data.name} has no value above {max_magnitude:g} in magnitude, so squares underflow. "
            "Scale it up."
        )
