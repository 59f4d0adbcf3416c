"""The check of the calibration workload."""

from collections.abc import Mapping

from workloads.calibrate import CalibrateParams
from workloads.contract import Findings, Judge, Values, Wrong
from workloads.data.dataset import Array

CLOCK_TOLERANCE_S = 1e-3


class SleepJudge(Judge[CalibrateParams]):
    """Checks that the driver and every task slept for the requested time, and records the ideal fit time."""

    def check(self, answer: Values, oracle: Mapping[str, Array]) -> Findings:
        serial_s = self.params.serial_s
        task_s = self.params.parallel_s * self.data.copies / answer["nodes"]
        for process, actual_s, expected_s in (
            ("the driver", answer["serial_s"], serial_s),
            ("a task", answer["tasks_s"].min(), task_s),
        ):
            if actual_s < expected_s - CLOCK_TOLERANCE_S:
                raise Wrong(f"{process} slept for {actual_s:.3f} s, not {expected_s:.3f} s")
        if answer["items"] != self.data.count:
            raise Wrong(f"predict processed {answer['items']} items, not {self.data.count}")
        return Findings({"ideal_fit_s": serial_s + task_s})
