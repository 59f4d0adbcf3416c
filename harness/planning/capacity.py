"""Checking that a sweep fits its machines, from the requirements that workloads declare. No data is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil

from harness.config.validators import EXECUTOR_MEMORY_KEY, parse_executor_heap_mb
from harness.planning.cases import Case
from harness.planning.custom_workloads import translate_user_errors
from harness.runner.job import CLUSTER_PATH_PREFIX
from harness.schedule import Cell, choose_partition_count
from infra.cluster import Capacity
from infra.spark import compute_heap_mb, compute_local_heap_mb
from workloads.errors import InputError
from workloads.requirements import (
    CellSize,
    ResourceRequirements,
    compute_stored_bytes,
    estimate_default_requirements,
)

MB = 2**20

# Lower bounds, like the workloads' requirements, so that no sweep that would fit is rejected.
MIN_SPARK_MEMORY_BYTES = 400 * MB  # a daemon, an executor or the driver, and Python, before any data
SYSTEM_DISK_BYTES = 4096 * MB
# Includes the operating system. It decides only a caveat, so it need not be a lower bound.
TYPICAL_SPARK_MEMORY_BYTES = 2 * MIN_SPARK_MEMORY_BYTES

SPARK_RESERVED_HEAP_BYTES = 300 * MB
MAX_SUGGESTED_WORKERS = 200


@dataclass(frozen=True)
class ResourceCheck:
    """The required and the available amount of one resource on one machine."""

    resource: str
    machine: str
    required_bytes: int
    available_bytes: int
    remedy: str  # completes the sentence "Use ..."

    @property
    def is_satisfied(self) -> bool:
        return self.required_bytes <= self.available_bytes

    def __str__(self) -> str:
        return (
            f"needs at least {_round_up_to_mb(self.required_bytes):,} MB of {self.resource} "
            f"on {self.machine}, which has {self.available_bytes // MB:,} MB"
        )


def validate_capacity(cases: Sequence[Case], cells: Sequence[Cell], capacity: Capacity) -> None:
    """Raise InputError if the data alone exceeds a disk, or else for the first cell that does not fit."""
    checker = CapacityChecker(cases, capacity)
    checker.validate_data_fits_disks()
    for cell in cells:
        shortage = checker.find_shortage(cell)
        if not shortage:
            continue
        suggestion = None
        if all(other.copies == 1 for other in cells):  # in weak scaling, another size is another problem
            suggestion = checker.suggest_sizes(
                [other for other in cells if other.on_cluster == cell.on_cluster]
            )
        advice = f"{suggestion} Or use" if suggestion else "Use"
        raise InputError(f"{cell}: it {shortage}. {advice} {shortage.remedy}, or less data.")


def estimate_scratch_mb(cases: Sequence[Case], cells: Sequence[Cell], capacity: Capacity) -> int:
    """Return the largest scratch disk space that any cell needs on one machine."""
    cases_by_name = {case.name: case for case in cases}
    spill_sizes = (
        _estimate_spill_bytes(_estimate_requirements(cases_by_name[cell.case], cell), cell, capacity)
        for cell in cells
    )
    return _round_up_to_mb(max(spill_sizes, default=0))


def describe_memory_overflow(case: Case, cell: Cell, capacity: Capacity) -> str | None:
    """Describe by how much the data that a machine streams exceeds its page cache, or return None."""
    requirements = _estimate_requirements(case, cell)
    node_count = cell.nodes if capacity.one_machine else 1
    # The copies of weak scaling are one file.
    streamed_bytes = min(node_count * requirements.streamed_bytes, compute_stored_bytes(case.data_info))
    used_bytes = node_count * (
        TYPICAL_SPARK_MEMORY_BYTES
        + requirements.resident_bytes
        + requirements.heap_bytes
        + requirements.working_bytes
    )
    if capacity.one_machine:
        machine = "this machine"
        used_bytes += TYPICAL_SPARK_MEMORY_BYTES  # the driver
    else:
        machine = "each worker" if cell.on_cluster else "its worker"
    resources = capacity.worker if cell.on_cluster else capacity.baseline
    free_bytes = max(0, resources.memory_mb * MB - used_bytes)
    if streamed_bytes <= free_bytes:
        return None
    return (
        f"{machine} reads {_round_up_to_mb(streamed_bytes):,} MB of data "
        f"and has memory for about {free_bytes // MB:,} MB of it"
    )


class CapacityChecker:
    """Compares the requirements of cells with a cluster's memory, Java heap and disk."""

    def __init__(self, cases: Sequence[Case], capacity: Capacity) -> None:
        self._cases = {case.name: case for case in cases}
        self._capacity = capacity
        self._data_bytes = _compute_uploaded_bytes(cases)  # on every host

    def validate_data_fits_disks(self) -> None:
        """Raise InputError if a host's disk cannot store the data and the system."""
        machines = {
            "the master": self._capacity.master,
            "each worker": self._capacity.worker,
            "the baseline worker": self._capacity.baseline,
        }
        for machine, resources in machines.items():
            if resources.disk_mb is None:
                continue
            required_bytes = SYSTEM_DISK_BYTES + self._data_bytes
            check = ResourceCheck("disk", machine, required_bytes, resources.disk_mb * MB, "a larger disk")
            if not check.is_satisfied:
                names = ", ".join(dict.fromkeys(case.data_info.name for case in self._cases.values()))
                raise InputError(
                    f"The sweep {check}: every host stores all {_round_up_to_mb(self._data_bytes):,} MB of "
                    f"{names}, plus {SYSTEM_DISK_BYTES // MB:,} MB for the system and Spark. Use "
                    f"{check.remedy}, or shared storage with --data {CLUSTER_PATH_PREFIX}PATH."
                )

    def find_shortage(self, cell: Cell) -> ResourceCheck | None:
        """Return the first check that `cell` fails, or None if it fits."""
        return next((check for check in self._iter_checks(cell) if not check.is_satisfied), None)

    def suggest_sizes(self, cells: Sequence[Cell]) -> str | None:
        """Return a sentence with a --nodes or --cores value at which all `cells` fit, if there is one."""
        capacity = self._capacity
        on_cluster = cells[0].on_cluster
        flag = "--nodes" if on_cluster else "--cores"
        max_size = capacity.nodes if on_cluster else capacity.baseline_cores
        planned_sizes = sorted({cell.size for cell in cells})
        templates = list({(cell.case, cell.engine): cell for cell in cells}.values())
        for candidates in (planned_sizes, range(1, max_size + 1)):
            sizes = [size for size in candidates if self._can_fit(templates, [size])]
            while sizes and not self._can_fit(templates, sizes):  # together they may need more partitions
                del sizes[0]
            if sizes:
                return f"It fits with {flag} {_format_sizes(sizes)}."
        if on_cluster and not capacity.one_machine:
            for size in range(max_size + 1, MAX_SUGGESTED_WORKERS + 1):
                if self._can_fit(templates, [size]):
                    return f"It fits a cluster of {size} such workers, with --nodes {size}."
        return None

    def _can_fit(self, templates: Sequence[Cell], sizes: Sequence[int]) -> bool:
        """Return whether the case and engine of each of `templates` fit at all the ascending `sizes`."""
        for template in templates:
            cells = [
                replace(template, nodes=size) if template.on_cluster else replace(template, cores=size)
                for size in sizes
            ]
            item_count = self._cases[template.case].data_info.count
            if cells[-1].slots > item_count:
                return False
            partition_count = choose_partition_count([cell.slots for cell in cells], item_count)
            if any(self.find_shortage(replace(cell, partitions=partition_count)) for cell in cells):
                return False
        return True

    def _iter_checks(self, cell: Cell) -> Iterator[ResourceCheck]:
        case = self._cases[cell.case]
        capacity = self._capacity
        requirements = _estimate_requirements(case, cell)
        resources = capacity.worker if cell.on_cluster else capacity.baseline
        memory_bytes = resources.memory_mb * MB
        # The tasks, the driver and the judge run one after another, so their peaks do not add up.
        node_bytes = MIN_SPARK_MEMORY_BYTES + requirements.resident_bytes + requirements.heap_bytes
        with translate_user_errors(case.workload_name):
            data_info = case.data_info.with_copies(cell.copies)
            judge_bytes = case.workload.estimate_judge_bytes(data_info, case.params)
        driver_bytes = max(requirements.driver_bytes, judge_bytes)
        if capacity.one_machine:
            machine = "this machine"
            remedy = "a cluster"
            peak_bytes = max(cell.nodes * requirements.working_bytes, driver_bytes)
            required_bytes = MIN_SPARK_MEMORY_BYTES + cell.nodes * node_bytes + peak_bytes
            yield ResourceCheck("memory", machine, required_bytes, memory_bytes, remedy)
        else:
            machine = "each worker" if cell.on_cluster else "the baseline worker"
            remedy = "a larger `flavor`" if cell.on_cluster else "a larger `baseline`"
            yield ResourceCheck(
                "memory", machine, node_bytes + requirements.working_bytes, memory_bytes, remedy
            )
            required_bytes = MIN_SPARK_MEMORY_BYTES + driver_bytes
            master_bytes = capacity.master.memory_mb * MB
            yield ResourceCheck("memory", "the master", required_bytes, master_bytes, "a larger `flavor`")

        heap_bytes = _get_heap_bytes(cell, capacity)
        if requested_heap_mb := parse_executor_heap_mb(case.spark):
            remedy = f"a smaller {EXECUTOR_MEMORY_KEY}"
            yield ResourceCheck("Java heap", "each executor", requested_heap_mb * MB, heap_bytes, remedy)
            heap_bytes = requested_heap_mb * MB
            remedy = f"a larger {EXECUTOR_MEMORY_KEY}"
        yield ResourceCheck("Java heap", "each executor", requirements.heap_bytes, heap_bytes, remedy)

        if resources.disk_mb is not None:
            spill_bytes = _estimate_spill_bytes(requirements, cell, capacity)
            required_bytes = SYSTEM_DISK_BYTES + self._data_bytes + spill_bytes
            yield ResourceCheck("disk", machine, required_bytes, resources.disk_mb * MB, "a larger disk")


def _estimate_requirements(case: Case, cell: Cell) -> ResourceRequirements:
    size = CellSize(cell.nodes, cell.cores, cell.partitions)
    data_info = case.data_info.with_copies(cell.copies)
    with translate_user_errors(case.workload_name):
        requirements = case.workload.engines[cell.engine].estimate_requirements(data_info, case.params, size)
    if case.uses_shared_storage:  # such data may exceed the nodes' memory, as a caveat explains
        data_bytes = estimate_default_requirements(data_info, case.params, size).resident_bytes
        requirements = replace(requirements, resident_bytes=max(0, requirements.resident_bytes - data_bytes))
    if cell.on_cluster:
        return requirements
    # A single-worker engine is its own driver, and its arrays and results never enter the JVM.
    return ResourceRequirements(
        resident_bytes=requirements.resident_bytes,
        working_bytes=max(requirements.working_bytes, requirements.driver_bytes),
        streamed_bytes=requirements.streamed_bytes,
    )


def _get_heap_bytes(cell: Cell, capacity: Capacity) -> int:
    """Return an executor's default heap size. On one machine, the cell's executors share one pool."""
    heap_mb = compute_heap_mb(capacity.worker.memory_mb)
    if capacity.one_machine:
        heap_mb = compute_local_heap_mb(heap_mb, cell.nodes)
    return heap_mb * MB


def _estimate_spill_bytes(requirements: ResourceRequirements, cell: Cell, capacity: Capacity) -> int:
    # Spark caches in up to 60% of the heap that it does not reserve.
    storage_bytes = max(0, _get_heap_bytes(cell, capacity) - SPARK_RESERVED_HEAP_BYTES) * 3 // 5
    spill_bytes = max(0, requirements.cache_bytes - storage_bytes)
    return spill_bytes * cell.nodes if capacity.one_machine else spill_bytes


def _compute_uploaded_bytes(cases: Sequence[Case]) -> int:
    """Cases with the same view of the same data share its blocks."""
    distinct_data = {
        (
            case.source.location,
            case.source.selection,
            case.data_info.view,
            case.data_info.kind,
        ): case.data_info
        for case in cases
        if not case.uses_shared_storage
    }
    return sum(map(compute_stored_bytes, distinct_data.values()))


def _format_sizes(sizes: Sequence[int]) -> str:
    is_contiguous = len(sizes) > 1 and sizes[-1] - sizes[0] == len(sizes) - 1
    return f"{sizes[0]}-{sizes[-1]}" if is_contiguous else ",".join(map(str, sizes))


def _round_up_to_mb(byte_count: int) -> int:
    return ceil(byte_count / MB)
