"""A workload that sums a table, with one engine for each kind of invalid or failing run."""

from workloads.contract import EngineSpec, Params, Workload


class FaultyParams(Params):
    fault_marker: str = ""  # a file that the first fault creates, so that the fault occurs only once
    seconds: float = 0  # the duration of a fit of `Sleeping`
    seed_log: str = ""  # a file to which `Sleeping` appends the seed of each completed run


CLUSTER_ENGINES = (
    "Misbehaving",
    "LosesAnExecutorOnce",
    "HangsOnce",
    "Broken",
    "RunsOutOfHeap",
    "FillsItsDisk",
    "Sleeping",
)

WORKLOAD = Workload(
    kind="table",
    view="rows",
    params=FaultyParams,
    engines={name: EngineSpec(f"workloads.faulty.engines:{name}", True) for name in CLUSTER_ENGINES}
    | {"OnOneWorker": EngineSpec("workloads.faulty.engines:OnOneWorker", False)},
    judge="workloads.faulty.check:SumJudge",
)
