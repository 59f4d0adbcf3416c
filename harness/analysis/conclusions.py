"""Sentences on how the fit time of each case scaled, with confidence intervals."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import isnan

from harness.analysis.remarks import Remark
from harness.analysis.series import Point, Series, Timer
from harness.formatting import format_count, format_percent, format_ratio, format_seconds
from harness.stats.intervals import Estimate, estimate_mean, estimate_paired_ratio, select_shared_runs
from harness.stats.sample import CONFIDENCE_LEVEL, get_bonferroni_level


def describe_scaling(all_series: Sequence[Series]) -> list[Remark]:
    """For each case, describe each engine's speed-up, steps and serial fraction, and the break-even size."""
    remarks = []
    for case in dict.fromkeys(series.case for series in all_series):
        case_series = [series for series in all_series if series.case == case]
        for series in case_series:
            texts = [
                ("scaling", _describe_speedup(series) + _describe_work(series)),
                *_describe_steps(series),
                *_describe_amdahl(series),
            ]
            remarks += [Remark(case, kind, f"{series.engine_name}: {text}") for kind, text in texts]
        if break_even := _describe_break_even(case_series):
            remarks.append(Remark(case, "break-even", break_even))
    return remarks


def _describe_speedup(series: Series) -> str:
    if not series.measured_points:
        return "no run has succeeded."
    base = series.base
    largest = series.measured_points[-1]
    speedup = series.estimate_speedup(largest, "fit")
    if largest is base or not speedup.value > 0:
        mean = estimate_mean(largest.samples["fit"])
        interval = format_interval(mean, lambda bound: format_seconds(max(0, bound)))
        text = f"the mean fit time is {format_seconds(mean.value)} on {largest.cell.size_name} ({interval})."
        if largest is not base:
            text += f" No speed-up is available: none of these runs succeeded on {base.cell.size_name}."
        return text
    size_ratio = series.get_size_ratio(largest)
    efficiency = speedup.apply_monotonic(lambda value: value / size_ratio)
    if series.is_weak_scaling:
        return (
            f"with {size_ratio:g} times the data, the fit on {largest.cell.size_name} takes "
            f"{_format_means(largest, base, suffix=f' on {base.cell.size_name}')}: an efficiency of "
            f"{format_percent(efficiency.value)} ({format_interval(efficiency, format_percent)})."
            f"{_format_shared_cores(largest)}"
        )
    return (
        f"the fit on {largest.cell.size_name} is {format_ratio(speedup.value)} times as fast as on "
        f"{base.cell.size_name} ({format_interval(speedup)}): {_format_means(largest, base)}, "
        f"an efficiency of {format_percent(efficiency.value)}.{_format_shared_cores(largest)}"
    )


def _describe_work(series: Series) -> str:
    """Return a sentence on a script's time without Spark's start-up, or "" for any other engine."""
    points = [point for point in series.points if point.samples["work"]]
    if not points:
        return ""
    largest = points[-1]
    speedup = series.estimate_speedup(largest, "work")
    prefix = " Without Spark's start-up and shutdown, the script"
    if largest is series.base or not speedup.value > 0:
        return f"{prefix} takes {format_seconds(largest.samples['work'].mean)} on {largest.cell.size_name}."
    return (
        f"{prefix} is {format_ratio(speedup.value)} times as fast on {largest.cell.size_name} "
        f"({format_interval(speedup)}): {_format_means(largest, series.base, timer='work')}."
    )


def _describe_steps(series: Series) -> Iterator[tuple[str, str]]:
    """Yield the kind and the text for each step between adjacent sizes that has no significant speed-up."""
    steps = list(pairwise(series.measured_points))
    corrected_level = get_bonferroni_level(len(steps))
    # In weak scaling the work grows with the size, so throughput is compared, not time.
    measure = "the throughput" if series.is_weak_scaling else "as fast"
    quantity = "throughput" if series.is_weak_scaling else "fit time"
    for smaller, larger in steps:
        speedup = series.estimate_speedup(larger, "fit", smaller)
        if not speedup.has_interval or speedup.low > 1:
            continue
        step = f"going from {smaller.cell.size} to {larger.cell.size_name}"
        details = (
            f"({format_ratio(speedup.value)} times {measure}, {format_interval(speedup)})."
            f"{_format_shared_cores(larger)}"
        )
        if series.estimate_speedup(larger, "fit", smaller, corrected_level).high < 1:
            yield "slower", f"{step} made the fit slower {details}"
        elif speedup.high < 1:  # not significant after the correction for the number of steps
            yield "no-gain", f"{step} gave no speed-up, and may have made the fit slower {details}"
        elif speedup.high < larger.cell.slots / smaller.cell.slots:
            yield "no-difference", f"{step} made no measurable difference to the {quantity} {details}"
        else:  # the interval contains both 1 and the ideal speed-up
            yield "too-few-runs", f"too few runs to say whether {step} gives a speed-up {details}"


def _describe_amdahl(series: Series) -> Iterator[tuple[str, str]]:
    fit = series.fit_amdahl("fit")
    if not fit:
        return
    if fit.is_adequate:
        fraction = fit.serial_fraction
        text = (
            f"Amdahl's law fits these sizes with a serial fraction of {fraction.value:.3f} "
            f"({format_interval(fraction, '{:.3f}'.format)}). For larger sizes, use `bench forecast`."
        )
    else:
        text = "Amdahl's law does not fit these times."
    yield "amdahl", text + _format_shared_cores(*series.measured_points)


def _describe_break_even(case_series: Sequence[Series]) -> str | None:
    """Name the smallest cluster that is significantly faster than every single-worker cell of a case."""
    points = [
        point for series in case_series if not series.is_weak_scaling for point in series.measured_points
    ]
    baselines = [point for point in points if not point.cell.on_cluster]
    clusters = [point for point in points if point.cell.on_cluster]
    if not (baselines and clusters):
        return None
    clusters.sort(key=lambda point: (point.cell.nodes, point.samples["fit"].mean))
    corrected_level = get_bonferroni_level(len(clusters))
    unmeasured_count = sum(len(series.points) for series in case_series) - len(points)
    exclusions = ""
    if unmeasured_count:
        exclusions = f" This excludes {format_count(unmeasured_count, 'cell')} without a counted run."

    for point in clusters:
        if all(_estimate_speedup(point, baseline, corrected_level).low > 1 for baseline in baselines):
            best = _find_best_baseline(point, baselines)
            speedup = _estimate_speedup(point, best)
            return (
                f"The smallest cluster that is significantly faster than {_format_baseline(best)} is "
                f"{_format_cluster(point)}: {format_ratio(speedup.value)} times as fast "
                f"({format_interval(speedup)}), {_format_means(point, best)}."
                f"{_format_shared_cores(point)}{exclusions}"
            )

    def rank_cluster(point: Point) -> tuple[bool, float]:
        ratio = _estimate_speedup(point, _find_best_baseline(point, baselines)).value
        return isnan(ratio), -ratio

    fastest = min(clusters, key=rank_cluster)
    best = _find_best_baseline(fastest, baselines)
    details = (
        f"The fastest is {_format_cluster(fastest)}: {_format_means(fastest, best)}."
        f"{_format_shared_cores(*clusters)}{exclusions}"
    )
    are_all_slower = all(
        any(_estimate_speedup(point, baseline, corrected_level).high < 1 for baseline in baselines)
        for point in clusters
    )
    if are_all_slower:
        largest_size = format_count(clusters[-1].cell.nodes, "node")
        return f"No cluster of up to {largest_size} is faster than {_format_baseline(best)}. {details}"
    return f"Too few runs to say whether any cluster is faster than {_format_baseline(best)}. {details}"


def _estimate_speedup(point: Point, baseline: Point, level: float = CONFIDENCE_LEVEL) -> Estimate:
    return estimate_paired_ratio(baseline.samples["fit"], point.samples["fit"], level)


def _find_best_baseline(point: Point, baselines: Sequence[Point]) -> Point:
    """Rank by the paired ratio to `point`, since means over different runs measure different work."""

    def rank_baseline(baseline: Point) -> tuple[bool, float]:
        ratio = _estimate_speedup(point, baseline).value
        return isnan(ratio), ratio

    return min(baselines, key=rank_baseline)


def format_interval(estimate: Estimate, format_bound: Callable[[float], str] = format_ratio) -> str:
    """Describe the interval of `estimate`, or say that it has none."""
    if not estimate.has_interval:
        return "one round, so no interval"
    return f"95% interval {format_bound(estimate.low)} to {format_bound(estimate.high)}"


def _format_means(point: Point, reference: Point, suffix: str = "", timer: Timer = "fit") -> str:
    """Format the two mean times whose ratio is the speed-up: over the shared runs, if there are any."""
    samples = [point.samples[timer], reference.samples[timer]]
    shared_samples = select_shared_runs(samples)
    shared_count = len(shared_samples[0])
    means = [format_seconds(sample.mean) for sample in (shared_samples if shared_count else samples)]
    text = " against ".join(means) + suffix
    if 0 < shared_count < max(map(len, samples)):
        text += f" in the {format_count(shared_count, 'run')} that both have"
    return text


def _format_shared_cores(*points: Point) -> str:
    node_counts = [point.cell.nodes for point in points if point.cell.shared_cores]
    if not node_counts:
        return ""
    if len(points) == 1:
        return " Those nodes share cores."
    return f" At sizes of {min(node_counts)} and above, nodes share cores."


def _format_baseline(point: Point) -> str:
    return f"the best single-worker result ({point.engine_name} on {point.cell.size_name})"


def _format_cluster(point: Point) -> str:
    return f"{point.cell.size_name} of {point.engine_name}"
