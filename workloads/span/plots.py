"""The report's plot and listing for the span workload."""

from workloads.plotting import COLOURS, Plot, PlotInput, PlotSet, create_image_panels

MAX_MARKED_PIXELS = 10


def draw_span_map(results: PlotInput) -> Plot:
    """Draw each pixel's span as an image, with the top pixels circled and numbered."""
    span = results.load_array("span.npy")
    top = results.load_table("top_pixels.csv").head(MAX_MARKED_PIXELS)
    figure, [axes] = create_image_panels([""], span.shape, 1, colorbar_count=1)
    image = axes.imshow(span, "gray", interpolation_stage="data")
    figure.colorbar(image, label="Span (the data's units)", location="bottom", aspect=35)
    box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0}
    axes.plot(top["column"], top["row"], "o", ms=7, mfc="none", mec=COLOURS[1], mew=1.2, clip_on=False)
    entries = []
    for rank, (row, column, value) in enumerate(top.itertuples(index=False), 1):
        axes.annotate(
            str(rank), (column, row), (-7, -9), textcoords="offset points", ha="center", size=8, bbox=box
        )
        value_text = str(value) if isinstance(value, int) else f"{value:.6g}"
        entries.append(f"{rank}. ({row}, {column}): {value_text}")
    caption = f"Each pixel's maximum minus its minimum. The widest, by row and column: {'; '.join(entries)}."
    return Plot("span and the top pixels", caption, figure)


PLOT_SET = PlotSet(
    plots={"span_map": draw_span_map},
    select_scores=lambda results: {"max_span": "Largest span"},
    listings={"top_pixels.csv": "the widest pixels, with rows and columns counted from 0."},
)
