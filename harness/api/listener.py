"""What the Python functions show while they work: nothing, lines on stderr, or lines and a bar in Jupyter."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.api.messages import reword_flags
from harness.api.notebook import NotebookProgressBar, get_notebook_shell
from harness.api.progress import ProgressTracker
from harness.execution.listener import ProgressListener, SweepListener
from harness.report.escaping import escape_unprintable
from harness.results.directory import ResultDirectory
from harness.results.journal import Attempt
from harness.schedule import RunBatch

REDRAW_INTERVAL_S = 1  # on one machine, drawing takes CPU time from the workers


class CallListener(SweepListener):
    """The listener of one call. With `progress=None`, it shows something only in Jupyter."""

    def __init__(self, progress: bool | None) -> None:
        self._is_notebook = get_notebook_shell() is not None
        self.is_visible = self._is_notebook if progress is None else progress
        self.messages: list[str] = []
        self.directory: Path | None = None  # of the result set, once the work on it has ended

    @contextmanager
    def track_progress(
        self, batches: Sequence[RunBatch], previous_attempts: Sequence[Attempt], precision: float | None
    ) -> Iterator[ProgressListener]:
        tracker_class = _NotebookProgress if self.is_visible and self._is_notebook else _LineProgress
        tracker = tracker_class(self.on_message, batches, previous_attempts, precision)
        try:
            yield tracker
        finally:
            tracker.close()

    def on_message(self, message: str) -> None:
        self.messages.append(message)
        if self.is_visible:
            # Jupyter shows stderr as an error.
            stream = sys.stdout if self._is_notebook else sys.stderr
            text = "\n".join(map(escape_unprintable, reword_flags(message).splitlines()))
            with suppress(OSError, ValueError):  # a closed stream must not prevent a teardown
                print(text, file=stream, flush=True)

    def on_exit(self, results: ResultDirectory, error: BaseException | None) -> None:
        self.directory = results.path.absolute()


class _LineProgress(ProgressTracker):
    def __init__(
        self,
        log: Callable[[str], None],
        batches: Sequence[RunBatch],
        previous_attempts: Sequence[Attempt],
        precision: float | None,
    ) -> None:
        super().__init__(batches, previous_attempts, precision)
        self._log = log

    def show_line(self, line: str, *, color: str | None = None) -> None:
        self._log(line)

    def close(self) -> None:
        """The job has ended."""


class _NotebookProgress(_LineProgress):
    """The bar replaces the lines of routine progress. Problems and notes are still printed."""

    _bar: NotebookProgressBar | None = None
    _drawn_at = 0.0

    def show_line(self, line: str, *, color: str | None = None) -> None:
        if color or line.startswith("note:"):
            self._log(line)
        self._draw_status()

    def on_attempt(self, attempt: Attempt) -> None:
        super().on_attempt(attempt)
        if time.monotonic() > self._drawn_at + REDRAW_INTERVAL_S:
            self._draw_status()

    def close(self) -> None:
        self._draw_bar(f"{self.finished_count}/{self.total_count} runs")

    def _draw_status(self) -> None:
        self._draw_bar(f"{self.format_status()}. {self.activity}")

    def _draw_bar(self, status: str) -> None:
        self._bar = self._bar or NotebookProgressBar()
        self._bar.draw(self.finished_count, self.total_count, status)
        self._drawn_at = time.monotonic()
