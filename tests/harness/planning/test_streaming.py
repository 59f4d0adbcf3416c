"""Data larger than a worker's memory. An image is 1 MB, and Spark is expected to take 800 MB on a node."""

import re
from dataclasses import replace

import pytest

from harness.planning.sweep import plan_sweep
from infra.cluster import FixedSizeProvider, MachineResources
from tests.harness.planning.capacity_helpers import (
    LAPTOP,
    STANDARD,
    format_images,
    get_capacity_error,
    make_case,
    make_request,
)

WORKLOADS = ["span", "svd-denoise"]


def list_disk_caveats(capacity, case, scaling="strong", **sizes):
    request = make_request(case, **sizes)
    request = replace(request, plan=request.plan.model_copy(update={"scaling": scaling}))
    sweep = plan_sweep(request, FixedSizeProvider("hosts", "test", capacity, is_persistent=True))
    caveats = [caveat for caveat in sweep.caveats if "reading the disk" in caveat]
    assert [str(cell) for cell in sweep.cells if cell.streamed] == [
        caveat.split(":")[0] for caveat in caveats
    ]
    return caveats


@pytest.mark.parametrize("capacity", [STANDARD, LAPTOP], ids=["cluster", "laptop"])
@pytest.mark.parametrize("engine", ["spark-tuned", "tuned", "reference"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_data_larger_than_memory_is_accepted_with_a_caveat_for_every_cell(workload, engine, capacity):
    sizes = {"nodes": "1,4", "cores": "1,2"}
    assert len(list_disk_caveats(capacity, make_case(workload, format_images(30_000), engine), **sizes)) == 2
    assert list_disk_caveats(capacity, make_case(workload, format_images(1000), engine), **sizes) == []


def test_only_the_sizes_that_overflow_have_a_caveat():
    """Each of two cores also holds a minimum and a maximum image."""
    assert list_disk_caveats(STANDARD, make_case("span", format_images(9000), "spark-tuned")) == [
        f"span, spark-tuned, {size}: each worker reads {shard_mb} MB of data and has memory for about "
        "3,292 MB of it, so its times, and speed-ups over them, include reading the disk."
        for size, shard_mb in [("1 node", "9,000"), ("2 nodes", "4,500")]
    ]
    assert not list_disk_caveats(STANDARD, make_case("span", format_images(3292), "spark-tuned"))
    assert list_disk_caveats(STANDARD, make_case("span", format_images(3293), "spark-tuned"))


def test_on_one_machine_more_nodes_leave_less_memory_for_data():
    caveats = list_disk_caveats(LAPTOP, make_case("span", format_images(5000), "spark-tuned"))
    sizes = [
        re.search(r"(\d) nodes: this machine reads 5,000 MB .* ([\d,]+) MB", caveat).groups()
        for caveat in caveats
    ]
    assert sizes == [("3", "4,986"), ("4", "4,184")]


def test_the_copies_of_weak_scaling_take_no_more_memory():
    assert not list_disk_caveats(
        STANDARD, make_case("span", format_images(3000), "tuned"), "weak", cores="1,2"
    )
    assert (
        len(list_disk_caveats(STANDARD, make_case("span", format_images(4000), "spark-tuned"), "weak")) == 4
    )


@pytest.mark.parametrize("workload", WORKLOADS)
def test_the_data_must_still_fit_the_disk(workload):
    assert "44,096 MB of disk" in get_capacity_error(
        STANDARD, make_case(workload, format_images(40_000), "spark-tuned")
    )


def test_working_arrays_must_still_fit_in_memory():
    """Two cores, each with 4 sums and 2 more images of 128 MB, and the sums in the heap."""
    message = get_capacity_error(
        replace(STANDARD, worker=MachineResources(2048)),
        make_case("svd-denoise", format_images(16, 4096), "spark-tuned"),
    )
    assert "2,448 MB of memory on each worker" in message
