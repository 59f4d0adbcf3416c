"""The report's plot of the cluster's overhead."""

from workloads.plotting import COLOURS, Plot, PlotInput, PlotSet, add_legend, create_axes, set_integer_ticks

MAX_LABELLED_BARS = 6


def draw_overhead(results: PlotInput) -> Plot:
    """Draw the mean fit time at each size as a stacked bar of sleep time and overhead."""
    cells = results.cells
    nodes = cells["nodes"]
    measured_s = cells["fit_mean"]
    ideal_s = cells["ideal_fit_s_mean"]
    overhead_s = measured_s - ideal_s
    figure, axes = create_axes("Size (nodes)", "Mean fit time (s)")
    ideal_bars = axes.bar(nodes, ideal_s, 0.6, color=COLOURS[5])
    # No outline, which would cover a thin bar.
    overhead_bars = axes.bar(
        nodes, overhead_s, 0.6, ideal_s, color=COLOURS[1], hatch="////", ec="white", lw=0
    )
    axes.vlines(nodes, cells["fit_ci_low"], cells["fit_ci_high"], color="black")
    if len(cells) <= MAX_LABELLED_BARS:
        axes.bar_label(overhead_bars, [f"{seconds:+.3f} s" for seconds in overhead_s], padding=4)
    axes.set(xlim=(nodes.min() - 0.7, nodes.max() + 0.7), ylim=(0, 1.15 * measured_s.max()))
    set_integer_ticks(axes, list(nodes))
    add_legend(figure, {"ideal: time asleep": ideal_bars[0], "overhead": overhead_bars[0]})
    caption = "The measured mean, with its 95% interval, is the time asleep plus the cluster's overhead."
    return Plot("overhead", caption, figure)


PLOT_SET = PlotSet({"overhead": draw_overhead}, lambda results: {"ideal_fit_s": "Ideal fit (s)"})
