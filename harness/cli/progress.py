"""The display of a job's progress and remaining time, on stderr."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Self

from rich.console import Console, ConsoleOptions, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from harness.api.progress import ProgressTracker
from harness.cli.escaping import EscapingStream, escape_controls
from harness.results.journal import Attempt
from harness.schedule import RunBatch


class _ProgressConsole(Console):
    """A rich console on stderr that escapes the text it renders, and that tolerates a closed pipe."""

    def __init__(self) -> None:
        # An `EscapingStream` would also escape rich's own control codes.
        stream = sys.stderr.raw_stream if isinstance(sys.stderr, EscapingStream) else sys.stderr
        super().__init__(file=stream, stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(escape_controls(segment.text), segment.style)

    def print(self, *objects: Any, **options: Any) -> None:
        with suppress(OSError):  # a long sweep must not fail because its progress has no reader
            super().print(*objects, **options)

    def on_broken_pipe(self) -> None:
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())  # or the flush at exit would fail


class ProgressDisplay(ProgressTracker):
    """Prints a line for each finished batch and each bad attempt. In a terminal, it also draws a bar."""

    def __init__(
        self,
        batches: Sequence[RunBatch] = (),
        previous_attempts: Iterable[Attempt] = (),
        precision: float | None = None,
    ) -> None:
        super().__init__(batches, previous_attempts, precision)
        self._console = _ProgressConsole()
        # Only once a second: on one machine, drawing takes CPU time from the workers.
        self._live = Live(
            console=self._console, get_renderable=self._render_bar, refresh_per_second=1, transient=True
        )

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show_line(self, line: str, *, color: str | None = None) -> None:
        self._console.print(line, style=color)

    def _render_bar(self) -> Table:
        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(self.total_count, self.finished_count, width=16)
        row.add_row(bar, Text(self.format_status()), Text(self.activity))
        return row
