"""The registry and each workload's declarations agree with the source tree."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest

import workloads
from workloads.plotting import find_plot_set
from workloads.registry import WORKLOAD_NAMES, find_dependencies, find_workload, get_package_name

ROOT = Path(workloads.__file__).parent
NAMES_BY_PACKAGE = {get_package_name(name): name for name in WORKLOAD_NAMES}

# They are part of the saved figures' file names, which users' papers refer to.
PLOT_NAMES = {
    "calibrate": ["overhead"],
    "kmeans": ["confusion_matrix", "cluster_map"],
    "lsh": ["bucket_sizes", "bucket_means"],
    "reduce": ["embedded_classes", "axis_maps", "class_accuracy"],
    "span": ["span_map"],
    "spark-submit": ["class_map", "outputs"],
    "spectral": ["bucket_sizes", "cluster_means", "confusion_matrix"],
    "svd-denoise": ["mean_images", "error_by_rank"],
    "custom.py": ["class_map", "outputs"],
}


def find_imported_workloads(package_name):
    modules = set()
    for path in (ROOT / package_name).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.update(f"{node.module}.{alias.name}" for alias in node.names)
    packages = {module.split(".")[1] for module in modules if module.startswith("workloads.")}
    return {NAMES_BY_PACKAGE[package] for package in packages & NAMES_BY_PACKAGE.keys()}


def test_registry_lists_every_package_that_defines_a_workload():
    packages = [path.parent.name for path in ROOT.glob("*/__init__.py")]
    defining = {name for name in packages if hasattr(import_module(f"workloads.{name}"), "WORKLOAD")}
    assert defining == NAMES_BY_PACKAGE.keys()


@pytest.mark.parametrize("name", WORKLOAD_NAMES)
def test_depends_on_lists_the_imported_workloads(name):
    assert set(find_workload(name).depends_on) == find_imported_workloads(get_package_name(name)) - {name}


@pytest.mark.parametrize("package_name", ["common", "custom", "data", "parallel"])
def test_shared_packages_import_no_workload(package_name):
    assert not find_imported_workloads(package_name)


def test_dependencies_include_the_workloads_themselves():
    assert find_dependencies(["lsh", "calibrate"]) == {"lsh", "span", "calibrate"}


@pytest.mark.parametrize("name", WORKLOAD_NAMES)
def test_uses_partitions_is_set_on_the_engines_that_read_them(name):
    for spec in find_workload(name).engines.values():
        source = Path(import_module(spec.target.partition(":")[0]).__file__).read_text("utf-8")
        assert spec.uses_partitions == bool(re.search(r"cached_vectors\(|\.partitions\(\)", source))


@pytest.mark.parametrize("name", [*WORKLOAD_NAMES, "custom.py"])
def test_plot_names_are_stable(name):
    assert list(find_plot_set(name).plots) == PLOT_NAMES[name]
