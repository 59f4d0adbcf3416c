"""Fitting a request to a cluster. Every check that does not need the data's values happens here."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NoReturn, TypeVar

from harness.config.overviews import get_case_coordinates, validate_across_key
from harness.config.plan import CasePlan, Plan
from harness.formatting import format_count
from harness.planning.attachments import list_shared_paths
from harness.planning.capacity import describe_memory_overflow, validate_capacity
from harness.planning.cases import Case, RemoteDataDescriber, resolve_cases
from harness.planning.local_packages import build_wheels
from harness.planning.request import Request
from harness.planning.user_code import validate_script_code
from harness.runner.prepare_data import PrepareRequest
from harness.schedule import (
    Cell,
    RunBatch,
    choose_partition_count,
    compute_imbalance,
    compute_round_ends,
    get_cluster_size,
    schedule_batches,
)
from harness.stats.sample import PILOT_ROUNDS
from infra.cluster import Capacity, ClusterProvider
from workloads.errors import InputError

PlanT = TypeVar("PlanT", Plan, CasePlan)

MAX_TOTAL_RUNS = 1_000_000
STREAMING_CAVEAT = "so its times, and speed-ups over them, include reading the disk."
SHARED_STORAGE_CAVEAT = (
    "its data is on shared storage, so its times include reading whatever a node cannot keep in memory."
)


@dataclass(frozen=True)
class Sweep:
    """A validated request, with its cells and rounds fixed for one cluster."""

    name: str
    plan: Plan  # resolved: saved as a plan file, it repeats the sweep
    plan_file: dict[str, Any] | None
    round_ends: list[int]
    cases: list[Case]
    cells: list[Cell]
    notes: list[str]  # how the sweep differs from what the user may expect; only printed
    caveats: list[str]  # what qualifies its measurements; stored with the results

    @property
    def cluster_size(self) -> dict[str, int]:
        return get_cluster_size(self.cells)

    def build_schedule(self) -> list[RunBatch]:
        """Return all batches of runs, in execution order."""
        warmups = {case.name: case.warmups for case in self.cases}
        return schedule_batches(self.cells, round_ends=self.round_ends, warmups=warmups, seed=self.plan.seed)


def _reject_remote_data(request: PrepareRequest) -> NoReturn:
    raise ValueError(f"'{request.location}' is on shared storage, so describe_remote_data is required")


def plan_sweep(
    request: Request,
    provider: ClusterProvider,
    rotation: int | None = None,
    describe_remote_data: RemoteDataDescriber = _reject_remote_data,
) -> Sweep:
    """Fit `request` to the provider's cluster, without starting or contacting it.

    A resumed sweep passes the `rotation` that it began with. Raise InputError if the request is invalid or
    does not fit, and PreconditionError if the provider has no cluster of that size.
    """
    capacity = provider.capacity
    plan = _cap_cores(request.plan, capacity.baseline_cores) if request.cores_are_default else request.plan
    cases = resolve_cases(replace(request, plan=plan), cache(describe_remote_data))
    _validate_overviews(plan, cases)
    build_wheels(plan.requirements)  # a package that cannot be built is invalid input
    for case in cases:
        validate_script_code(case, plan.requirements or [])
    node_counts = [count for count in plan.nodes if count <= capacity.nodes or not request.nodes_are_default]

    cells = []
    overflow_caveats = []
    for case in cases:
        for engine in case.engines:
            for cell in _build_cells(case, engine, node_counts, plan, capacity):
                overflow = describe_memory_overflow(case, cell, capacity)
                cells.append(replace(cell, streamed=bool(overflow)))
                if overflow and not case.uses_shared_storage:
                    overflow_caveats.append(f"{cell}: {overflow}, {STREAMING_CAVEAT}")

    max_node_count = min(max(cell.nodes for cell in cells), capacity.nodes)
    has_capped_cores = plan is not request.plan
    if request.runs_are_default:  # every worker needs a round, and every round needs a run
        plan = plan.model_copy(update={"runs": max(plan.runs, max_node_count)})
    round_count = plan.get_round_count(max(request.min_default_rounds, max_node_count))
    if rotation is None:
        rotation = _choose_rotation(max_node_count, round_count, capacity)
    elif rotation > capacity.nodes:
        raise InputError(
            f"This sweep rotates over {rotation} workers, and cluster {provider.cluster_name} has "
            f"{capacity.nodes}. Resume it on a cluster with at least {rotation}."
        )
    cells = _assign_rotation(cells, rotation, capacity)
    _validate_run_count(len(cells), plan.runs)

    notes = list(_iter_plan_notes(plan, round_count, node_counts, cells, capacity))
    if has_capped_cores and not all(cell.on_cluster for cell in cells):
        notes.append(f"Cores stop at {capacity.baseline_cores}, the core count of the largest worker.")
    resolved_keys = {"nodes": node_counts, "rounds": round_count, "cases": [case.to_plan() for case in cases]}
    sweep = Sweep(
        name=request.name,
        plan=plan.model_copy(update=resolved_keys),
        plan_file=request.plan_file,
        round_ends=compute_round_ends(plan.runs, round_count),
        cases=cases,
        cells=cells,
        notes=[*notes, *_iter_data_notes(cases)],
        caveats=[*provider.get_caveats(), *_iter_caveats(plan, cases, cells), *overflow_caveats],
    )
    provider.validate_size(**sweep.cluster_size)
    validate_capacity(cases, cells, capacity)
    return sweep


def _cap_cores(plan: Plan, max_cores: int) -> Plan:
    """Cap the plan's and its cases' `cores`. Return the same object if none exceeds `max_cores`."""

    def apply_cap(section: PlanT) -> PlanT:
        cores = section.cores or [0]
        if max(cores) <= max_cores:
            return section
        return section.model_copy(update={"cores": sorted({min(size, max_cores) for size in cores})})

    cases = [apply_cap(case) for case in plan.cases]
    return apply_cap(plan if cases == plan.cases else plan.model_copy(update={"cases": cases}))


def _validate_overviews(plan: Plan, cases: list[Case]) -> None:
    if not plan.overviews:
        return
    coordinates_by_case = {
        case.name: get_case_coordinates(case.to_plan().model_dump(), case.data_info.used_shape)
        for case in cases
    }
    for overview in plan.overviews:
        validate_across_key(overview, coordinates_by_case)


def _validate_run_count(cell_count: int, runs_per_cell: int) -> None:
    total = cell_count * runs_per_cell
    if total > MAX_TOTAL_RUNS:
        raise InputError(
            f"runs: {cell_count} cells x {runs_per_cell} is {total:,} runs; the limit is {MAX_TOTAL_RUNS:,}."
        )


def _build_cells(
    case: Case, engine: str, node_counts: list[int], plan: Plan, capacity: Capacity
) -> list[Cell]:
    """Return the cells of one case and engine, by ascending size."""
    engine_spec = case.workload.engines[engine]
    on_cluster = engine_spec.on_cluster
    has_judge = case.workload.judge or case.workload.get_judge_path(case.params)
    template = Cell(case.name, engine, 1, capacity.cores_per_node, on_cluster, unchecked=not has_judge)
    if on_cluster:
        cells = [replace(template, nodes=count, shared_cores=count > capacity.nodes) for count in node_counts]
    else:
        cells = [replace(template, cores=count) for count in case.cores or plan.cores]

    is_weak_scaling = plan.scaling == "weak"
    if is_weak_scaling:
        if engine_spec.is_script:
            raise InputError(f"scaling: case '{case.name}' is a script, whose input cannot be made to grow.")
        cells = [
            replace(cell, copies=cell.size, partitions=cell.slots if on_cluster else 1) for cell in cells
        ]

    data_info = case.data_info
    largest_cell = cells[-1]
    if largest_cell.slots > data_info.count * largest_cell.copies:
        raise InputError(
            f"{largest_cell}: {data_info.name} has too few {data_info.view} ({data_info.count}) to give "
            f"each core one. Use a smaller {'--nodes' if on_cluster else '--cores'}."
        )
    if is_weak_scaling or not on_cluster:
        return cells
    partition_count = choose_partition_count([cell.slots for cell in cells], data_info.count)
    return [replace(cell, partitions=partition_count) for cell in cells]


def _choose_rotation(max_node_count: int, round_count: int, capacity: Capacity) -> int:
    """Return the number of workers that the rounds rotate over."""
    if capacity.one_machine:
        return max_node_count
    # A provisioned cluster's idle workers take part too, up to one for each round.
    return min(max(max_node_count, round_count), capacity.nodes)


def _assign_rotation(cells: list[Cell], rotation: int, capacity: Capacity) -> list[Cell]:
    """Set `rotation` on every cell, except on those that run on a dedicated baseline worker."""
    baseline_cores = get_cluster_size(cells)["baseline_cores"]
    is_dedicated = capacity.extra_baseline or baseline_cores > capacity.cores_per_node
    return [
        replace(cell, rotation=rotation) if cell.on_cluster or not is_dedicated else cell for cell in cells
    ]


def _iter_caveats(plan: Plan, cases: list[Case], cells: list[Cell]) -> Iterator[str]:
    engines_by_case = {case.name: case.workload.engines for case in cases}
    for cell in cells:
        if engines_by_case[cell.case][cell.engine].uses_partitions:
            imbalance = compute_imbalance(cell.partitions, cell.slots)
            if imbalance:
                yield (
                    f"{cell}: its {cell.partitions} partitions do not divide evenly, "
                    f"which costs up to {imbalance:.0%}."
                )
    if plan.note:
        yield " ".join(plan.note.split())
    for stand_in, original in dict.fromkeys((case.data_info.name, case.stands_in_for) for case in cases):
        if original:
            yield f"{stand_in} stands in for {original}, so these results do not describe that data set."
    for case in cases:
        for caveat in _iter_case_caveats(case, plan):
            yield f"{case.name}: {caveat}"


def _iter_case_caveats(case: Case, plan: Plan) -> Iterator[str]:
    if case.uses_shared_storage:
        yield SHARED_STORAGE_CAVEAT
    for path in list_shared_paths(case.params):
        yield f"{path} is read from shared storage and has no checksum, so changes to it are not detected."
    if plan.scaling == "weak" and case.workload.file and not case.workload.kind:
        yield "it has no data that could grow, so its speed-ups hold only if it gives each core fixed work."


def _iter_data_notes(cases: list[Case]) -> Iterator[str]:
    """Yield each note once, since all cases of a grid would repeat it."""
    case_names = defaultdict(list)
    for case in cases:
        for note in case.data_info.notes:
            case_names[case.data_info.name, note].append(case.name)
    for (_, note), (first, *others) in case_names.items():
        subject = f"{first} and {format_count(len(others), 'other case')}" if others else first
        yield f"{subject}: {note}"


def _iter_plan_notes(
    plan: Plan, round_count: int, node_counts: list[int], cells: list[Cell], capacity: Capacity
) -> Iterator[str]:
    has_cluster_cells = any(cell.on_cluster for cell in cells)
    has_one_worker_cells = not all(cell.on_cluster for cell in cells)
    if has_cluster_cells and node_counts != plan.nodes:
        if capacity.one_machine:
            yield (
                f"Nodes stop at {node_counts[-1]}, this machine's core count. "
                f"--nodes {plan.nodes[0]}-{plan.nodes[-1]} runs the larger sizes too, on shared cores."
            )
        else:
            yield f"Nodes stop at {node_counts[-1]}, the cluster's worker count."
    if oversubscribed := [cell.nodes for cell in cells if cell.shared_cores]:
        yield f"From {min(oversubscribed)} nodes on, nodes share cores: those times do not show scaling."
    if not has_one_worker_cells and plan.cores != [1]:
        yield "No selected engine runs on one worker, so cores has no effect. It applies to --engine tuned."
    if not has_cluster_cells and "nodes" in plan.model_fields_set:
        yield "Every selected engine runs on one worker, so nodes has no effect. Set their size with --cores."
    if plan.rounds and plan.rounds > plan.runs:
        yield f"rounds={plan.rounds} exceeds runs={plan.runs}, so each run gets one round."
    if plan.precision and round_count <= PILOT_ROUNDS:
        yield f"precision has no effect: its pilot alone is {PILOT_ROUNDS} rounds. Give more --runs."
