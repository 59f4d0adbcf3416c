"""The type of the sentences that the terminal and the report show about a result set."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Remark:
    """A conclusion or a warning. `kind` is an identifier such as `drift`, by which callers filter."""

    case: str | None  # None if it is about the whole sweep
    kind: str
    text: str
