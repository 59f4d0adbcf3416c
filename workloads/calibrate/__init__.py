"""A workload that sleeps for a known time. Whatever a sweep measures beyond it is the cluster's overhead."""

from pydantic import Field

from workloads.contract import EngineSpec, Params, Workload


class CalibrateParams(Params):
    """The durations of the serial and the parallel part of a fit."""

    serial_s: float = Field(1, ge=0, le=3600)  # on the driver
    parallel_s: float = Field(4, ge=0, le=3600)  # on one node; divided by the number of nodes


WORKLOAD = Workload(
    kind=None,
    view="rows",
    params=CalibrateParams,
    engines={"spark-tuned": EngineSpec("workloads.calibrate.engine:SleepEngine", all_python=True)},
    judge="workloads.calibrate.check:SleepJudge",
)
