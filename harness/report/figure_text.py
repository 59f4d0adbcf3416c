"""A figure's text: escaping users' names, and laying out the legend and the notes below the axes."""

import textwrap
from collections.abc import Sequence

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator

from harness.report.escaping import escape_unprintable

NOTE_FONT_SIZE = 7.5
CHARACTER_WIDTH_EM = 0.47
LINE_HEIGHT_EM = 1.2
MARGIN_INCHES = 0.05
POINTS_PER_INCH = 72


class FooterLayout(ConstrainedLayoutEngine):
    """A constrained layout above the legend and the notes. It adapts when the figure is restyled."""

    def __init__(self, notes: Text) -> None:
        super().__init__()
        self._notes = notes

    def measure_footer(self, figure: Figure) -> tuple[float, float]:
        """Return the height of the notes and that of the legend, in inches."""
        line_count = len(self._notes.get_text().splitlines()) if self._notes in figure.texts else 0
        line_height = float(self._notes.get_fontsize()) * LINE_HEIGHT_EM / POINTS_PER_INCH
        legend_pixels = sum(legend.get_window_extent().height for legend in figure.legends)
        return line_count * line_height + MARGIN_INCHES, legend_pixels / figure.dpi

    def execute(self, fig: Figure) -> None:
        width, height = fig.get_size_inches()
        notes_height, legend_height = self.measure_footer(fig)
        self._notes.set_position((MARGIN_INCHES / width, MARGIN_INCHES / 2 / height))
        for legend in fig.legends:
            legend.set_bbox_to_anchor((0, notes_height / height, 1, 1 - notes_height / height))
        bottom = (notes_height + legend_height) / height
        self.set(rect=(0, bottom, 1, 1 - bottom))
        # The slack around an image with a fixed aspect ratio would hide how much space its labels need.
        aspects = {axes: axes.get_aspect() for axes in fig.axes if axes.images}
        for axes in aspects:
            axes.set_aspect("auto")
        super().execute(fig)
        for axes, aspect in aspects.items():
            axes.set_aspect(aspect)


def add_footer(figure: Figure, notes: Sequence[str]) -> None:
    """Add `notes` to `figure`, escape all of its text, and enlarge it for the legend and the notes."""
    FigureCanvasAgg(figure)
    line_length = int(figure.get_figwidth() * POINTS_PER_INCH / NOTE_FONT_SIZE / CHARACTER_WIDTH_EM)
    lines = [
        line
        for note in notes
        for line in textwrap.wrap(_escape_missing_glyphs(note), line_length, break_on_hyphens=False)
    ]
    text = figure.text(
        0, 0, "\n".join(lines), size=NOTE_FONT_SIZE, va="bottom", linespacing=LINE_HEIGHT_EM, gid="notes"
    )
    _escape_figure(figure)
    layout = FooterLayout(text)
    figure.set_figheight(figure.get_figheight() + sum(layout.measure_footer(figure)))
    figure.set_layout_engine(layout)


def _escape_figure(figure: Figure) -> None:
    """Disabling `text.parse_math` instead would break the tick labels of a user's logarithmic axis."""
    for text in figure.findobj(Text):
        text.set_text(_escape_text(text.get_text()))
        if "\n" in text.get_text():  # the font's own line spacing is too wide
            text.set_linespacing(LINE_HEIGHT_EM)
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_locator(), FixedLocator):  # its formatter may hold names
                labels = [label.get_text() for label in axis.get_majorticklabels()]
                escaped_labels = list(map(_escape_text, labels))
                if escaped_labels != labels:
                    axis.set_ticklabels(escaped_labels)


def _escape_text(text: str) -> str:
    return "\n".join(map(_escape_missing_glyphs, text.split("\n"))).replace("$", r"\$")


def _escape_missing_glyphs(text: str) -> str:
    font = get_font(findfont(FontProperties()))
    return escape_unprintable(text, lambda character: font.get_char_index(ord(character)))
