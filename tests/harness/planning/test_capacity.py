"""Capacity checks. An image is 1 MB by default, and a node takes 400 MB before it holds any."""

import re
import subprocess
import sys
import tracemalloc
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness.planning.capacity import estimate_scratch_mb, validate_capacity
from harness.planning.request import RunOptions, build_request
from infra.cluster import Capacity, MachineResources
from tests.harness.planning.capacity_helpers import (
    LAPTOP,
    STANDARD,
    UNLIMITED,
    format_images,
    get_capacity_error,
    make_case,
    make_request,
    plan_without_limits,
)
from tests.workloads.engine_driver import WorkloadCase
from workloads.contract import EngineSpec
from workloads.data.prepare import prepare_dataset
from workloads.data.sources import open_source
from workloads.errors import InputError
from workloads.kmeans.tuned import TunedKMeans
from workloads.parallel.threads import ThreadTeam
from workloads.requirements import CellSize, compute_stored_bytes

ENGINES = ["spark-reference", "spark-tuned", "reference", "tuned"]


def make_resident_case(count, engine, name=None):
    """A case that keeps its images in memory, with one bucket."""
    return make_case("lsh", format_images(count), engine, name=name, bits=0)


@pytest.mark.parametrize("capacity", [STANDARD, LAPTOP])
@pytest.mark.parametrize("plan", ["quick", "scaling"])
def test_builtin_plans_fit_the_standard_cluster_and_a_laptop(plan, capacity):
    cases, cells = plan_without_limits(
        build_request(RunOptions(plan, nodes="1-4", cores="1,2", engines=ENGINES)), capacity
    )
    assert len(cells) == 3 * (4 + 4 + 2 + 2)
    validate_capacity(cases, cells, capacity)


def test_an_error_names_the_cell_the_sizes_and_the_remedy():
    assert get_capacity_error(STANDARD, make_resident_case(9000, "spark-tuned")) == (
        "lsh, spark-tuned, 1 node: it needs at least 9,440 MB of memory on each worker, which has 4,096 MB. "
        "It fits with --nodes 3-4. Or use a larger `flavor`, or less data."
    )


def test_a_workers_memory_limit_is_exact():
    """Each of two cores also holds an image and a sum, of 8 MB each, and the heap a result."""
    assert get_capacity_error(STANDARD, make_resident_case(4096 - 400 - 40, "spark-tuned")) is None
    assert "4,097 MB" in get_capacity_error(STANDARD, make_resident_case(4097 - 400 - 40, "spark-tuned"))


@pytest.mark.parametrize(
    ("count", "nodes", "advice"),
    [
        (5000, "1,2,4", "It fits with --nodes 2,4."),
        (9000, "1,2", "It fits with --nodes 3-4."),
        (20_000, "1-4", "It fits a cluster of 6 such workers, with --nodes 6."),
    ],
)
def test_suggestions_prefer_planned_sizes_then_the_cluster_then_more_workers(count, nodes, advice):
    assert advice in get_capacity_error(STANDARD, make_resident_case(count, "spark-tuned"), nodes=nodes)


def test_a_suggestion_fits_every_case():
    small, large = (make_resident_case(n, "spark-tuned", name=f"n{n}") for n in (5000, 12_000))
    assert re.match(r"n5000, .* --nodes 4\.", get_capacity_error(STANDARD, small, large))


def test_one_worker_engines_are_checked_against_the_baseline():
    case = make_resident_case(9000, "tuned")
    assert get_capacity_error(STANDARD, case).endswith(
        "9,425 MB of memory on the baseline worker, which has 4,096 MB. "
        "Use a larger `baseline`, or less data."
    )
    assert get_capacity_error(replace(STANDARD, baseline=MachineResources(9425)), case) is None


def test_fewer_cores_are_suggested_if_memory_per_core_is_the_limit():
    """A core has 4 sums and 5 more images for its SVD, of 128 MB each."""
    small = replace(STANDARD, baseline=MachineResources(2048))
    message = get_capacity_error(
        small, make_case("svd-denoise", format_images(4, 4096), "reference"), cores="1,2"
    )
    assert re.search(r"2 cores: .* 2,704 MB .* It fits with --cores 1\.", message)


def test_scikit_learn_needs_a_copy_of_the_rows_and_one_more_to_scale_tol():
    """2**22 pixels of 200 bands are 3,200 MB in float32."""
    scene = "synthetic-scene:rows=2048,columns=2048"
    assert get_capacity_error(STANDARD, make_case("kmeans", scene, "reference", tol=0)) is None
    assert "6,800 MB" in get_capacity_error(STANDARD, make_case("kmeans", scene, "reference"))


def test_the_papers_large_scene_fits_one_worker():
    """2,946 rows of 200 bands are as many bytes as its 2,678 of 220."""
    scene = "synthetic-scene:rows=2946,columns=614"
    paper = make_case("kmeans", scene, "spark-tuned", "tuned", k=58, restarts=10)
    assert get_capacity_error(STANDARD, paper, nodes="1", cores="2") is None


def test_the_master_must_hold_every_partitions_result():
    """Nodes 1-4 take 24 partitions, each with 4 sums of 128 MB. Two or three nodes alone take 4 or 6."""
    message = get_capacity_error(
        STANDARD, make_case("svd-denoise", format_images(100, 4096), "spark-reference")
    )
    assert "12,688 MB of memory on the master" in message
    assert "It fits with --nodes 3." in message


def test_the_master_must_hold_the_judge():
    """28 bytes for each of 2**28 rows, and the centres."""
    capacity = replace(STANDARD, worker=UNLIMITED, master=MachineResources(4096), baseline=UNLIMITED)
    message = get_capacity_error(
        capacity, make_case("kmeans", "synthetic-scene:rows=16384,columns=16384", "spark-tuned")
    )
    assert "7,569 MB of memory on the master" in message


def test_on_one_machine_all_nodes_share_the_memory():
    """The driver and each node take 400 MB, a node's result 8, and the judge just over 20 such images."""
    message = get_capacity_error(LAPTOP, make_resident_case(6700, "spark-tuned"))
    assert re.search(r"3 nodes: .* 8,485 MB of memory on this machine.* --nodes 1-2\.", message)


def test_mllib_may_spill_its_cache_up_to_the_disk_size():
    """A heap of 2,048 MB caches 1,048.8. The disk has the rest, the blocks and the system's 4,096."""
    assert get_capacity_error(STANDARD, make_case("span", format_images(18_956), "spark-reference")) is None
    message = get_capacity_error(STANDARD, make_case("span", format_images(18_957), "spark-reference"))
    assert re.search(r"40,962 MB of disk on each worker, which has 40,960 MB.* --nodes 2-4\.", message)
    unknown = replace(STANDARD, worker=MachineResources(4096))
    assert get_capacity_error(unknown, make_case("span", format_images(18_957), "spark-reference")) is None


def test_what_cannot_spill_must_fit_the_heap():
    """Four cores, each with five vectors of 128 MB."""
    capacity = replace(STANDARD, cores_per_node=4)
    message = get_capacity_error(capacity, make_case("span", format_images(16, 4096), "spark-reference"))
    assert "2,560 MB of Java heap on each executor, which has 2,048 MB" in message


def test_every_host_stores_each_view_of_the_data_once():
    capacity = replace(STANDARD, worker=UNLIMITED, baseline=UNLIMITED)
    workloads = ("span", "svd-denoise", "kmeans")
    span, denoise, kmeans = (make_case(name, format_images(20_000), "spark-tuned") for name in workloads)
    assert get_capacity_error(capacity, span, denoise) is None
    assert "44,096 MB of disk on the master, which has 40,960 MB" in get_capacity_error(
        capacity, span, kmeans
    )


def test_an_engine_without_declared_requirements_needs_its_shard_of_the_data():
    [span], cells = plan_without_limits(
        make_request(make_case("span", format_images(9000), "spark-tuned"), nodes="2"), STANDARD
    )
    workload = replace(span.workload, engines={"spark-tuned": EngineSpec("module:Class", True)})
    with pytest.raises(InputError, match="4,900 MB"):
        validate_capacity([replace(span, workload=workload)], cells, STANDARD)


def test_only_spilled_caches_need_scratch_disk():
    kmeans = make_case("kmeans", "synthetic-scene:rows=1024,columns=1024", "spark-tuned", "tuned", restarts=2)
    assert (
        estimate_scratch_mb(*plan_without_limits(make_request(kmeans, nodes="2,4"), STANDARD), STANDARD) == 0
    )
    both = plan_without_limits(
        make_request(kmeans, make_case("span", format_images(3000), "spark-reference"), nodes="2,4"), STANDARD
    )
    assert estimate_scratch_mb(*both, STANDARD) == 1500 - 1048


def test_working_arrays_count_as_memory():
    """2**20 rows take 400 MB as blocks, 128 as a sketch, 128 as bounds, 16 as labels and 4 as a result."""
    kmeans = make_case("kmeans", "synthetic-scene:rows=1024,columns=1024", "spark-tuned", restarts=2)
    assert get_capacity_error(replace(STANDARD, worker=MachineResources(1077)), kmeans, nodes="1") is None
    message = get_capacity_error(replace(STANDARD, worker=MachineResources(1076)), kmeans, nodes="1")
    assert "1,077 MB of memory on each worker" in message


def test_every_rejection_is_a_true_shortage_and_its_suggested_sizes_fit():
    checked = Counter()

    @settings(max_examples=60)
    @given(
        workload=st.sampled_from(["kmeans", "svd-denoise", "span"]),
        engine=st.sampled_from(ENGINES),
        count=st.sampled_from([16, 300, 2000]),
        side=st.sampled_from([1000, 2000, 4000]),
        memory_mb=st.integers(2, 24).map(lambda gb: gb * 1024),
        one_machine=st.booleans(),
    )
    @example(
        workload="svd-denoise", engine="reference", count=16, side=4000, memory_mb=2048, one_machine=False
    )
    def check_rejection(workload, engine, count, side, memory_mb, one_machine):
        machine = MachineResources(memory_mb)
        capacity = Capacity(4, 2, 4, machine, machine, machine, one_machine)
        case_plan = make_case(workload, format_images(count, side), engine)
        sizes = {"nodes": "1-4", "cores": "1-4"}
        message = get_capacity_error(capacity, case_plan, **sizes)
        if not message:
            checked["accepted"] += 1
            return
        checked["rejected"] += 1
        required_mb, available_mb = (
            int(size.replace(",", "")) for size in re.findall(r"([\d,]+) MB", message)
        )
        assert required_mb > available_mb
        assert get_capacity_error(
            replace(capacity, baseline=MachineResources(1024), worker=MachineResources(1024)),
            case_plan,
            **sizes,
        )
        if advice := re.search(r"--(nodes|cores) ([\d,-]+)\.", message):
            checked["suggested"] += 1
            assert (
                get_capacity_error(replace(capacity, nodes=200), case_plan, **sizes | {advice[1]: advice[2]})
                is None
            )

    check_rejection()
    assert checked.keys() == {"accepted", "rejected", "suggested"}


@pytest.mark.parametrize(("restarts", "k"), [(1, 3), (4, 20), (5, 20)])
@pytest.mark.parametrize(("features", "dtype"), [(5, "float64"), (5, "uint8"), (20, "float32")])
def test_kmeans_requirements_match_its_allocations(tmp_path, monkeypatch, restarts, k, features, dtype):
    """Five features are sketched, and twenty are too many for the bytes allowed here."""
    replacements = {
        "requirements.MAX_LABELS": 3 * 64,
        "requirements.MAX_BOUNDS_BYTES": 4 * 64 * 12,
        "requirements.SKETCH_TILE_ROWS": 32,
        "algorithms.sketch.SKETCH_TILE_ROWS": 32,
        "algorithms.lloyd._should_switch_to_bounds": lambda *_: True,  # the worst case
        # These two avoid compilation.
        "algorithms.kernels.assign_rows": lambda *arguments: arguments[-1].fill(1) or 0,
        "algorithms.kernels.sketch_rows": lambda *_: None,
    }
    for name, value in replacements.items():
        monkeypatch.setattr(f"workloads.kmeans.{name}", value)
    path = tmp_path / "rows.npy"
    np.save(path, (np.arange(64 * features) % 99).astype(dtype).reshape(64, -1))
    case = make_case("kmeans", str(path), "tuned", k=k, restarts=restarts, init="random", max_iter=2, tol=0)
    [kmeans], _ = plan_without_limits(make_request(case), STANDARD)
    team = ThreadTeam(prepare_dataset(kmeans.source, "rows", tmp_path), 2)
    engine = TunedKMeans(team, kmeans.params)
    engine.load()
    engine.fit(0)
    arrays = [item for shard in team.map(lambda shard: shard) for item in shard._arrays.items()]
    allocated_bytes = sum(
        array.nbytes for (name, *_), array in arrays if name not in ("stamp", "sketched", "counts")
    )
    requirements = kmeans.workload.engines["tuned"].estimate_requirements(
        kmeans.data_info, kmeans.params, CellSize(1, 2, 1)
    )
    assert requirements.resident_bytes == compute_stored_bytes(kmeans.data_info) + allocated_bytes


@pytest.mark.parametrize(("workload", "params"), [("lsh", {}), ("spectral", {"k": 8, "restarts": 1})])
def test_hashing_requirements_match_its_peak_memory(tmp_path, workload, params):
    noise = np.random.default_rng(0).integers(256, size=(400, 32, 32), dtype=np.uint8)
    path = tmp_path / "images.npy"
    np.save(path, noise)
    data = prepare_dataset(open_source(str(path), kind="images"), "images", tmp_path)
    workload_case = WorkloadCase(workload, data, bits=5, **params)
    engine = workload_case.load_engine("reference", 2)
    tracemalloc.start()
    try:
        engine.fit(0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    requirements = workload_case.workload.engines["reference"].estimate_requirements(
        data, workload_case.params, CellSize(1, 2, 1)
    )
    assert requirements.driver_bytes == pytest.approx(peak, rel=0.25)


def test_too_many_hash_bits_for_the_masters_memory_are_rejected():
    few, many = (make_case("lsh", format_images(1000, 420), "spark-tuned", bits=bits) for bits in (3, 10))
    assert get_capacity_error(STANDARD, few) is None
    assert "MB of memory" in get_capacity_error(STANDARD, many)


def test_capacity_checks_import_no_engine_library():
    code = (
        "import sys, harness.planning.capacity, workloads.registry as r;"
        "[*map(r.find_workload, r.WORKLOAD_NAMES)];"
        "print(*{'pyspark', 'numba', 'sklearn'} & set(sys.modules))"
    )
    root = Path(__file__).parents[3]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "\n"
