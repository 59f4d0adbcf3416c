"""A formatted table, and its layout on a paper's page."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from string import ascii_uppercase, digits

from harness.report.columns import Column
from harness.report.escaping import FIGURE_SPACE, escape_latex

# In points, for LaTeX's two-column article and the font of the tables.
PAPER_COLUMN_WIDTH = 229
PAPER_PAGE_WIDTH = 469
COLUMN_GAP = 8
LETTER_WIDTH = 4.6
CHARACTER_WIDTHS = {
    **dict.fromkeys(" .,:;'!()-fijlrt", 3.0),
    **dict.fromkeys(digits + FIGURE_SPACE, 4.25),
    **dict.fromkeys(ascii_uppercase + "mw%±+=@&#", 6.8),
}
MAX_CELL_LENGTH = 32  # in characters
MAX_FLOAT_LINES = 44  # leaves space for the caption and the notes
PANEL_HEADER_LINES = 4

ColumnGroup = tuple[str, dict[str, Column]]  # a heading, which may be empty, and the columns under it


@dataclass(frozen=True)
class ReportTable:
    """A formatted table with two levels of headings, for rendering as HTML, Markdown and LaTeX."""

    name: str  # of its files, without a suffix
    caption: str
    groups: list[ColumnGroup]  # the first identifies the rows
    notes: list[str]

    @property
    def headings(self) -> list[str]:
        return [heading for _, columns in self.groups for heading in columns]

    @property
    def has_group_headings(self) -> bool:
        return any(heading for heading, _ in self.groups)

    @property
    def columns(self) -> list[Column]:
        return [column for _, columns in self.groups for column in columns.values()]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns, strict=True))

    @property
    def aligned_rows(self) -> list[tuple[str, ...]]:
        """The rows, padded so that the ± signs of a right-aligned column line up."""
        return list(zip(*map(_align_plus_minus, self.columns), strict=True))

    @property
    def alignments(self) -> str:
        """LaTeX's column specification. The first column and those of names are left-aligned."""
        return "l" + "".join(
            "l" if all(text[:1].isalpha() for text in column) else "r" for column in self.columns[1:]
        )

    @property
    def is_wide(self) -> bool:
        """Whether the table needs both columns of a two-column paper."""
        return _measure_groups(self.groups) > PAPER_COLUMN_WIDTH

    @property
    def panels(self) -> list["ReportTable"]:
        """The table, split into parts that each fit the page's width and repeat the first group."""
        key_group, *other_groups = self.groups
        panels = [[key_group]]
        for group in other_groups:
            if len(panels[-1]) > 1 and _measure_groups([*panels[-1], group]) > PAPER_PAGE_WIDTH:
                panels.append([key_group])
            panels[-1].append(group)
        return [replace(self, groups=groups) for groups in panels]

    @property
    def row_slices(self) -> list[slice]:
        """The rows of each LaTeX float. A float cannot continue on the next page."""
        panels = self.panels
        available_lines = MAX_FLOAT_LINES - PANEL_HEADER_LINES * len(panels)
        starts = [0]
        used_lines = 0
        for index, panel_rows in enumerate(zip(*(panel.rows for panel in panels), strict=True)):
            line_count = sum(max(len(_wrap_cell(text)) for text in row) for row in panel_rows)
            if used_lines and used_lines + line_count > available_lines:
                starts.append(index)
                used_lines = 0
            used_lines += line_count
        return [slice(start, stop) for start, stop in pairwise([*starts, None])]


def group_separately(columns: dict[str, Column]) -> list[ColumnGroup]:
    """Return a group without a heading for each of `columns`, so that a panel may end after any of them."""
    return [("", {heading: column}) for heading, column in columns.items()]


def format_latex_cell(text: str) -> str:
    """Return the LaTeX source of a cell. A long `text` is broken into lines."""
    lines = list(map(escape_latex, _wrap_cell(text)))
    if len(lines) == 1:
        return lines[0]
    return r"\begin{tabular}[t]{@{}l@{}}" + r"\\".join(lines) + r"\end{tabular}"


def _wrap_cell(text: str) -> list[str]:
    return [text] if len(text) <= MAX_CELL_LENGTH else textwrap.wrap(text, MAX_CELL_LENGTH)


def _align_plus_minus(column: Column) -> Column:
    lengths = [len(text.partition("±")[2]) for text in column]
    max_length = max(lengths, default=0)
    return [
        text + FIGURE_SPACE * (max_length - length) if length else text
        for text, length in zip(column, lengths, strict=True)
    ]


def _measure_groups(groups: Iterable[ColumnGroup]) -> float:
    def measure_texts(texts: Iterable[str]) -> float:
        return COLUMN_GAP + max(
            sum(CHARACTER_WIDTHS.get(character, LETTER_WIDTH) for character in line)
            for text in texts
            for line in _wrap_cell(text)
        )

    return sum(
        max(
            measure_texts([heading]),
            sum(measure_texts([name, *_align_plus_minus(column)]) for name, column in columns.items()),
        )
        for heading, columns in groups
    )
