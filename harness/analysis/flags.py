"""Flags that qualify a cell's numbers wherever they are shown. Each is a boolean column of the summary."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class Flag(NamedTuple):
    """A qualification of a cell's figures: its symbol in tables, and its line in their legends."""

    symbol: str
    description: str


FLAGS = {
    "synthetic": Flag("*", "synthetic data"),
    "stand_in": Flag("^", "a stand-in has replaced the data that the plan names"),
    "unchecked": Flag("?", "unchecked: nothing has checked these runs' answers"),
    "shared_cores": Flag("+", "nodes share cores, so this is not how a cluster would scale"),
    "spilled": Flag("!", "the data did not fit in memory, so this time includes reading it from disk"),
    "rebuilt": Flag("#", "includes runs from a rebuilt cluster"),
    "contended": Flag("@", "contended: other processes used the nodes' cores during timed runs"),
    "trend": Flag("/", "not a steady state: the times rise or fall within each round"),
    "mixed_hardware": Flag("&", "the workers differ in CPU model or availability zone"),
}
CASE_FLAGS = ("synthetic", "stand_in", "unchecked")  # these apply to all cells of a case
CELL_FLAGS = tuple(name for name in FLAGS if name not in CASE_FLAGS)


def format_case_flags(row: Mapping[str, Any]) -> str:
    """Return the symbols to append to the case name of a summary `row`."""
    return "".join(FLAGS[name].symbol for name in CASE_FLAGS if row.get(name))


def format_cell_flags(row: Mapping[Any, Any]) -> str:
    """Return the symbols to append to the size of a summary `row`."""
    return "".join(FLAGS[name].symbol for name in CELL_FLAGS if row.get(name))


def format_legend(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return one line of explanation for each flag that is set in any of the summary `rows`."""
    used_names = {name for row in rows for name in FLAGS if row.get(name)}
    return [f"{flag.symbol} {flag.description}" for name, flag in FLAGS.items() if name in used_names]


def describe_check_status(rows: Iterable[Mapping[Any, Any]]) -> str:
    """Say whether the counted runs of the summary `rows` were checked, as the end of "8 of 8 runs ..."."""
    unchecked_count = sum(row["runs"] for row in rows if row["unchecked"])
    return f"ok, {unchecked_count:,} of them unchecked" if unchecked_count else "checked and ok"
