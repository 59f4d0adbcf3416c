import numpy as np

from workloads.contract import Findings, Judge, Wrong


class SumJudge(Judge):
    def oracle(self):
        return {"total": np.array(sum(rows.sum() for _, rows in self.data.pieces()))}

    def check(self, answer, oracle):
        if answer["total"] != oracle["total"]:
            raise Wrong(f"the total is not {oracle['total']}")
        return Findings({"total": int(answer["total"])}, {})
