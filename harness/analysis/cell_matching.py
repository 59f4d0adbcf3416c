"""Choosing the cells that `bench compare` sets against each other."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from harness.analysis.series import CELL_KEY_COLUMNS
from harness.schedule import Cell

SIZE_KEYS = ("nodes", "cores")
SHAPE = r"([0-9]+)\s*[x\N{MULTIPLICATION SIGN}]\s*([0-9]+)"
ASSIGNMENT = rf"({'|'.join(CELL_KEY_COLUMNS)})\s*=(.*)"

Selector = Mapping[str, str]  # by key of CELL_KEY_COLUMNS


@dataclass(frozen=True)
class CellMatching:
    """The planned cells of two sides, as (old, new) pairs and the cells without a counterpart."""

    pairs: list[tuple[Cell, Cell]]
    only_old: list[Cell]
    only_new: list[Cell]


class SelectorError(ValueError):
    """A selector is invalid, or does not select cells that can be compared."""


def parse_selector(texts: Iterable[str], flag: str) -> Selector:
    """Parse comma-separated terms: `KEY=VALUE`, a shape such as `4x2`, or a case's name, which comes first.

    Raise SelectorError, prefixed with `flag`, if a key is given twice.
    """
    selector: dict[str, str] = {}
    for text in texts:
        # A case's name may contain commas and equals signs, so only a recognised term starts a new one.
        starts = [match.start() for match in re.finditer(rf",(?=\s*({ASSIGNMENT}|{SHAPE}\s*(,|$)))", text)]
        for start, end in zip([-1, *starts], [*starts, len(text)], strict=True):
            for key, value in _parse_term(text[start + 1 : end].strip()).items():
                if key in selector:
                    raise SelectorError(f"{flag}: {key} is given twice, as '{selector[key]}' and '{value}'.")
                selector[key] = value
    return selector


def match_cells(
    old_cells: Sequence[Cell], new_cells: Sequence[Cell], old_selector: Selector, new_selector: Selector
) -> CellMatching:
    """Select each side's cells, and pair them. Raise SelectorError if a selector matches no cell.

    Without selectors, cells are paired by their whole key. With them, a key is ignored if each side has only
    one value of it, except that different cases are paired only if they are named.
    """
    old_cells = _select_cells(old_cells, _inherit_terms(old_selector, new_selector), "--old")
    new_cells = _select_cells(new_cells, _inherit_terms(new_selector, old_selector), "--new")
    named_keys = {*old_selector, *new_selector}

    def is_ignored(key: str) -> bool:
        if not named_keys or (key == "case" and key not in named_keys):
            return False
        return all(len({getattr(cell, key) for cell in cells}) == 1 for cells in (old_cells, new_cells))

    keys = [key for key in CELL_KEY_COLUMNS if not is_ignored(key)]
    old_index, new_index = (
        {tuple(getattr(cell, key) for key in keys): cell for cell in cells}
        for cells in (old_cells, new_cells)
    )
    return CellMatching(
        pairs=[(old_index[key], cell) for key, cell in new_index.items() if key in old_index],
        only_old=[cell for key, cell in old_index.items() if key not in new_index],
        only_new=[cell for key, cell in new_index.items() if key not in old_index],
    )


def format_pair(old: object, new: object) -> str:
    """Return `old -> new`, or one of them if they are equal."""
    return str(new) if old == new else f"{old} -> {new}"


def _parse_term(term: str) -> dict[str, str]:
    if match := re.fullmatch(ASSIGNMENT, term):
        return {match[1]: match[2].strip()}
    if match := re.fullmatch(SHAPE, term):
        return dict(zip(SIZE_KEYS, match.groups(), strict=True))
    return {"case": term}


def _inherit_terms(selector: Selector, other: Selector) -> Selector:
    """A term that only the `other` side has applies to both. `nodes` and `cores` count as one term."""
    has_size = any(key in selector for key in SIZE_KEYS)
    return {**{key: value for key, value in other.items() if not (has_size and key in SIZE_KEYS)}, **selector}


def _select_cells(cells: Sequence[Cell], selector: Selector, flag: str) -> Sequence[Cell]:
    for key in filter(selector.__contains__, CELL_KEY_COLUMNS):
        choices = dict.fromkeys(str(getattr(cell, key)) for cell in cells)
        value = selector[key]
        if value not in choices:
            raise SelectorError(f"{flag}: no cell has {key} '{value}'. Choose from: {', '.join(choices)}.")
        cells = [cell for cell in cells if str(getattr(cell, key)) == value]
    return cells
