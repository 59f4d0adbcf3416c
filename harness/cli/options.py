"""Argument types that several commands share, and the parsing of paths."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option


def expand_home(text: str) -> str:
    """Expand a leading `~`, which the shell leaves unexpanded after `=` and inside quotes."""
    # `Path.expanduser` raises for an unknown user, as in `~backup`.
    return os.path.expanduser(text)  # noqa: PTH111


def parse_path(text: str) -> Path:
    """Expand `~` once, so that all later code reads the same file. A relative path stays relative."""
    path = Path(expand_home(text))
    if str(path).startswith("~"):
        # `Path` drops the `./` of `./~/x`, and a second expansion would then name another directory.
        path = path.absolute()
    if os.access(path, os.F_OK) and not os.access(path, os.R_OK):
        raise BadParameter(f"'{path}' is not readable.")
    return path


ClusterName = Annotated[str | None, Argument(metavar="NAME", help="Optional if there is only one cluster.")]
CloudName = Annotated[
    str | None, Option("--cloud", metavar="NAME", help="An entry of clouds.yaml. Default: OS_CLOUD or OS_*.")
]
Region = Annotated[
    str | None, Option("--region", metavar="NAME", help="The cloud's region, if it has several.")
]
NodeName = Annotated[
    str, Option("--node", metavar="NAME", help="master, worker-1, worker-2 and so on, or baseline.")
]
SweepCluster = Annotated[
    str | None, Option("--cluster", metavar="NAME", help="A provisioned cluster, or local (the default).")
]
SweepClusterFile = Annotated[
    Path | None,
    Option(
        "--provision",
        metavar="CLUSTER.yaml",
        parser=parse_path,
        help="Provision this cluster, run, and tear it down.",
    ),
]
AssumeYes = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]

Labels = Annotated[str | None, Option("--labels", metavar="PATH", help="The data's ground truth.")]
Kind = Annotated[
    str | None, Option("--kind", metavar="scene|images|table", help="How to interpret the data's array.")
]

# The data selection. A command's parameter for each must be named like the field of `Selection`.
DropBands = Annotated[
    str | None, Option("--drop-bands", metavar="1-3,104", help="Exclude these bands, counting from 1.")
]
NoData = Annotated[
    str | None,
    Option(
        "--nodata",
        metavar="VALUE",
        help="Values that mark missing data. `none`: no value does. `only`: only the file's declared one.",
    ),
]
Fill = Annotated[
    str | None, Option("--fill", metavar="VALUE", help="Replace missing values in images with this value.")
]
LabelledOnly = Annotated[
    bool | None, Option("--labelled-only/--no-labelled-only", help="Keep only a scene's labelled pixels.")
]
Every = Annotated[int | None, Option("--every", metavar="N", help="Take every Nth item.")]
First = Annotated[int | None, Option("--first", metavar="N", help="Take the first N items.")]
Standardise = Annotated[
    bool | None,
    Option(
        "--standardise/--no-standardise", help="Scale each band or image to mean 0 and standard deviation 1."
    ),
]


def collect_selection(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return those of a command's `arguments` that are fields of `Selection` and were given."""
    from workloads.data.selection import Selection  # pydantic is slow to import

    return {key: arguments[key] for key in Selection.model_fields if arguments[key] is not None}


def format_examples(*commands: str) -> str:
    """Return the epilog of a command's help."""
    # `\b` stops click from rewrapping the paragraph.
    return "\n".join(["\b", "Examples:", *(f"  {command}" for command in commands)])
