"""`reduce` against scikit-learn. The tuned answers must pass the check and match the peer's accuracy."""

import numpy as np

from tests.speed.engine_comparison import CORE_COUNT, compare_engines, prepare_array, prepare_named_dataset
from tests.workloads.engine_driver import WorkloadCase, load_items
from workloads.reduce.classify import split_train_test
from workloads.reduce.methods.lle import _find_pinned_items

TARGET_SPEEDUPS = {"pca": 2, "isomap": 20, "lle": 10, "eigenmaps": 2}
MAX_ACCURACY_LOSS = 0.01


def run_benchmarks():
    pines = prepare_named_dataset("indian-pines", "rows", labelled_only=True)
    for method, target in TARGET_SPEEDUPS.items():
        yield from _compare_method("labelled Indian Pines", pines, method, target)
    for method in ("pca", "lle", "eigenmaps"):
        yield from _compare_method(
            "labelled Indian Pines", pines, method, TARGET_SPEEDUPS[method], core_count=1
        )
    for name, data, params in _generate_inputs(pines):
        for method in TARGET_SPEEDUPS:
            yield from _compare_method(name, data, method, 1, **params)
    large_scene = prepare_named_dataset("synthetic-scene", "rows")
    yield from _compare_method("synthetic 400,000 x 200", large_scene, "pca", 1)


def _generate_inputs(pines):
    """Yield (name, data, params). The inputs are small, because the peer's Isomap is quadratic."""
    pixels = load_items(pines)[::4]
    labels = pines.labels()[::4]
    yield "2,563 x 200", prepare_array(pixels, labels), {"metric": "sam", "neighbors": 30, "dimensions": 30}
    band_subset = (pixels[:, ::8] / 1e4).astype(np.float32)
    yield "2,563 x 25 float32", prepare_array(band_subset, labels), {"neighbors": 8, "dimensions": 3}
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 1000, (1500, 600)).astype(np.int16)
    yield "1,500 x 600 int16 noise", prepare_array(noise, rng.integers(0, 100, 1500)), {}


def _compare_method(name, data, method, target, core_count=CORE_COUNT, **params):
    case = WorkloadCase("reduce", data, method=method, **params)
    labels = data.labels()
    _, test_indices = split_train_test(data, labels, 0)

    def compare_answers(answer, peer_answer):
        case.check(answer)
        accuracy = np.mean(answer["classes"] == labels[test_indices])
        peer_accuracy = np.mean(peer_answer["classes"] == labels[test_indices])
        note = f"1-NN accuracy {accuracy:.3f} against {peer_accuracy:.3f}"
        if method == "lle" and target != TARGET_SPEEDUPS["lle"]:
            component_count = len(_find_pinned_items(answer["neighbours"]))
            if component_count > case.params.dimensions + 1:
                return (
                    True,
                    f"{note}, by chance: the axes are not unique with {component_count} closed components",
                )
        return accuracy >= peer_accuracy - MAX_ACCURACY_LOSS, note

    settings = [f"{key}={value}" for key, value in params.items()]
    if core_count < CORE_COUNT:
        settings.append("one core")
    benchmark = ", ".join([f"{method} of {name}", *settings])
    return compare_engines(
        benchmark, case, "scikit-learn", compare_answers, fit_target=target, core_count=core_count
    )
