"""A workload that times an unmodified script, from the start of `spark-submit` to its exit."""

import re
import shlex
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from pydantic import field_validator, model_validator

from workloads.contract import EngineSpec, Params, Workload

PLACEHOLDER_PATTERN = re.compile(r"\{(input|seed|nodes|slots|unique)\}")


class ScriptParams(Params):
    """The script and its command line. docs/own.md describes the placeholders in `arguments`."""

    script: Path
    arguments: list[str] = []
    input: Path | None = None
    py_files: list[Path] = []
    main_class: str | None = None  # for a jar whose manifest has no Main-Class
    judge: Path | None = None  # a Python file with a subclass of `Judge`

    @field_validator("arguments", mode="before")
    @classmethod
    def _split_command_line(cls, arguments: Any) -> Any:
        return arguments if isinstance(arguments, list) else shlex.split(str(arguments))

    @model_validator(mode="after")
    def _validate_script_and_input(self) -> Self:
        if self.script.suffix not in (".py", ".jar"):
            raise ValueError(f"script: '{self.script}' is neither a .py nor a .jar file")
        if self.judge and self.judge.suffix != ".py":
            raise ValueError(f"judge: '{self.judge}' is not a .py file")
        has_placeholder = any("{input}" in argument for argument in self.arguments)
        if has_placeholder != (self.input is not None):
            raise ValueError(
                'input and an argument "{input}" must be given together: '
                "the argument is replaced by the input's path on the cluster"
            )
        return self


def build_submit_arguments(params: ScriptParams, *, seed: int, nodes: int, slots: int) -> list[str]:
    """Return the arguments of `spark-submit` that follow the Spark settings, with placeholders expanded."""
    values = {"input": params.input, "seed": seed, "nodes": nodes, "slots": slots, "unique": uuid4().hex}
    options = {"--class": params.main_class, "--py-files": ",".join(map(Path.as_uri, params.py_files))}
    script_arguments = [
        PLACEHOLDER_PATTERN.sub(lambda match: str(values[match[1]]), argument)
        for argument in params.arguments
    ]
    return [
        *(f"{option}={value}" for option, value in options.items() if value),
        params.script.as_uri(),
        *script_arguments,
    ]


WORKLOAD = Workload(
    kind=None,
    params=ScriptParams,
    engines={
        "script": EngineSpec(
            "workloads.spark_submit:build_submit_arguments", is_script=True, has_predict=False
        )
    },
    get_script_path=lambda params: params.script if params.script.suffix == ".py" else None,
    get_judge_path=lambda params: params.judge,
)
