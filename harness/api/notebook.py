"""Detecting Jupyter, and its rich output. IPython is not a dependency: only a running kernel imports it."""

import sys
from collections.abc import Container, Iterable, Sequence
from html import escape
from typing import Any


def get_notebook_shell() -> Any:
    """Return IPython's shell if this process is a Jupyter kernel, and otherwise None."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return shell if hasattr(shell, "kernel") else None


def enable_figure_display() -> None:
    """Let Jupyter display a Figure as an image. By default it does so only once pyplot has drawn one."""
    if shell := get_notebook_shell():
        from IPython.core.pylabtools import select_figure_formats
        from matplotlib.figure import Figure

        if not any(Figure in formatter for formatter in shell.display_formatter.formatters.values()):
            select_figure_formats(shell, {"retina"})


class NotebookProgressBar:
    """One output of the current cell, which is updated in place. It needs no widget extension."""

    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def draw(self, finished_count: int, total_count: int, status: str) -> None:
        """Replace the bar and the text beside it."""
        html = f'<progress value="{finished_count}" max="{total_count}"></progress> {escape_html(status)}'
        self._handle.update({"text/html": html, "text/plain": status}, raw=True)


def format_html_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], text_headers: Container[str], notes: Iterable[str]
) -> str:
    """Return a table with `notes` under it. The columns that are not in `text_headers` are right-aligned."""
    alignments = ["left" if header in text_headers else "right" for header in headers]

    def format_row(tag: str, cells: Sequence[str]) -> str:
        elements = (
            f'<{tag} style="text-align: {alignment}">{escape_html(cell)}</{tag}>'
            for cell, alignment in zip(cells, alignments, strict=True)
        )
        return f"<tr>{''.join(elements)}</tr>"

    body = "\n".join(format_row("td", row) for row in rows)
    table = f"<table>\n<thead>{format_row('th', headers)}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"
    return f"{table}\n<p>{'<br>'.join(map(escape_html, notes))}</p>"


def escape_html(text: str) -> str:
    """Return markup that shows `text` literally. Jupyter would typeset text between dollar signs as TeX."""
    return escape(text).replace("$", "<span>$</span>")
