"""The style of the figures, and their export as PDF and PNG."""

from contextlib import AbstractContextManager
from io import BytesIO

from matplotlib import style
from matplotlib.figure import Figure

STYLE = {
    # This font ships with matplotlib, suits a paper, and is embedded much faster than the default font.
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 9,
    **dict.fromkeys(["axes.titlesize", "legend.fontsize", "xtick.labelsize", "ytick.labelsize"], 8),
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "errorbar.capsize": 2,
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1.2,
    "figure.dpi": 300,
}


def apply_style() -> AbstractContextManager[None]:
    """Return a context in which STYLE applies, regardless of the user's matplotlibrc."""
    return style.context(["default", STYLE])


def export_figure(figure: Figure) -> dict[str, bytes]:
    """Return the PNG and the PDF of `figure`, by file suffix. The bytes are reproducible."""
    if layout := figure.get_layout_engine():  # computed once for both formats
        layout.execute(figure)
        figure.set_layout_engine(None)
    png = BytesIO()
    pdf = BytesIO()
    figure.savefig(png, format="png")
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}
