"""The documented commands and flags. Renaming a Python function or parameter must not change them."""

import shlex
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from harness.cli import app

DATA_FLAGS = (
    "--labels --kind --drop-bands --nodata --fill --labelled-only --no-labelled-only --every --first "
    "--standardise --no-standardise"
)
# By command: the metavars of its arguments, and its flags.
EXPECTED_INTERFACE = {
    "": "--version",
    "provision": "CLUSTER.yaml --dry-run --keep-on-failure",
    "run": "PLAN --cluster --provision --nodes --cores --runs --precision --rounds --warmups --seed --engine "
    f"--workload --require --data {DATA_FLAGS} --stand-in -p --param --out --timeout --resume --detach "
    "--estimate --dry-run",
    "report": "DIR... --out --case",
    "compare": "OLD [NEW] --fail-slower --old --new",
    "trace": "DIR --case --engine --nodes --run --out",
    "forecast": "DIR... --nodes --deadline --out --json",
    "archive": "DIR --out --max-data --data",
    "reproduce": "ARCHIVE.zip --cluster --provision --data --tolerance --score-tolerance --runs --out "
    "--resume --yes -y --dry-run",
    "teardown": "NAME --expired --dry-run --yes -y --force --cloud --region",
    "status": "NAME --follow -f --cloud --region",
    "ssh": "NAME [-- COMMAND...] --node --ui --port",
    "logs": "NAME --node --lines --follow -f --console",
    "doctor": "--cloud --region",
    "data": "",
    "data info": f"NAME_OR_PATH --json {DATA_FLAGS}",
    "data list": "",
    "data fetch": "NAME",
}


def collect_commands(command, path=""):
    commands = {path: command}
    for name, subcommand in getattr(command, "commands", {}).items():
        commands |= collect_commands(subcommand, f"{path} {name}".strip())
    return commands


def describe_parameters(command):
    names = []
    for parameter in command.params:
        is_argument = parameter.param_type_name == "argument"
        names += [parameter.metavar] if is_argument else [*parameter.opts, *parameter.secondary_opts]
    return " ".join(names)


COMMANDS = collect_commands(typer.main.get_command(app))


def test_commands_and_flags_match_the_documented_interface():
    assert {path: describe_parameters(command) for path, command in COMMANDS.items()} == EXPECTED_INTERFACE


def test_version_prints_the_installed_version():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.stdout) == (0, f"sparksweep {version('sparksweep')}\n")


@pytest.mark.parametrize("path", sorted(EXPECTED_INTERFACE.keys() - {"data list", "data fetch"}))
def test_help_has_examples_that_parse(path):
    help_text = CliRunner().invoke(app, [*path.split(), "--help"]).stdout
    examples = help_text.split("Examples:")[1].strip().splitlines()
    assert examples
    for example in examples:
        program, *arguments = shlex.split(example, comments=True)
        path_length = 2 if arguments[0] == "data" else 1
        assert program == "bench"
        # Raises for an unknown flag or a missing argument, and does not run the command.
        COMMANDS[" ".join(arguments[:path_length])].make_context(program, arguments[path_length:])
